import re

import pytest

import hf_lengthreward as hlr
from hf_lengthreward.core import engine
from hf_lengthreward.text.summaries import count_words
from tests.articles import BRIDGE, LIBRARY
from tests.core.generate.helpers import transformers_generate
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer
from tests.tiny_causal import tiny_causal


@pytest.fixture(scope="module")
def t5():
    return hlr.load_model("google-t5/t5-small")


@pytest.fixture(scope="module")
def summarise(t5):
    return hlr.Translator(*t5, prefix="summarize: ")


@pytest.fixture(scope="module")
def pipe(t5):
    return hlr.pipeline("summarization", t5[0], tokenizer=t5[1], device="cpu")


def words(text):
    return len(re.findall(r"\S*\w\S*", text))


def ends_a_sentence(text):
    return text.endswith((".", '."'))


@pytest.mark.download
def test_one_decode_gives_each_length_what_its_own_would(summarise, monkeypatch):
    alone = [summarise([LIBRARY], target_words=length)[0] for length in (15, 25, 40)]
    assert all(
        abs(words(text) - n) <= n / 5 and ends_a_sentence(text) for text, n in zip(alone, (15, 25, 40), strict=True)
    )
    searched, decode = [], engine.decode
    monkeypatch.setattr(engine, "decode", lambda *args, **more: searched.extend(args[1]) or decode(*args, **more))
    assert summarise([LIBRARY] * 3, target_words=[15, 25, 40]) == alone and len(searched) == 1
    found = summarise.candidates([LIBRARY], target_words=40)
    assert [found.best(hlr.TargetWordsScorer(length))[0].text for length in (15, 25, 40)] == alone


@pytest.mark.download
def test_a_summary_goes_on_where_the_model_has_run_out(summarise):
    (first,) = summarise.candidates([LIBRARY], target_words=110)
    (result,) = summarise.translate([LIBRARY], target_words=110)
    assert max(words(each.text) for each in first.candidates if not each.cut) < 88 <= words(result.text) <= 132
    assert ends_a_sentence(result.text) and not result.flags


@pytest.mark.download
def test_a_length_that_cannot_be_met_is_flagged_and_never_padded(summarise):
    short, blank, long = summarise.translate([BRIDGE, " ", LIBRARY], target_words=[25, 25, 2])
    assert (short.text.capitalize().rstrip(" ."), short.flags) == (BRIDGE.capitalize()[:-1], ("under_target",))
    assert words(summarise(["It rains today."], target_words=15)[0]) <= 4
    assert (blank.text, blank.flags) == ("", ())
    assert ends_a_sentence(long.text) and long.flags == ("over_target",)


@pytest.mark.download
@pytest.mark.parametrize("keywords", [{}, {"use_cache": True}], ids=str)
def test_only_the_callers_minimum_may_outgrow_the_source(pipe, keywords):
    bridge, blank = pipe([BRIDGE, ""], **keywords)
    assert words(bridge["summary_text"]) <= 10 and "flags" not in bridge and blank == {"summary_text": ""}
    assert words(pipe(BRIDGE, min_length=30, **keywords)[0]["summary_text"]) > 15


@pytest.mark.download
def test_a_minimum_above_the_target_still_gets_whole_sentences(pipe, t5):
    (result,) = pipe(LIBRARY, target_words=15, min_length=45, max_length=130)
    assert ends_a_sentence(result["summary_text"]) and result["flags"] == ["over_target"]
    assert len(t5[1](result["summary_text"]).input_ids) >= 40  # the model writes each full stop in two tokens


@pytest.mark.download
def test_an_ordinary_summary_is_transformers_own(pipe, t5):
    settings = dict(t5[0].config.task_specific_params["summarization"])
    ids = transformers_generate(t5[0], **t5[1](settings.pop("prefix") + LIBRARY, return_tensors="pt"), **settings)
    assert pipe(LIBRARY) == [{"summary_text": t5[1].decode(ids[0], skip_special_tokens=True)}]


