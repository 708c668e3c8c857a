import json
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import sacrebleu
import torch

import hf_lengthreward as hlr
from hf_lengthreward import Translator
from hf_lengthreward.core.config.in_force import enabled_config
from hf_lengthreward.tuning.report.figures import collect_figures, trace
from hf_lengthreward.tuning.report.page import headline, write_page
from tests.tiny import EOS, tiny_model, tiny_tokenizer
from tests.tuning.made_up import BEST_WORDS, candidate, label_biased_model, random_replay, replay_of, words

MARKUP = '<script>alert("x")</script> <img src=x> &amp; {{ 7*7 }} $\\frac$'
GOOD, SHORT, WRONG = candidate(words(10), -8), candidate(words(3), -1), candidate(words(5) + " x" * 5, -8)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def uniform(found, num_beams, **config):
    return replay_of([found] * 12, [words(10)] * 12, num_beams=num_beams, **config)


@pytest.fixture(autouse=True)
def no_meteor(monkeypatch):
    monkeypatch.setattr(
        "hf_lengthreward.tuning.report.figures.installed_metric", lambda name: None
    )  # WordNet loads slowly


@pytest.mark.parametrize(
    ("narrow", "wide", "expected"),
    [
        ([GOOD], [GOOD], "Keep plain generate() at beam 4"),
        ([GOOD], [SHORT, GOOD], "Keep plain generate() at beam 4"),  # the reward only repairs what the width broke
        ([WRONG], [GOOD], "Use plain generate() at beam 64"),
        ([WRONG], [SHORT, GOOD], "Use beam 64 with word reward"),
        ([SHORT, GOOD], [SHORT, GOOD], "Use beam 4 with word reward"),
    ],
)
def test_the_recommendation_is_the_cheapest_setting_that_nothing_reliably_beats(narrow, wide, expected):
    assert headline(collect_figures([uniform(wide, 64), uniform(narrow, 4)])).startswith(expected)


def test_the_json_keeps_every_key_of_format_version_1():
    def keys(data, path=""):
        if isinstance(data, list):
            return {key for item in data for key in keys(item, path)}
        items = data.items() if isinstance(data, dict) else ()
        return {path}.union(*(keys(value, f"{path}/{name}") for name, value in items))

    sample = json.loads(Path(__file__).with_name("report_v1.json").read_text())
    assert keys(sample) <= keys(collect_figures([uniform([SHORT, GOOD], 4)]))


@pytest.mark.parametrize(
    ("origin", "cap"),
    [
        ({}, 3 * 40 + 10),
        ({"positions": 64}, 63),
        ({"max_new_tokens": 7, "own_cap": True}, 7),
        ({"own_cap": True}, None),
    ],
)
def test_the_line_for_plain_generate_has_the_cap_that_was_scored(origin, cap):
    replay = uniform([GOOD], 4)
    replay.origin = replace(replay.origin, **origin)
    names = {"model": SimpleNamespace(generate=dict), "batch": {"input_ids": torch.zeros(2, 40)}}
    assert eval(collect_figures([replay])["recommendation"]["code"], names).get("max_new_tokens") == cap


def test_the_page_shows_the_setting_that_it_recommends_and_how_it_was_decoded(tmp_path):
    replay = uniform([SHORT, GOOD], 4, prefix="to French: ")
    replay.origin = replace(replay.origin, int8=True, weights="float32:0", max_new_tokens=30)
    figures = collect_figures([replay])
    assert figures["beams"][0]["systems"]["best"]["bleu"] == pytest.approx(100)
    assert figures["recommendation"]["code"].endswith("int8=True)")
    text = Page(write_page(figures, tmp_path).read_text("utf-8")).text
    assert "config --int8 --max-new-tokens 30" in text and "to French: " in text


def test_the_line_of_code_applies_the_recommended_config():
    best = collect_figures([uniform([SHORT, GOOD], 16, search_ratio=1.25, copy_guard=True)])["recommendation"]
    model = tiny_model()
    exec(best["code"], {"hlr": hlr, "model": model})
    assert enabled_config(model) == replace(hlr.LengthConfig.from_dict(best["config"]), tunings=())


