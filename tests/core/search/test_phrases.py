import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hf_lengthreward.core.options import Search
from hf_lengthreward.core.scorers import WordRewardScorer
from hf_lengthreward.core.search.phrases import ForcedPhrases, WordEnd
from tests.core.search.scripted import WORDS, all_outputs, search_scripted

SCORER = WordRewardScorer(0.3)


def random_phrases(seed, most=3):
    draw = random.Random(seed)

    def phrase():
        return sorted({tuple(draw.choices(WORDS, k=draw.randint(1, 3))) for _ in range(draw.randint(1, 2))})

    return [phrase() for _ in range(draw.randint(1, most))]


def holds(output, phrases):
    def occurrences(phrase):
        return sum(any(output[:end][-len(one) :] == one for one in phrase) for end in range(1, len(output) + 1))

    return all(occurrences(phrase) >= phrases.count(phrase) for phrase in phrases)


def best(sentence):
    return sentence.candidates[sentence.ranking(SCORER)[0]]


def test_with_no_pruning_the_best_output_that_has_every_phrase_is_found():
    lists, cap, solvable = [random_phrases(seed) for seed in range(40)] + [[[(2,)], [(2,)]]], 6, 0
    found, _ = search_scripted(Search(scorer=SCORER, num_beams=800), [(ForcedPhrases(each),) for each in lists], cap)
    for seed, (phrases, sentence) in enumerate(zip(lists, found, strict=True)):
        allowed = [(s + 0.3 * len(out), out) for out, s in all_outputs(seed, cap).items() if holds(out, phrases)]
        solvable += bool(allowed)
        assert best(sentence).tokens == max(allowed)[1] if allowed else best(sentence).cut
    assert 25 < solvable < len(lists)


@pytest.mark.parametrize(
    "options", [{"num_beams": 1}, {}, {"beam_style": "exhaustive"}, {"beam_margin": 0.5, "merge_suffix": 1}], ids=str
)
def test_a_narrow_beam_still_has_every_phrase_in_every_candidate(options):
    lists = [random_phrases(seed, most=6) for seed in range(40)]
    found, _ = search_scripted(Search(**{"num_beams": 3} | options), [(ForcedPhrases(each),) for each in lists], 30)
    assert all(holds(c.tokens, each) for each, sentence in zip(lists, found, strict=True) for c in sentence.candidates)


def test_more_phrases_take_no_more_rows_a_step():
    phrases = [[(1, 2, 3)], [(3, 3)], [(2, 1)], [(1, 1, 1)], [(2, 2)], [(3, 1, 3)]]
    _, rows = search_scripted(Search(num_beams=2, patience=99), [(ForcedPhrases(phrases),)], 20)
    assert rows <= 1 + 2 * 19


def test_one_object_for_a_batch_equals_one_for_each_sentence_and_spares_those_without():
    phrases, search = [[(1, 2)], [(3,), (2, 2)]], Search(num_beams=3)
    shared, _ = search_scripted(search, [(ForcedPhrases(phrases),)] * 12, 12)
    mixed, _ = search_scripted(search, [(ForcedPhrases(phrases),) * (seed % 2) for seed in range(12)], 12)
    free, _ = search_scripted(search, [()] * 12, 12)
    assert mixed[1::2] == shared[1::2] and mixed[::2] == free[::2] != shared[::2]


def test_a_word_must_end_after_its_phrase():
    beam = SimpleNamespace(generated=np.array([[1, 2, 3], [2, 3, 1], [0, 0, 4]]))
    masked = WordEnd([(2, 3), (4,), (1, 1, 1, 1)], [0, 2, 9]).mask(beam, torch.zeros(3, 5))
    assert masked.isinf().nonzero().tolist() == [[0, 0], [0, 2], [2, 0], [2, 2]]
