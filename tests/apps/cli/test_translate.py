import gzip
import inspect
import json
import os
import shutil
from pathlib import Path

import pytest
import torch

from hf_lengthreward import LengthConfig, Translator, WordRewardScorer, load_model
from hf_lengthreward.apps.cli.main import build_parser
from hf_lengthreward.apps.cli.options import DECODING_OPTIONS
from hf_lengthreward.documents.output import FileOutput
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer

TEXTS = tiny_texts(9)


@pytest.fixture
def translate(cli, model_folder):
    Path("in").write_text("\n".join(TEXTS) + "\n")
    return lambda options="": cli("translate --model", model_folder, options)


@pytest.fixture(scope="module")
def plain(model_folder):
    return Translator(*load_model(model_folder)).translate(TEXTS)


def generated(model, **options):
    """What Transformers itself gives."""
    tokenizer = tiny_tokenizer()
    ids = model.generate(**tokenizer(TEXTS, padding=True, return_tensors="pt"), num_beams=4, **options)
    return tokenizer.batch_decode(ids, skip_special_tokens=True)


def test_the_raw_lines_are_those_of_transformers(translate):
    run = translate("--input in --max-new-tokens 30 --chunk-lines 4 --no-faithful")
    assert run.out.splitlines() == generated(tiny_model("t5"), max_new_tokens=30)
    assert run.status == 0 and "translated 9 lines" in run.err


