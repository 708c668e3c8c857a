"""A line's n-best list and certificate are true of the text that is returned, after joins and repairs."""

import itertools
import math
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
from transformers import ByT5Tokenizer

from hf_lengthreward import Translator, WordRewardScorer
from hf_lengthreward.core import engine
from hf_lengthreward.core.candidates import Candidate, Candidates, Certificate
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.search.certified import certified_search
from hf_lengthreward.core.search.constraint import Chain
from hf_lengthreward.text.joining import best_joins, with_options
from hf_lengthreward.text.segment import Line, Scored
from tests.core.search.scripted import ScriptedDecoder, all_outputs, problem
from tests.text.test_attempts import SOURCE, THAI, writing
from tests.tiny import tiny_model


def segments_of(count, seed=0):
    draw = random.Random(seed)
    scores = [sorted((-draw.random() for _ in range(3)), reverse=True) for _ in range(count)]
    return [[Scored(Candidate((1,), s, text=f"{i}{j}"), s) for j, s in enumerate(row)] for i, row in enumerate(scores)]


@pytest.mark.parametrize("seed", range(5))
def test_the_best_joins_are_the_best_of_all_combinations(seed):
    segments = segments_of(5, seed)
    every = sorted(itertools.product(*segments), key=lambda choice: -sum(each.score for each in choice))
    assert [each.text for each in best_joins(segments, " ", 3)] == [" ".join(o.text for o in c) for c in every[:3]]


def test_a_line_of_very_many_segments_is_joined():
    assert [len(each.text.split()) for each in best_joins(segments_of(20_000), " ", 3)] == [20_000] * 3


def test_a_cut_entry_of_an_n_best_list_is_marked(scripted):
    translator = scripted(lambda source: [("Das Haus ist klein.", -2.0), ("Das Haus ist gering", -1.0, True)])
    (result,) = translator.translate(["The house is small."], n_best=2)
    assert [each.cut for each in result.n_best] == [each["cut"] for each in result.to_dict()["n_best"]] == [False, True]


REWARD = 0.8
SCORER = WordRewardScorer(REWARD)


@pytest.mark.parametrize("rank", [0, 1])
def test_no_pair_of_outputs_within_proved_up_to_beats_a_line_of_two_segments(rank):
    """With `rank` 1, the first segment has lost its best candidate, as when that lacks a placeholder."""
    posed, search = problem(60, 6), Search(scorer=SCORER, num_beams=1, certify=True, max_beams=1)
    found, proved, beaten_later = certified_search(ScriptedDecoder(), posed, Chain(), search, 256), [], 0

    def best_within(seed, length):
        outputs = all_outputs(seed, int(posed.caps[seed])).items()
        return max((s + REWARD * len(out) for out, s in outputs if len(out) <= length), default=-math.inf)

    for seeds in itertools.pairwise(range(60)):
        first, second = (found[seed] for seed in seeds)
        kept = tuple(first.candidates[i] for i in first.ranking(SCORER)[rank:] if not first.candidates[i].cut)
        if not kept:
            continue
        both = tuple(Candidates((each,), search) for each in (replace(first, candidates=kept), second))
        line = with_options(Line(1, "", found=both), SimpleNamespace(search=search, plain=False))
        certificate, score = line.certificate, sum(options[0].score for options in line.options)
        assert certificate.lower_bound == pytest.approx(score)
        assert sum(best_within(seed, certificate.proved_up_to) for seed in seeds) < score + 2e-4
        best = sum(best_within(seed, 6) for seed in seeds)
        assert best < (score if certificate.certified else certificate.upper_bound) + 2e-4
        proved.append(certificate.proved_up_to)
        beaten_later += best > score + 2e-4
    assert beaten_later and (min(proved) > 0 if rank == 0 else max(proved) == 0)


def with_certificates(monkeypatch):
    """The scripted search proves its first candidate, up to as many tokens as the source has."""
    decode = engine.decode

    def certified(model, requests, search, **options):
        found = decode(model, requests, search, **options)
        proofs = [Certificate(*[s.candidates[0].log_prob] * 2, True, 4, s.source_length) for s in found]
        proved = tuple(replace(s, certificate=proof) for s, proof in zip(found, proofs, strict=True))
        return replace(found, sentences=proved) if search.certify else found

    monkeypatch.setattr(engine, "decode", certified)


def test_a_split_line_is_proved_as_far_as_its_least_proved_sentence(scripted, monkeypatch):
    translator = scripted({"It is old.": "Es ist alt.", "Go.": "Geh."}.get, certify=True, split_sentences=True)
    with_certificates(monkeypatch)
    assert translator.translate(["It is old. Go."])[0].certificate == Certificate(-2.0, -2.0, True, 4, len("Go.") + 1)


def test_an_output_that_is_chosen_for_its_placeholder_is_not_proved(scripted, monkeypatch):
    translator = scripted(lambda _: [("Hallo Name!", -1.0), ("Hallo {name}!", -2.5)], certify=True, faithful=True)
    with_certificates(monkeypatch)
    (result,) = translator.translate(["Hello {name}!"])
    assert (result.text, result.certificate) == ("Hallo {name}!", Certificate(-2.5, -1.0, False, 4, 0))


def test_a_repair_that_follows_a_forced_search_still_has_a_certificate(scripted, monkeypatch):
    def script(source):
        if "cloud" in source.lower() or "Wolke" in source:
            return [("Der Himmel {0}", -1.0)] if next(searches) > 1 else [("Der Himmel", -1.0)]
        return source

    searches = itertools.count()
    translator = scripted(script, certify=True, glossary={"cloud": "Wolke"})
    with_certificates(monkeypatch)
    (result,) = translator.translate(["The cloud"])
    assert "Wolke" in result.text and result.certificate.lower_bound == result.score


def test_a_search_with_a_larger_cap_brings_its_own_certificate(monkeypatch):
    tokenizer = ByT5Tokenizer()
    tokens = tokenizer(THAI).input_ids
    writing(tokens, monkeypatch, early_end=48)
    translator = Translator(tiny_model("t5"), tokenizer, num_beams=2, word_reward=0.01, certify=True, max_beams=2)
    (result,) = translator.translate([SOURCE])
    assert result.text == THAI and result.certificate.proved_up_to >= len(tokens)
    assert result.certificate.lower_bound == result.score <= result.certificate.upper_bound
