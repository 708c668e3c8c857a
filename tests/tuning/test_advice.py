import json
import random

import pytest
import sacrebleu

from hf_lengthreward.config import LengthConfig
from hf_lengthreward.tuning.methods import Method
from hf_lengthreward.tuning.summary import fit
from tests.tuning.made_up import candidate, replay_of, words

RIGHT = [candidate(words(10), -1)]
HARMED = [candidate(words(9), -1), candidate("x " * 10, -2)]  # the right length has the wrong words
HELPED = [candidate(words(3), -0.1), candidate(words(10), -4)]


def tuned(lists, **options):
    return fit(replay_of(lists, [words(10)] * len(lists), search_ratio=1.2, prefix="p"), Method(**options))


def test_after_a_loss_the_model_decodes_as_it_did_and_the_reward_is_still_recorded():
    result = tuned([HARMED] * 20)
    (record,) = result.recommended.tunings
    assert result.gain.value < 0 and result.word_reward > 0
    assert result.recommended == LengthConfig(num_beams=4, prefix="p", tunings=(record,))
    assert (record.tuned_scorer, record.verdict) == (result.config.scorer, result.verdict)
    assert result.table().startswith(
        f"Keep plain generate() at beam 4: word reward {result.word_reward:.3f} would give -"
    )
    assert "is not the best setting" in result.config.tunings[0].verdict
    assert LengthConfig.from_dict(json.loads(json.dumps(result.to_dict()))["recommended"]) == result.recommended


@pytest.mark.parametrize(
    ("options", "said"), [({"keep_reward": True}, "applied, as asked"), ({"length_ratio": 1.0}, "for 1 asked")]
)
def test_what_the_user_asks_for_is_applied_in_spite_of_a_loss(options, said):
    result = tuned([HARMED] * 20, **options)
    assert result.gain.value < 0 and result.recommended == result.config and said in result.verdict


@pytest.mark.parametrize(("helped", "said"), [(4, "no reliable gain"), (20, "a reliable gain")])
def test_a_gain_is_kept_and_the_verdict_says_whether_it_is_reliable(helped, said):
    result = tuned([HELPED if line % (20 // helped) == 0 else RIGHT for line in range(20)])
    assert result.gain.value > 0 and result.recommended == result.config and said in result.verdict
    assert (result.example["before"], result.example["after"]) == (words(3), words(10))


def test_the_example_is_of_the_kind_that_moves_the_scores():
    slightly, worse = ([candidate(words(9), -1), candidate(words(9) + end, -2)] for end in (" w9", " x"))
    example = tuned([slightly, slightly, HELPED, RIGHT, worse] * 4, keep_reward=True).example
    assert (example["before"], example["changed_lines"], example["better"], example["worse"]) == (words(3), 16, 12, 4)


def test_one_line_recommends_no_change():
    assert not tuned([HELPED]).recommended.corrects


def test_chrf_decides_where_the_lines_are_too_short_for_bleu():
    found = [candidate("Datei öffnen", -1), candidate("ganz etwas anderes", -2)]
    result = fit(replay_of([found] * 10, ["Datei öffnen jetzt"] * 10), Method())
    assert result.gain.value == 0 and not result.recommended.corrects and "chrF" in result.verdict


@pytest.mark.parametrize("method", ["perceptron", "bleu", "average"])
def test_no_recommendation_scores_below_plain_generate(method):
    outcomes = set()
    for rng in map(random.Random, range(12)):
        texts = [
            [" ".join(rng.choice([w, w, w, "x"]) for w in words(n).split()) for n in (8, 9, 10, 11)] for _ in range(10)
        ]
        lists = [[candidate(text, -rng.uniform(2, 4) - len(text) / 10) for text in line] for line in texts]
        replay = replay_of(lists, [words(10)] * 10)
        result = fit(replay, Method(method))
        plain, shipped = (
            sacrebleu.corpus_bleu([c.text for c in replay.outputs(scorer)], replay.pairs.references).score
            for scorer in (None, result.recommended.scorer)
        )
        assert shipped >= plain - 1e-9 and result.recommended_gain.value >= 0
        assert result.gain.value >= 0 or not result.recommended.corrects
        outcomes.add(result.recommended.corrects)
    assert outcomes == {False, True}
