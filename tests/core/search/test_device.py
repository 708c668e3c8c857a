"""The search on the device finds what the loop on the host does. Both run on the CPU, or both on a GPU."""

import copy
import random
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward.core.callers import on_check_in
from hf_lengthreward.core.decoders import choice, gpu, graphs
from hf_lengthreward.core.decoders.gpu import GpuDecoder, read_in_place
from hf_lengthreward.core.decoders.rewarded import rewarded_maker
from hf_lengthreward.core.engine.settings import requests_for
from hf_lengthreward.core.options import Search
from hf_lengthreward.core.search import strategy
from hf_lengthreward.core.search.bans import Ban
from hf_lengthreward.core.search.constraint import take_logits
from hf_lengthreward.core.search.picking import Argmax
from tests.core.decoders.test_native import CUDA
from tests.scorers import SCORERS
from tests.tiny import EOS, FAMILIES, PAD, VOCAB, tiny_batch, tiny_model
from tests.tiny_rewards import random_rewards

pytestmark = pytest.mark.filterwarnings("error:this model runs without")


@pytest.fixture(autouse=True)
def cpu_as_a_device(monkeypatch):
    monkeypatch.setitem(graphs.RECORDERS, "cpu", lambda: lambda step, device: step)
    monkeypatch.setattr(gpu, "FEW_ROWS", 2)  # so that a small batch shrinks and grows as a large one does


@cache
def model_of(family, seed=0, device="cpu"):
    return tiny_model(family, seed).to(device)


def with_lora(model):
    peft = pytest.importorskip("peft")
    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False, r=4, lora_alpha=1)
    return peft.get_peft_model(model, config).eval().get_base_model()


def posed(model, search, settings=None, count=5, seed=0):
    draw = random.Random(seed)
    sources = [(*draw.sample(range(4, VOCAB), draw.randint(1, 10)), EOS) for _ in range(count)]
    return requests_for(model, sources, search, settings)


@torch.inference_mode()
def found(model, requests, search, on_device=True):
    """With `on_device=None`, it may fall back."""
    normalize = not take_logits(requests[0].constraints)
    make = partial(GpuDecoder, model, read_in_place(model), normalize=normalize and search.rewards is None)
    decoder = (make if search.rewards is None else rewarded_maker(make, model, search.rewards, False, normalize))()
    with pytest.MonkeyPatch.context() as patch:
        if on_device:
            patch.setattr(strategy, "run_search", lambda *_: pytest.fail("the host has searched"))
        elif on_device is False:
            patch.setattr(strategy, "search_on_device", lambda *_: False)
        return strategy.search_batch(decoder, requests, np.arange(len(requests)), search, 256)


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        both = [[*each.candidates, *filter(None, [each.plain])] for each in (one, other)]
        assert [(c.tokens, c.cut) for c in both[0]] == [(c.tokens, c.cut) for c in both[1]]
        assert [c.log_prob for c in both[0]] == pytest.approx([c.log_prob for c in both[1]], abs=2e-3)


def random_case(seed, device):
    draw = random.Random(seed)

    def some(share, **choices):
        return {name: draw.choice(values) for name, values in choices.items() if draw.random() < share}

    model, beams = model_of(FAMILIES[seed % len(FAMILIES)], seed % 2, device), draw.choice([1, 2, 3, 4, 4, 7])
    options = some(0.5, length_penalty=[-1.0, 0.0, 2.0], early_stopping=[True, "never"], n_best=[min(2, beams)])
    options |= some(0.3, max_new_tokens=[1, 2, 9, 40], min_new_tokens=[3, 20], replayable=[True])
    options |= some(0.3, no_repeat_ngram_size=[1, 2, 3], repetition_penalty=[0.6, 1.5])
    if draw.random() < 0.7:
        options |= some(1, scorer=list(SCORERS))
        options |= some(
            0.3, patience=[0.5, 2.5], search_ratio=[0.7, 2.0], beam_margin=[1.0, 3.0], merge_suffix=[1, 2, 3]
        )
    settings = some(0.4, renormalize_logits=[True], forced_eos_token_id=[EOS], bad_words_ids=[[[PAD]]])
    settings |= some(0.2, forced_bos_token_id=[7], eos_token_id=[[EOS, 20, 21]], suppress_tokens=[[*range(30, 200)]])
    if draw.random() < 0.25:  # only words that would have come make a difference
        greedy = Search(num_beams=1, max_new_tokens=5, min_new_tokens=5)
        outputs = [each.candidates[0].tokens for each in found(model, posed(model, greedy, seed=seed), greedy)]
        settings["bad_words_ids"] = [list(tokens[1 : draw.randint(2, 4)]) for tokens in outputs]
    search = Search(num_beams=beams, **options)
    requests = posed(model, search, settings, draw.randint(1, 7), seed)
    if draw.random() < 0.2:
        requests = [replace(each, prompt=(PAD, *draw.sample(range(4, VOCAB), 2))) for each in requests]
    if beams == 1 and draw.random() < 0.6:
        constraints, search = (*requests[0].constraints, Argmax()), search.with_one_beam()
        requests = [replace(each, constraints=constraints) for each in requests]
    return model, requests, search


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("seed", range(60))
def test_the_candidates_are_the_hosts_on_random_models_and_settings(seed, device):
    case = random_case(seed, device)
    assert_same(found(*case), found(*case, on_device=False))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("change", ["learned rewards", "LoRA"])
