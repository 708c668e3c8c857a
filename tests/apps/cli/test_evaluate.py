import json
from pathlib import Path

import pytest
import sacrebleu

import hf_lengthreward as hlr
from hf_lengthreward.apps.cli.main import main
from tests.tiny import tiny_texts

OUTPUTS = ["the cat sat on the mat", "", "it was raining all night long"]
FIRST = ["the cat sat on a mat", "good morning", "it rained all night"]
SECOND = ["a cat was on the mat", "hello", "it was raining the whole night"]


def write(**files):
    for name, lines in files.items():
        Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")


@pytest.mark.parametrize(
    "data", ["--reference a b", "--reference a --reference b", "--dataset t --reference-column a b"]
)
def test_a_file_is_scored_against_several_references_as_sacrebleu_does(cli, data):
    write(out=OUTPUTS, a=FIRST, b=SECOND, t=["source,a,b", *map("s,{},{}".format, FIRST, SECOND)])
    scores = json.loads(cli("evaluate --hypothesis out --json", data).out)
    assert scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu(OUTPUTS, [FIRST, SECOND]).score)
    assert scores["chrf"] == pytest.approx(sacrebleu.corpus_chrf(OUTPUTS, [FIRST, SECOND]).score)
    assert scores["empty"] == 1 and "nrefs:2" in scores["signature"]


def test_lines_with_no_reference_are_left_out_and_counted(cli):
    write(out=["stray words", *OUTPUTS], ref=["", *FIRST])
    run = cli("evaluate --hypothesis out --reference ref")
    assert run.out.split()[:2] == ["BLEU", f"{sacrebleu.corpus_bleu(OUTPUTS, [FIRST]).score:.2f}"]
    assert "1 of 4 pairs" in run.err


def test_max_pairs_reads_no_further(cli):
    for name, lines in {"out": OUTPUTS, "ref": FIRST}.items():
        Path(name).write_bytes("\n".join(lines).encode() + b"\nnot UTF-8: \xff\n")
    for data in ("--reference ref", "--source ref --reference ref"):
        scores = json.loads(cli("evaluate --hypothesis out --max-pairs 3 --json", data).out)
        assert scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu(OUTPUTS, [FIRST]).score)
        assert "line 4: not valid utf-8" in cli("evaluate --hypothesis out", data).err


def test_chinese_gets_its_tokenizer(cli):
    outputs, references = ["今天的天气非常好。"], ["今天的天气很好。"]
    write(out=outputs, ref=references)
    scores = json.loads(cli("evaluate --hypothesis out --reference ref --target-lang zho_Hans --json").out)
    assert scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu(outputs, [references], tokenize="zh").score)
    assert scores["bleu"] > 0


def test_another_metric_is_added_by_name(cli):
    pytest.importorskip("rouge_score")
    write(out=["a b c d"], ref=["a b x y"])
    assert json.loads(cli("evaluate --hypothesis out --reference ref --metric rouge --json").out)["rouge1"] == 0.5


def test_a_model_is_scored_on_what_translate_writes(cli, model_folder):
    write(en=tiny_texts(7))
    cli("translate --input en --output de --word-reward 3 --model", model_folder)
    evaluate = "evaluate --source en --reference de --json --model"
    same = json.loads(cli(evaluate, model_folder, "--word-reward 3 --output kept").out)
    other = json.loads(cli(evaluate, model_folder, "--word-reward -3").out)
    assert (same["bleu"], same["length_ratio"]) == pytest.approx((100, 1))
    assert other["bleu"] < 99 and other["length_ratio"] < 1
    assert Path("kept").read_text() == Path("de").read_text()


@pytest.mark.parametrize("as_jsonl", [False, True])
def test_translates_own_output_is_scored_whatever_the_references_encoding(tmp_path, capsys, as_jsonl):
    text = "Die Tür des Hauses ist grün."
    (tmp_path / "out").write_text(json.dumps({"line": 1, "text": text}) if as_jsonl else text, encoding="utf-8")
    (tmp_path / "ref").write_text(text, encoding="cp1252")
    files = ["--hypothesis", str(tmp_path / "out"), "--reference", str(tmp_path / "ref")]
    assert main(["evaluate", *files, "--encoding", "cp1252", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["bleu"] == pytest.approx(100)


def test_a_second_file_gives_the_difference_and_the_lines_that_changed_most(cli):
    write(out=["stray", *OUTPUTS], old=["words", OUTPUTS[0], "good morning", "it was raining"], ref=["", *FIRST])
    command = "evaluate --hypothesis out --reference ref --baseline old"
    compared = json.loads(cli(command, "--json").out)["baseline"]
    new, old = (
        sacrebleu.corpus_bleu(Path(name).read_text().splitlines()[1:], [FIRST]).score for name in ("out", "old")
    )
    gain = compared["gain"]["bleu"]
    assert (compared["bleu"], gain["value"]) == pytest.approx((old, new - old)) and gain["low"] < gain["high"]
    assert [change["line"] for change in compared["changed_most"]] == [3, 4]
    assert f"difference: {new - old:+.2f} BLEU (95% interval" in cli(command).out and "-100.0 chrF" in cli(command).out


@pytest.mark.parametrize(
    ("baseline", "cause"), [("", "need --model"), (".", "need --model"), ("short", "short has 1 lines")]
)
def test_a_baseline_that_cannot_be_had_is_refused(cli, baseline, cause):
    write(out=OUTPUTS, ref=FIRST, short=["one"])
    run = cli("evaluate --hypothesis out --reference ref --baseline", baseline)
    assert run.status == 2 and cause in run.err


def test_the_baseline_is_generate_or_a_config_whatever_the_flags_say(cli, model_folder):
    sources = tiny_texts(7)
    model, tokenizer = hlr.load_model(model_folder)
    batch = tokenizer([f"w9 {text}" for text in sources], padding=True, return_tensors="pt")
    write(en=sources, plain=tokenizer.batch_decode(model.generate(**batch, num_beams=3, max_new_tokens=9), True))
    config = hlr.LengthConfig(hlr.WordRewardScorer(-3), 3, prefix="w9 ")
    config.save_pretrained("short")
    write(shorter=hlr.Translator(model, tokenizer, config, max_new_tokens=9)(sources))
    command = "evaluate --source en --config short --word-reward 3 --max-new-tokens 9 --json --model"
    for options in ("--reference plain --baseline", "--reference shorter --baseline short"):
        scores = json.loads(cli(command, model_folder, options).out)
        assert scores["baseline"]["chrf"] == pytest.approx(100) and scores["chrf"] < 99
    assert cli(command, model_folder, "--reference en --baseline plain --output plain").status == 2


def test_bleu_of_0_on_short_lines_is_explained(cli):
    write(short=["Save", "Open file"], long=FIRST)
    run = cli("evaluate --hypothesis short --reference short")
    assert run.out.split()[:4] == ["BLEU", "0.00", "chrF", "100.00"] and "four words in a row" in run.err
    assert not cli("evaluate --hypothesis long --reference long").err
