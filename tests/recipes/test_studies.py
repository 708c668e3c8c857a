import json
import math

import pytest

import hf_lengthreward as hlr
from recipes import small_sets
from recipes.paper import beam_problem, tuning_time
from tests.tiny import tiny_texts, tiny_tokenizer
from tests.tuning.made_up import BEST_WORDS, candidate, label_biased_model, replay_of, words


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    monkeypatch.setattr(hlr, "load_model", lambda *_, **__: (label_biased_model(), tiny_tokenizer()))
    (tmp_path / "src").write_text("\n".join(tiny_texts(6)))
    (tmp_path / "ref").write_text(f"{BEST_WORDS}\n" * 6)
    return [f"--source={tmp_path}/src", f"--reference={tmp_path}/ref", f"--output={tmp_path}/out", "--prefix="]


def test_the_beam_study_shows_the_problem_and_the_cure_and_decodes_nothing_twice(arguments, tmp_path, monkeypatch):
    monkeypatch.setattr(beam_problem, "plot", lambda rows, heading, path: None)
    arguments += ["--beams", "2", "8", "--widest=9", "--widest-sentences=2", "--tuning-lines=3"]
    beam_problem.main(arguments)
    results = (tmp_path / "out/results.json").read_text()
    bleu = {(row["system"], row["num_beams"]): round(row["bleu"]) for row in json.loads(results)["widest"]}
    assert [bleu["no correction", beam] for beam in (2, 8, 9)] == [100, 0, 0]
    assert bleu["tuned reward", 9] == 100
    monkeypatch.setattr(hlr.Translator, "candidates", None)
    beam_problem.main(arguments)
    assert (tmp_path / "out/results.json").read_text() == results
    with pytest.raises(hlr.InputError, match="another sentences"):
        beam_problem.main([*arguments, "--sentences=2"])


def test_a_decode_for_each_pass_finds_the_same_reward_as_replay(arguments, capsys):
    tuning_time.main([*arguments, "--beams", "8"])
    cells = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert (cells[2], cells[3], cells[5]) == ("0.60", "5", "0.60")


def test_a_draw_is_scored_on_the_other_lines_only():
    helped, harmed = ([candidate(words(5), -0.1), candidate(text, -4)] for text in (words(10), "x " * 10))
    pool = replay_of([helped] * 10 + [harmed] * 10, [words(10)] * 20)
    tuned, recommended, changed, _ = small_sets.draw(pool, list(range(10)))
    assert changed and tuned == recommended == pytest.approx(-100 * math.exp(1 - 10 / 5))  # BLEU's brevity penalty
