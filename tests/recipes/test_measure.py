import json
import re

import pytest

from recipes import domains, manual_pairs, measure
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer


@pytest.fixture
def arguments(tmp_path):
    tiny_model("marian", tie_word_embeddings=False).save_pretrained(tmp_path / "model")
    tiny_tokenizer().save_pretrained(tmp_path / "model")
    (tmp_path / "source").write_text("\n".join(tiny_texts(12, seed=1, longest=3)))
    (tmp_path / "reference").write_text("\n".join(tiny_texts(12, seed=2, longest=3)))
    return [f"--{name}={tmp_path / name}" for name in ("model", "source", "reference")] + ["--prefix="]


def test_mixed_lines_stay_within_one_article_and_within_their_lines():
    assert measure.mixed_lines("aaaaabbbbbb", range(1, 10), 99) == [[1], [2], [3, 4], [5], [6], [7, 8, 9]]


def counts(label, output):
    return [int(number) for number in re.findall(r"\d+", re.search(f"{label}: (.*)", output)[1])]


def test_a_limit_makes_more_lines_fit(arguments, capsys):
    measure.main(["fit", *arguments, "--max-ratio=2"])
    before, after = counts("lines that fit", capsys.readouterr().out)
    assert before < after


@pytest.mark.parametrize(
    ("study", "shown"),
    [
        ("paragraphs", "1 paragraphs, the config unsplit: BLEU"),
        ("faithful", "faithful: BLEU"),
        ("tags", "well formed with all tags: 2 of 2"),
        ("terms", "of 1\n"),
        ("placeholders", "0 → 0 of 1"),
        ("review", "of 1 bad lines"),
        ("certify", "| 1-4 | 0.4 | 2 |"),
    ],
)
def test_each_study_runs(study, shown, arguments, tmp_path, capsys):
    source, reference = tiny_texts(2, longest=2)
    files = {
        "documents": "a\n" * 12,
        "pairs": json.dumps({"en": source, "de": reference, "terms": {source: [reference]}}),
        "catalogue": f'msgid "{source} %(name)s"\nmsgstr ""\n',
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    arguments += [f"--{name}={tmp_path / name}" for name in files]
    measure.main([study, *arguments, "--lines=:2", "--tuning-lines=7", "--max-beams=4"])
    assert shown in capsys.readouterr().out


@pytest.mark.parametrize("option", ["--speed", "--lora=0.01"])
def test_the_study_of_rewards_runs_and_keeps_its_results(option, arguments, tmp_path, capsys):
    test = ["--test", str(tmp_path / "source"), str(tmp_path / "reference")]
    measure.main(["rewards", *arguments, "--prefix=w4 ", *test, f"--work={tmp_path / 'work'}", option])
    shown = capsys.readouterr().out
    assert "with ASCII punctuation" in shown
    assert ("times the time" in shown) == (option == "--speed")
    assert len(list(tmp_path.glob("work/model/*.json"))) == 3


def test_the_domains_parts_share_no_near_duplicate(tmp_path):
    lines = [f"x{'abc'[i % 3]} " + " ".join(f"{chr(97 + i // 2 % 26)}{c}" for c in "pqrst") for i in range(520)]
    for name in ("en", "fr"):
        (tmp_path / name).write_text("\n".join(lines))
    domains.main([str(tmp_path), "--medical", str(tmp_path / "en"), str(tmp_path / "fr")])
    assert (tmp_path / "medical-fr.dev.src").read_text()
    assert not (tmp_path / "medical-fr.train.src").read_text()  # each odd line has a twin among the even ones


def test_a_term_counts_once_for_each_time_that_it_comes_as_whole_words():
    glossary = {"cat": ["Katze", "Katzen"], "cat flap": ["Klappe"]}
    assert measure.count_terms(glossary, "Cat, cat, cats and a cat flap", "KATZEN, Katzenklo und Klappe") == (2, 3)
    assert measure.count_terms({}, "A cat.", "Eine Katze.") == (0, 0)


def test_the_manual_gives_the_pairs_whose_translation_has_the_terms(tmp_path, capsys):
    pairs = {
        "Select the sheet that you would like to print out.": "Wählen Sie die Tabelle, die Sie drucken möchten.",
        "Select the sheet that you would like to delete now.": "Wählen Sie das Blatt, das Sie nun löschen möchten.",
    }
    for language, texts in (("en-US", pairs), ("de", pairs.values())):
        (tmp_path / language).mkdir()
        page = "".join(f'<p id="par_id{number}">{text}</p>' for number, text in enumerate(texts))
        (tmp_path / language / "page.html").write_text(page, encoding="utf-8")
    manual_pairs.main([str(tmp_path)])
    [record] = map(json.loads, capsys.readouterr().out.splitlines())
    assert "print" in record["en"] and record["terms"] == {"sheet": ["Tabelle"]}
    manual_pairs.main([str(tmp_path), "--all"])
    assert {each["en"]: each["de"] for each in map(json.loads, capsys.readouterr().out.splitlines())} == pairs


@pytest.mark.parametrize(
    ("output", "whole"),
    [("<i>x <b>y</b></i>", True), ("<i>x <b>y</i></b>", False), ("<i>x y</i>", False), ("<i>x</i> <b></b>", False)],
)
def test_only_filled_and_nested_tags_count_as_whole(output, whole):
    assert measure.is_whole("<b>a</b> <i>b</i>", output) == whole
