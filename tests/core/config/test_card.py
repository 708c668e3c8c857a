import ast
import shlex
from dataclasses import replace

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from hf_lengthreward.core.config.card import CardDetails, HeldOutResult
from hf_lengthreward.tuning.metrics.significance import Gain

MARKDOWN = MarkdownIt("commonmark").enable("table")


def card_of(config, folder, **options):
    config.save_pretrained(folder, **options)
    return ModelCard.load(folder / "README.md")


def held_out(interval):
    gain = Gain("bleu", 0.5, *interval, 0.95, 200)
    return CardDetails("mit", held_out=[HeldOutResult("News 19", 500, 4, {"bleu": 21.5}, {"bleu": 21.0}, gain)])


def with_model(config, model):
    return replace(config, tunings=[replace(config.tunings[0], model=model)])


def test_the_hub_client_reads_the_metadata(config, tmp_path):
    data = card_of(config, tmp_path, card=held_out((0.1, 0.9))).data
    assert (data.base_model, data.language, data.license) == (["org/model"], ["eng", "deu"], "mit")
    assert data.pipeline_tag == "translation"
    assert [(r.dataset_name, r.metric_type, r.metric_value) for r in data.eval_results] == [("News 19", "bleu", 21.5)]


@pytest.mark.parametrize(
    ("code", "language"), [("fr_XX", "fr"), (">>fra<<", "fra"), ("__no__", "no"), ("French", None)]
)
def test_languages_are_bare_iso_codes(config, tmp_path, code, language):
    data = card_of(replace(config, source_lang=None, target_lang=code), tmp_path).data
    assert data.language == (language and [language])


@pytest.mark.parametrize("model", ["/models/mine", "runs/final", r"C:\models\mine"])
def test_a_folder_is_not_given_as_the_base_model(config, tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs" / "final").mkdir(parents=True)
    assert card_of(with_model(config, model), tmp_path / "tuned").data.base_model is None


@pytest.mark.parametrize(
    ("interval", "verdict"), [((0.1, 1), "a reliable gain"), ((-0.1, 1), "no reliable"), ((-1, -0.1), "reliable loss")]
)
def test_the_verdict_follows_the_interval(config, tmp_path, interval, verdict):
    assert verdict in card_of(config, tmp_path, card=held_out(interval)).text


def test_markup_in_the_users_text_stays_text(config, tmp_path):
    odd = "a <b>x</b> | *y* [z](u) ``` \"q' &amp;\n# w"
    text = card_of(replace(with_model(config, odd), prefix=odd), tmp_path).text
    blocks = MARKDOWN.parse(text)
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} == {"text", "code_inline"}
    assert any(odd.replace("\n", " ") in token.content for token in inline)
    python, shell, _ = (block.content for block in blocks if block.type == "fence")
    assert odd in [node.value for node in ast.walk(ast.parse(python)) if isinstance(node, ast.Constant)]
    assert odd in shlex.split(shell)


def test_saving_again_keeps_the_users_additions_and_drops_old_scores(config, tmp_path):
    config.save_pretrained(tmp_path, card=held_out((0.1, 0.9)))
    readme = tmp_path / "README.md"
    edited = readme.read_text(encoding="utf-8").replace("tags:\n", "tags:\n- mine\n") + "\nMy notes.\n"
    readme.write_bytes(edited.replace("\n", "\r\n").encode("utf-8-sig"))
    card = card_of(config.with_options(word_reward=0.25), tmp_path)
    assert "ranked by `s + 0.25·m`" in card.text
    assert card.text.endswith("My notes.\n")
    assert (card.data.license, card.data.tags[0], card.data.eval_results) == ("mit", "mine", None)


def test_the_users_own_metadata_stays_word_for_word_and_wins(config, tmp_path):
    theirs = "---\n# mine\nlanguage: [en, no]\nbase_model: me/other\nmodel-index: []\n"
    (tmp_path / "README.md").write_text(theirs + "---\n")
    for _ in range(2):
        config.save_pretrained(tmp_path, card=held_out((0.1, 0.9)))
    text = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert text.startswith(theirs)
    assert [text.count(f"\n{key}:") for key in ("language", "base_model", "model-index", "tags")] == [1] * 4


def test_the_empty_card_of_a_new_repo_is_filled_in(config, tmp_path):
    (tmp_path / "README.md").write_text("---\nlicense: mit\n---\n")
    card = card_of(config, tmp_path)
    assert card.data.license == "mit"
    assert "## Usage" in card.text


@pytest.mark.parametrize("theirs", [b"# My project\n", b"caf\xe9", b"---\n[broken\n---\n", b"---\ntext\n---\n"])
def test_somebody_elses_readme_is_left_alone(config, tmp_path, theirs):
    (tmp_path / "README.md").write_bytes(theirs)
    config.save_pretrained(tmp_path)
    assert (tmp_path / "README.md").read_bytes() == theirs


def test_one_tag_or_language_may_be_a_plain_string(config, tmp_path):
    data = card_of(config, tmp_path, card=CardDetails(languages="de", tags="mine")).data
    assert (data.language, data.tags[-1]) == (["de"], "mine")


def test_a_tunings_verdict_is_shown_as_text(config, tmp_path):
    judged = replace(config, tunings=[replace(config.tunings[0], verdict="No *reliable* gain.")])
    assert "<p>No *reliable* gain.</p>" in MARKDOWN.render(card_of(judged, tmp_path).text)
