import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from hf_lengthreward import InputError, TargetLengthScorer
from hf_lengthreward.core.candidates import Candidate, SentenceCandidates
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.search.beam import run_search
from hf_lengthreward.core.search.constraint import Chain
from hf_lengthreward.core.search.hypotheses import Batch
from hf_lengthreward.core.search.rules import StandardRule
from hf_lengthreward.core.search.sentences import WholeSentences, content_of, is_padding, split_sentences

STORY = "storm closed bridge . ferry takes cars . trains keep running . schools open later ."


class Reciting:
    """A decoder that can only write `text`, a word to a token. After word n, it ends with the probability `ends[n]`."""

    def __init__(self, text, ends):
        self.words, self.ends, self.steps = ["", *text.split()], ends, 0

    def start(self, sentences):
        return self.step(None, None)

    def step(self, tokens, parents):
        self.steps += 1
        log_probs = torch.full((1, len(self.words)), -torch.inf)
        end = self.ends.get(self.steps - 1, 1e-6) if self.steps < len(self.words) else 1.0
        log_probs[0, 0] = math.log(end)
        if end < 1:
            log_probs[0, self.steps] = math.log(1 - end)
        return log_probs

    def text_of(self, tokens):
        return " ".join(self.words[token] for token in tokens).strip()


def endings(text, target, source=STORY, ends=None, after=""):
    """The texts that end by themselves, and the steps that the search took."""
    decoder, one = Reciting(text, ends or {}), np.array([0])
    rule = StandardRule(
        Batch(one, one[None], one + 20, one + 99, one), Search(num_beams=2, beam_style="exhaustive", patience=99)
    )
    run_search(
        decoder, one, [rule], Chain([WholeSentences(TargetLengthScorer(target), source, decoder.text_of, after)])
    )
    assert rule.candidates(0)
    return [decoder.text_of(each.tokens) for each in rule.candidates(0) if not each.cut], decoder.steps


def test_an_output_may_end_with_any_sentence_and_nowhere_else():
    assert endings(STORY, 50)[0] == [" ".join(STORY.split()[:count]) for count in (4, 8, 12, 16)]


def test_the_search_stops_soon_after_the_target():
    found, steps = endings(STORY, 7)
    assert found == ["storm closed bridge .", "storm closed bridge . ferry takes cars ."] and steps == 10


def test_no_output_is_much_longer_than_its_source():
    assert endings("storm closed bridge " * 10 + ".", 50) == ([], 26)  # the source has 20 tokens


def test_a_target_under_any_sentence_still_gets_one():
    assert endings(STORY, 1)[0] == ["storm closed bridge ."]


@pytest.mark.parametrize("padding", ["click here today .", "bridge closed storm ."])
def test_nothing_follows_an_invented_or_repeated_sentence(padding):
    found, steps = endings(f"storm closed bridge . {padding} ferry takes cars .", 50)
    assert found == ["storm closed bridge ."] and steps == 9


def test_a_second_part_must_not_repeat_the_first():
    assert endings("storm closed bridge .", 50, after="the storm closed a bridge.")[0] == []
    assert endings("ferry takes cars .", 50, after="the storm closed a bridge.")[0] == ["ferry takes cars ."]


def test_a_model_that_wants_to_end_within_a_later_sentence_is_stopped():
    assert endings(STORY, 50, ends={6: 0.9})[0] == ["storm closed bridge ."]


def test_a_headline_needs_no_full_stop():
    assert endings("storm closed bridge", 50)[0] == ["storm closed bridge"]


@pytest.mark.parametrize("word", ["Mr.", "mr.", "U.S.", "Sept.", "3.", "Tom.", 'again."'])
def test_the_model_decides_whether_a_possible_abbreviation_ends_a_sentence(word):
    text = f"storm closed {word} bridge ."
    assert endings(text, 50)[0] == [text]
    assert endings(text, 50, ends={3: 0.1})[0] == [f"storm closed {word}", text]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. Smith paid $3.5m in the U.S. last year.", '"Is that so?"', "Nobody knows!"],
        ["the bridge is closed .", "ferries run ."],
        ["桥关闭了。", "渡轮照常运行。"],
    ],
)
def test_sentences_are_told_apart(sentences):
    assert split_sentences((" " * sentences[0].isascii()).join(sentences)) == sentences


def test_a_model_that_writes_in_its_own_words_is_not_taken_to_invent():
    assert not is_padding(["Die Brücke ist gesperrt.", "Züge fahren weiter."], content_of(STORY))


def test_the_scorer_prefers_the_target_then_shorter_outputs_then_longer_ones():
    found = {7: -1.0, 8: -16.0, 10: -20.0, 11: -11.0, 13: -1.0, 4: -1.0, 20: -1.0}
    sentence = SentenceCandidates(tuple(Candidate((5,) * size, log_prob) for size, log_prob in found.items()), 99)
    scorer = TargetLengthScorer(10)
    assert [list(found)[place] for place in sentence.ranking(scorer)] == [11, 10, 8, 7, 4, 13, 20]
    assert sentence.scores(scorer)[3] == pytest.approx(-11 / 11 - 2.5 * 0.1**2)
    assert [scorer.is_met(each) for each in sentence.candidates] == [False, True, True, True, False, False, False]
    with pytest.raises(InputError, match="target length"):
        replace(scorer, length=0)


@pytest.mark.parametrize("target", [110, 200, 1000])
def test_a_target_that_is_out_of_reach_does_not_favour_a_strained_ending(target):
    found = {20: -7.0, 68: -22.8, 82: -39.6}  # the last 14 cost 1.2 each, and the others a third
    sentence = SentenceCandidates(tuple(Candidate((5,) * size, log_prob) for size, log_prob in found.items()), 99)
    assert [list(found)[place] for place in sentence.ranking(TargetLengthScorer(target))] == [68, 82, 20]
