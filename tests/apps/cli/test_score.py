import json
from pathlib import Path

import hf_lengthreward as hlr
from hf_lengthreward.apps.cli import score
from tests.tiny import tiny_texts


def test_line_n_of_the_scores_answers_pair_n(cli, model_folder, monkeypatch):
    monkeypatch.setattr(score, "_CHUNK_PAIRS", 2)
    sources, targets = ["w5", "", *tiny_texts(3)], ["w6", "w7", *tiny_texts(3, seed=1)]
    Path("en").write_text("\n".join(sources))
    Path("de").write_text("\n".join(targets))
    translator = hlr.Translator(*hlr.load_model(model_folder), word_reward=1.0)
    expected = [each for at in (0, 2, 4) for each in translator.score(sources[at : at + 2], targets[at : at + 2])]
    command = "score --source en --reference de --word-reward 1 --model", model_folder
    assert cli(*command, "--output out").status == 0
    assert list(map(json.loads, Path("out").read_text().splitlines())) == [
        {"line": place + 1, **each.to_dict()} for place, each in enumerate(expected)
    ]
    assert list(map(float, cli(*command, "--format text").out.split())) == [each.score for each in expected]
    assert "one translation for each source" in cli(*command, "--reference de").err