def test_the_figures_equal_sacrebleus_on_the_same_outputs():
    replay = random_replay(0)
    (beam,), (references,) = collect_figures([replay])["beams"], replay.pairs.references
    outputs = [c.text for c in replay.candidates.best(hlr.LogProbScorer())]
    assert beam["systems"]["none"]["bleu"] == pytest.approx(sacrebleu.corpus_bleu(outputs, [references]).score)
    assert beam["systems"]["none"]["empty"] == outputs.count("") > 0

    curve = beam["reward_curve"]
    expected = sacrebleu.corpus_bleu([c.text for c in replay.candidates.best(hlr.WordRewardScorer(1.2))], [references])
    place = curve["rewards"].index(1.2)
    assert (curve["bleu"][place], curve["length_ratio"][place]) == pytest.approx((expected.score, expected.ratio))

    by_length = beam["bleu_by_length"]
    for limit, score in zip(by_length["limits"], by_length["bleu"]["none"], strict=True):
        kept, their = zip(
            *((o, r) for o, r in zip(outputs, references, strict=True) if len(r.split()) <= limit), strict=True
        )
        assert score == pytest.approx(sacrebleu.corpus_bleu(kept, [their]).score)

    counts = beam["length_ratio_histograms"]["counts"]["none"]
    assert (counts[0], sum(counts)) == (outputs.count(""), len(outputs))

    changes = [abs(change["chrf_change"]) for change in beam["changed_most"]]
    first = beam["changed_most"][0]
    after, before = (
        sacrebleu.sentence_chrf(first[name], [first["reference"]]).score for name in ("corrected", "plain")
    )
    assert changes == sorted(changes, reverse=True) and first["chrf_change"] == pytest.approx(after - before)


def test_the_page_stands_alone_and_shows_markup_as_text(tmp_path):
    found = [candidate(MARKUP, -1), candidate(f"{MARKUP} {words(20)}", -12)]
    replay = replay_of([found] * 12, [found[1].text] * 12, [f"source {MARKUP}"] * 12, prefix=MARKUP)
    replay.origin = replace(replay.origin, model=f"model {MARKUP}")
    figures = collect_figures([replay])
    (tmp_path / "plots").mkdir()
    (tmp_path / "plots/length_ratios_beam_99.svg").touch()  # from an earlier report
    page = Page(write_page(figures, tmp_path).read_text("utf-8"))
    assert f"source {MARKUP}" in page.text and f"model {MARKUP}" in page.text
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    images = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    plots = list((tmp_path / "plots").iterdir())
    assert len(images) == len(plots) == 8 and all(source.startswith("data:image/svg+xml") for source in images)
    assert all(ElementTree.parse(plot).getroot().tag.endswith("svg") for plot in plots)
    assert json.loads((tmp_path / "report.json").read_text()) == figures
    assert hlr.LengthConfig.from_pretrained(tmp_path / "config").to_dict() == figures["recommendation"]["config"]


@pytest.mark.parametrize(
    ("replays", "message"),
    [
        ([uniform([GOOD], 4), uniform([GOOD], 4)], "one decode for each beam"),
        ([uniform([GOOD], 4), uniform([GOOD], 8, prefix="other: ")], "the same texts"),
        ([uniform([GOOD], 4), uniform([GOOD], 8, copy_guard=True)], "kind of search"),
        ([replay_of([[GOOD]] * 3, None)], "with references"),
    ],
)
def test_decodes_that_do_not_belong_together_are_refused(replays, message):
    with pytest.raises(hlr.InputError, match=message):
        collect_figures(replays)


def test_the_trace_follows_the_scripted_probabilities():
    tokens = (*(int(word[1:]) for word in BEST_WORDS.split()), EOS)
    traced = trace(label_biased_model(), tiny_tokenizer(), hlr.LengthConfig(), "w4", tokens)
    expected = torch.tensor([0.96 * 0.4**n for n in [*range(1, 11), 10]]).log().tolist()
    assert [score for _, score in traced["running"]] == pytest.approx(expected, abs=1e-4)
    assert traced["stopping"][0] == pytest.approx((1, torch.tensor(0.04).log().item()), abs=1e-4)
    assert traced["stopping"][-1] == pytest.approx(traced["running"][-1])


@pytest.mark.parametrize("forced", [None, 3])
def test_the_trace_ends_at_the_searchs_own_score(forced):
    model, tokenizer, config = tiny_model(), tiny_tokenizer(), hlr.LengthConfig(prefix="w9 ")
    model.generation_config.forced_bos_token_id = forced
    found = Translator(model, tokenizer, config).candidates(["w5 w6 w7"])[0].candidates[-1]
    traced = trace(model, tokenizer, config, "w5 w6 w7", found.tokens)
    assert traced["running"][-1] == pytest.approx((len(found.tokens), found.log_prob), abs=1e-3)
