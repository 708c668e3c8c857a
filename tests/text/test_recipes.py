import pytest

from recipes import documents, faithful, length_budgets, recommendation
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer


@pytest.fixture
def arguments(tmp_path):
    tiny_model("marian", tie_word_embeddings=False).save_pretrained(tmp_path / "model")
    tiny_tokenizer().save_pretrained(tmp_path / "model")
    (tmp_path / "source").write_text("\n".join(tiny_texts(12, seed=1, longest=3)))
    (tmp_path / "reference").write_text("\n".join(tiny_texts(12, seed=2, longest=3)))
    return [f"--{name}={tmp_path / name}" for name in ("model", "source", "reference", "work")] + ["--prefix="]


def rows(output):
    return [line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("|")]


def test_mixed_lines_stay_within_one_article_and_within_their_lines():
    assert recommendation.mixed_lines("aaaaabbbbbb", range(1, 10), 99) == [[1], [2], [3, 4], [5], [6], [7, 8, 9]]


def test_in_the_budget_recipe_a_limit_makes_more_lines_fit(arguments, capsys):
    length_budgets.main([*(each for each in arguments if "--work" not in each), "--ratios=2.0", "--shares=0.99"])
    fits = {row[1]: int(row[2]) for row in rows(capsys.readouterr().out) if row[0] == "2.0"}
    assert fits["none"] < fits["`max_ratio`"]


def test_the_recommendation_recipe_runs(arguments, tmp_path, capsys):
    (tmp_path / "documents").write_text("a\n" * 12)
    recommendation.main([*arguments, f"--documents={tmp_path / 'documents'}", "--tuning-lines=7"])
    output = capsys.readouterr().out
    assert "dev: 5 lines, 1 of them paragraphs" in output and "difference: " in output
    assert [row[0] for row in rows(output)[3:]] == ["the config, unsplit", "splitting alone", "the config"]


def test_the_document_recipe_measures_each_format(tmp_path, capsys):
    documents.main(["--scale=0.01", f"--work={tmp_path}"])
    assert [row[1] for row in rows(capsys.readouterr().out)[2:]] == ["15", "20", "20", "50"]
    assert all("HARBOUR" in (tmp_path / f"out.{kind}").read_text() for kind in documents.SIZES)


@pytest.mark.parametrize(
    ("output", "whole"),
    [("<i>x <b>y</b></i>", True), ("<i>x <b>y</i></b>", False), ("<i>x y</i>", False), ("<i>x</i> <b></b>", False)],
)
def test_the_faithful_recipe_counts_only_filled_and_nested_tags(output, whole):
    assert faithful.is_whole("<b>a</b> <i>b</i>", output) == whole