def test_the_candidates_are_the_hosts_with_learned_rewards_and_with_lora(change, device):
    changed = 0
    for seed in range(100, 112):
        case = model, requests, search = random_case(seed, device)
        if change == "LoRA":
            model = with_lora(copy.deepcopy(model))
        else:
            search = replace(search, rewards=random_rewards(model, seed))
        ours = found(model, requests, search)
        assert_same(ours, found(model, requests, search, on_device=False))
        tokens = [[[c.tokens for c in each.candidates] for each in result] for result in (ours, found(*case))]
        changed += tokens[0] != tokens[1]
    assert changed >= 6


@pytest.mark.parametrize("options", [{}, {"word_reward": 0.5, "beam_margin": 3.0}, {"forced_bos_token_id": 7}])
def test_beam_indices_come_from_the_device_too(options, monkeypatch):
    monkeypatch.setattr(choice, "NativeDecoder", GpuDecoder)
    model = hlr.enable(tiny_model())
    call = {"num_beams": 4, "num_return_sequences": 2, "max_new_tokens": 20, "return_dict_in_generate": True} | options
    theirs = model.generate(**tiny_batch(5), **call, output_scores=True)
    monkeypatch.setattr(strategy, "run_search", lambda *_: pytest.fail("the host has searched"))
    ours = model.generate(**tiny_batch(5), **call)
    assert torch.equal(ours.sequences, theirs.sequences) and torch.equal(ours.beam_indices, theirs.beam_indices)
    assert (ours.beam_indices[ours.beam_indices >= 0] % 4).any()


@dataclass(frozen=True)
class Crooked(hlr.BeamScorer):
    monotone = True

    def score(self, log_prob, length, source_length):
        return np.cbrt(log_prob) + 0.01 * length


def test_a_callers_own_scorer_gets_the_same_outputs_among_more_candidates():
    model, search = model_of("marian"), Search(scorer=Crooked(), n_best=2, patience=3.0)
    ours, theirs = (found(model, posed(model, search), search, on_device) for on_device in (True, False))
    for one, other in zip(ours, theirs, strict=True):
        best = [[each.candidates[i].tokens for i in each.ranking(Crooked())[:2]] for each in (one, other)]
        assert best[0] == best[1]
    assert sum(len(each.candidates) for each in ours) > sum(len(each.candidates) for each in theirs)


def test_a_row_with_no_token_left_dies_alone():
    model, search = model_of("t5"), Search(num_beams=5, bad_words_ids=[[2, token] for token in range(4)])
    requests = posed(model, search, {"suppress_tokens": [*range(4, VOCAB)], "renormalize_logits": True})
    assert_same(found(model, requests, search), found(model, requests, search, on_device=False))


@pytest.mark.parametrize(
    ("options", "settings"),
    [({"beam_style": "exhaustive"}, {}), ({}, {"sequence_bias": [[[9], 3.0]]}), ({}, {"force_words_ids": [[9]]})],
)
def test_what_the_device_does_not_know_is_left_to_the_host(options, settings):
    model, search = model_of("marian"), Search(max_new_tokens=6, **options)
    requests = posed(model, search, settings)
    assert_same(found(model, requests, search, on_device=None), found(model, requests, search, on_device=False))
    with pytest.raises(pytest.fail.Exception):
        found(model, requests, search)


def test_nan_and_a_dead_end_get_the_hosts_errors():
    model, search = tiny_model(), Search(max_new_tokens=6)
    requests = posed(model, search)
    with pytest.raises(hlr.DecodingError, match="every token is banned at step 1"):
        found(model, [replace(each, constraints=(Ban(range(VOCAB)),)) for each in requests], search, None)
    model.get_encoder().embed_tokens.weight.data[requests[2].source[0]] = torch.nan
    with pytest.raises(hlr.DecodingError, match=r"NaN or infinite for sentences \[2\]"):
        found(model, requests, search, None)


def test_only_an_output_that_passes_the_models_positions_is_an_error():
    model, search = tiny_model(max_position_embeddings=21), Search(num_beams=2)

    def with_at_least(least):
        requests = posed(model, search, {"min_new_tokens": least}, count=2)
        return found(model, [replace(each, cap=strategy.Cap(least + 1)) for each in requests], search)

    assert {len(c.tokens) for each in with_at_least(20) for c in each.candidates} == {21}
    with pytest.raises(hlr.InputError, match="22 tokens is longer than the model's 21 positions"):
        with_at_least(21)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_another_batch_may_run_while_one_checks_in(device):
    model, search, inner = model_of("marian", 0, device), Search(min_new_tokens=12), []
    slow, quick = posed(model, search), posed(model, search, seed=1)

    def run_another():
        with on_check_in(lambda: None):
            inner.append(found(model, quick, search))

    with on_check_in(run_another):
        outer = found(model, slow, search)
    assert len(inner) > 3
    assert_same(outer, found(model, slow, search))
    assert_same(inner[-2], found(model, quick, search))
