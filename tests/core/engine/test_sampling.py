"""Sampling as an option of `Search`."""

from collections import Counter

import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward.core import engine
from hf_lengthreward.core.options import Search
from tests.core.generate.helpers import sentence, teacher_forced
from tests.tiny import PAD, tiny_batch, tiny_model, tiny_texts, tiny_tokenizer

TEXTS = tiny_texts(6)


@pytest.fixture(scope="module")
def model():
    return tiny_model("t5")


def translator(model, **options):
    return hlr.Translator(model, tiny_tokenizer(), max_new_tokens=8, faithful=False, do_sample=True, **options)


def samples(model, inputs, **options):
    search = Search(do_sample=True, seed=0, **options)
    requests = engine.requests_for(model, [tuple(inputs["input_ids"][0].tolist())], search)
    return engine.decode(model, requests, search)[0].candidates


@torch.no_grad()
def test_first_tokens_follow_the_warped_distribution(model):
    inputs, count = sentence(tiny_batch(), 0), 2000
    logits, tokens = model(**inputs, decoder_input_ids=torch.tensor([[PAD]])).logits[0, 0].topk(6)
    expected = (logits / 2).softmax(0) * count
    drawn = Counter(c.tokens[0] for c in samples(model, inputs, n_best=count, max_new_tokens=1, temperature=2, top_k=6))
    assert drawn.keys() == set(tokens.tolist())
    chi_squared = ((torch.tensor([drawn[token] for token in tokens.tolist()]) - expected) ** 2 / expected).sum()
    assert chi_squared < 20.5  # the 99.9th percentile for 5 degrees of freedom


def test_a_sample_has_the_models_own_log_probability(model):
    inputs = sentence(tiny_batch(), 0)
    found = samples(model, inputs, n_best=4, max_new_tokens=6, temperature=3, top_p=0.9)
    assert [c.log_prob for c in found] == pytest.approx(
        [teacher_forced(model, inputs, c.tokens) for c in found], abs=1e-4
    )


def test_a_seed_repeats_whatever_else_is_in_the_call_or_its_batch(model):
    first = translator(model, seed=1)(TEXTS)
    assert translator(model, seed=1, batch_size=1)(TEXTS[:2:-1]) == first[:2:-1]
    assert translator(model, seed=2)(TEXTS) != first


@pytest.mark.parametrize("through", ["Translator", "pipeline"])
def test_without_a_seed_torchs_generator_decides(model, through):
    run = translator(model)
    if through == "pipeline":
        run = hlr.pipeline("translation", model, tokenizer=tiny_tokenizer(), do_sample=True, max_new_tokens=8)
    torch.manual_seed(0)
    first, second = run(TEXTS), run(TEXTS)
    torch.manual_seed(0)
    assert run(TEXTS) == first != second


def test_a_pipeline_takes_a_seed(model):
    run = hlr.pipeline("translation", model, tokenizer=tiny_tokenizer(), do_sample=True, max_new_tokens=8)
    assert run(TEXTS, seed=1) == run(TEXTS, seed=1) != run(TEXTS, seed=2)


def test_equal_texts_and_n_best_get_samples_of_their_own(model):
    sampler = translator(model, seed=0, temperature=3)
    assert len(set(sampler(TEXTS[:1] * 6))) == len(sampler.translate(TEXTS[:1], n_best=6)[0].n_best) == 6


def test_the_models_generation_config_gives_the_defaults():
    model = tiny_model("t5")
    model.generation_config.top_k = 1
    greedy = hlr.Translator(model, tiny_tokenizer(), max_new_tokens=8, faithful=False, num_beams=1)(TEXTS)
    assert translator(model)(TEXTS) == greedy != translator(model, top_k=0, seed=0)(TEXTS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": 0.7}, "does nothing without do_sample"),
        ({"seed": 0}, "does nothing without do_sample"),
        ({"do_sample": True, "top_p": 1.5}, "at most 1"),
        ({"do_sample": True, "temperature": 0}, "above 0"),
        ({"do_sample": True, "certify": True}, "cannot be used with do_sample"),
    ],
)
def test_sampling_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(hlr.InputError, match=message):
        Search(**options)