@pytest.mark.download
def test_a_cap_gets_a_whole_summary_or_a_flag(pipe, t5):
    (whole,), (raw,) = (pipe(LIBRARY, max_new_tokens=30, faithful=faithful) for faithful in (None, False))
    assert ends_a_sentence(whole["summary_text"]) and len(t5[1](whole["summary_text"]).input_ids) <= 30
    assert "flags" not in whole and not ends_a_sentence(raw["summary_text"])
    assert pipe(LIBRARY, max_new_tokens=4)[0]["flags"] == ["cut"]


@pytest.mark.download
def test_the_pipeline_takes_a_length_for_each_text(pipe):
    found = pipe([LIBRARY, BRIDGE], target_words=[25, 40], batch_size=1)
    assert 20 <= words(found[0]["summary_text"]) <= 30 and [each.get("flags") for each in found] == [
        None,
        ["under_target"],
    ]
    with pytest.raises(hlr.InputError, match="2 lengths for 1 texts"):
        pipe([LIBRARY], target_words=[25, 40])
    with pytest.raises(hlr.InputError, match="do_sample"):
        pipe(LIBRARY, target_words=25, do_sample=True)


def test_a_summary_gets_no_flags_of_a_translation(scripted):
    assert scripted(lambda source: "It reopens.", limit=2000, prefix="summarize: ").translate([LIBRARY])[0].flags == ()


@pytest.mark.parametrize("kind", ["t5", "marian"])
def test_truncation_keeps_as_many_words_as_fit(scripted, kind):
    read = []
    translator = scripted(lambda source: read.append(source) or "Short.", limit=60, kind=kind, prefix="summarize: ")
    assert [each.flags for each in translator.translate([LIBRARY, "It rains today."], truncation=True)] == [
        ("truncated",),
        (),
    ]
    count = len(read[0].split()) - 1
    kept, more = translator.token_lengths([" ".join(LIBRARY.split()[:n]) for n in (count, count + 1)], target=False)
    assert kept <= 60 < more and len(read) == 2


def test_a_long_text_is_refused_unless_the_model_can_read_it_whole(caplog):
    tokenizer, text = tiny_tokenizer(), tiny_texts(1, shortest=40, longest=40)
    tokenizer.model_max_length = 20
    options = {"target_words": 5, "max_new_tokens": 8}
    with pytest.raises(hlr.InputError, match=r"line 1 has 41 tokens, and the model takes 20\. .*truncation=True"):
        hlr.Translator(tiny_model("bart"), tokenizer, **options)(text)
    assert "long_source" in hlr.Translator(tiny_model("t5"), tokenizer, **options).translate(text * 3)[0].flags
    assert caplog.text.count("truncation=True") == 1 and "line 1 and 2 more" in caplog.text


@pytest.mark.parametrize("family", ["t5", "bart", "marian", "llama"])
def test_a_model_that_ends_no_sentence_gives_a_flagged_output(family):
    model = tiny_causal() if family == "llama" else tiny_model(family)
    options = {"prompt_template": "w5 {source} w6"} if family == "llama" else {}
    results = hlr.Translator(model, tiny_tokenizer(), **options).translate(tiny_texts(6), target_words=6)
    for result in results:
        assert result.flags or 4.8 <= words(result.text) <= 7.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_words": 0}, "target_words"),
        ({"target_words": 5, "faithful": True}, "faithful"),
        ({"target_words": 5, "do_sample": True}, "do_sample"),
        ({"target_length": 5, "word_reward": 1}, "contradict"),
        ({"truncation": True}, "truncation is for summaries"),
    ],
    ids=str,
)
def test_options_that_cannot_work_are_refused(model, tokenizer, options, message):
    with pytest.raises(hlr.InputError, match=message):
        hlr.Translator(model, tokenizer, **options)(["w5 w6"])


def test_signs_are_no_words_and_each_ideograph_is_one():
    assert [count_words(text) for text in ("it's closed - again .", "桥关闭了。", "")] == [3, 4, 0]