@pytest.mark.parametrize(
    ("flags", "options", "call_options"),
    [
        ("--word-reward 3 --num-beams 6", {"word_reward": 3, "num_beams": 6}, {}),
        (
            "--length-normalization gnmt --length-penalty 0.2",
            {"length_normalization": "gnmt", "length_penalty": 0.2},
            {},
        ),
        ("--config tuned", {"config": "tuned"}, {}),
        ("--config tuned --prefix w9 --patience 3", {"config": "tuned", "prefix": "w9", "patience": 3}, {}),
        (
            "--beam-style exhaustive --search-ratio 2 --copy-guard",
            {"beam_style": "exhaustive", "search_ratio": 2, "copy_guard": True},
            {},
        ),
        ("--max-chars 20", {}, {"max_chars": 20}),
        ("--max-ratio 0.8", {}, {"max_ratio": 0.8}),
        ("--total-budget TOTAL --budget-unit chars", {}, {"budget_unit": "chars"}),
        ("--n-best 3", {}, {"n_best": 3}),
        ("--int8", {"int8": True}, {}),
        ("--certify --word-reward -1", {"certify": True, "word_reward": -1}, {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_flags_mean_what_the_keywords_mean(translate, model_folder, plain, flags, options, call_options, monkeypatch):
    LengthConfig(WordRewardScorer(2.0), 3, prefix="w5 ").save_pretrained("tuned")
    model, tokenizer = load_model(model_folder)
    if "TOTAL" in flags:
        monkeypatch.setattr("hf_lengthreward.documents.worker.FIRST_CHUNK_LINES", 2)  # the budget must span chunks
        total = sum(len(translation.text) for translation in plain) - 10
        flags, call_options = flags.replace("TOTAL", str(total)), call_options | {"total_budget": total}
    expected = Translator(model, tokenizer, **options).translate(TEXTS, **call_options)
    assert expected != plain
    assert translate(f"--input in --output out.jsonl {flags}").status == 0
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == [
        {"line": i + 1, "source": TEXTS[i], **translation.to_dict()} for i, translation in enumerate(expected)
    ]


def test_every_keyword_of_translator_has_a_flag_that_reaches_it():
    keywords = set(inspect.signature(Translator).parameters) - {"model", "tokenizer", "config", "accelerator"}
    flags = set(vars(build_parser().parse_args(["translate", "--model", "m"])))
    assert keywords - {"beam_scorer", "bad_words_ids"} == set(DECODING_OPTIONS) <= flags


def test_files_as_people_save_them_give_the_same_output(translate):
    clean = translate("--input in").out
    Path("notepad").write_bytes(gzip.compress("\r\n".join(TEXTS).encode("utf-16")))
    Path("sheet.csv").write_text("Texts\n\nID;Source\n" + "".join(f"{i};{text}\n" for i, text in enumerate(TEXTS)))
    Path("t.jsonl").write_text("".join(json.dumps({"translation": {"en": text, "de": ""}}) + "\n" for text in TEXTS))
    for options in ("--input notepad", "--input sheet.csv", "--dataset t.jsonl --source-column en"):
        assert translate(options).out == clean


def test_each_line_keeps_its_place_and_odd_ones_are_named(translate):
    lines = [TEXTS[0], "", "w5\u2028w6\x0cw7\rw8", "  ", "https://example.org 12345", "w5 </s> w6"]
    Path("in").write_bytes("\n".join(lines).encode())
    run = translate("--input in --format jsonl --chunk-lines 2 --quiet")
    records = list(map(json.loads, run.out.splitlines()))
    assert [(record["line"], record["source"]) for record in records] == list(enumerate(lines, 1))
    assert [records[at]["text"] for at in (1, 3, 4)] == [lines[1], lines[3], lines[4]] and records[0]["text"]
    raw = translate("--input in --format jsonl --chunk-lines 2 --quiet --no-faithful")
    records = list(map(json.loads, raw.out.splitlines()))
    assert records[1]["text"] == records[3]["text"] == "" != records[0]["text"]
    assert "unknown token): line" in raw.err and "unknown_token" in records[4]["flags"]
    assert all(line.startswith("warning: ") for line in (run.err + raw.err).splitlines())


def test_an_interrupted_run_resumes_exactly_but_not_on_new_weights(cli, translate, model_folder, monkeypatch):
    shutil.copytree(model_folder, "model")
    command, real = (
        "translate --model model --input in --output model/out --format jsonl --chunk-lines 4",
        Translator.translate,
    )
    unbroken = cli(command, "--output whole --quiet")

    def interrupted(self, texts, line_numbers, **options):
        if line_numbers[0] > 1:
            raise KeyboardInterrupt
        return real(self, texts, line_numbers=line_numbers, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Translator, "translate", interrupted)
        assert cli(command).status == 130
    tiny_model("t5", seed=1).save_pretrained("model")
    assert "weights" in cli(command, "--resume").err
    shutil.copytree(model_folder, "model", dirs_exist_ok=True)
    resumed = cli(command, "--resume --quiet")
    assert Path("model/out").read_bytes() == Path("whole").read_bytes()
    assert resumed.err == unbroken.err != ""


def test_a_fast_run_is_not_resumed_with_int8_switched_off(translate, monkeypatch):
    def full_disk(output):
        raise OSError("no space")

    monkeypatch.setattr(FileOutput, "finish", full_disk)
    assert translate("--input in --output out --fast").status == 1
    assert "change in --no-int8" in translate("--input in --output out --fast --no-int8 --resume").err


def test_an_adapter_folder_is_a_model(cli, translate, model_folder):
    peft = pytest.importorskip("peft")
    torch.manual_seed(0)
    lora = peft.LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules=["q", "v"], init_lora_weights=False)
    adapted = peft.get_peft_model(load_model(model_folder)[0], lora).eval()
    adapted.save_pretrained("adapter")
    expected = generated(adapted, max_new_tokens=30)
    assert cli("translate --model adapter --input in --max-new-tokens 30 --no-faithful").out.splitlines() == expected
    assert expected != generated(tiny_model("t5"), max_new_tokens=30)


def test_a_model_that_cannot_be_used_takes_one_line_and_leaves_nothing(translate):
    Path("bert").mkdir()
    Path("bert/config.json").write_text('{"model_type": "bert", "architectures": ["BertForMaskedLM"]}')
    for model, message in [("bert", "seq2seq"), ("./missing", "no such folder")]:
        run = translate(f"--input in --output out --model {model}")
        assert run.status == 2 and message in run.err and run.err.count("\n") == 1
    assert sorted(os.listdir()) == ["bert", "in"]


@pytest.mark.parametrize(("output", "warns"), [("out.txt", True), ("out.jsonl", False)])
def test_certify_warns_if_the_output_has_no_place_for_certificates(translate, output, warns):
    run = translate(f"--input in --output {output} --certify --word-reward -1")
    assert run.status == 0 and ("certificates will not be shown" in run.err) == warns
