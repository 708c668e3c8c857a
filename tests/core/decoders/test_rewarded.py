"""Every way to decode must score as a model would whose output layer had the rewards' formula built in."""

import copy
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import hf_lengthreward as hlr
from tests.tiny import EOS, tiny_batch, tiny_model, tiny_texts, tiny_tokenizer
from tests.tiny_causal import tiny_causal, tiny_prompts
from tests.tiny_rewards import random_rewards

pytestmark = pytest.mark.filterwarnings("ignore:.*generic decoder", "ignore:.*is for beam search")
TEXTS, CAP = tiny_texts(12), {"max_new_tokens": 10}


def with_formula(model, rewards, strengths):
    """A copy for Transformers to run. A batch has a block of rows for each of the `strengths`."""
    arrays = {name: torch.tensor(value) for name, value in rewards.arrays.items()}

    def add(layer, inputs, logits):
        z = F.normalize((inputs[0] - arrays["mean"]) @ arrays["whitening"], dim=-1)
        each = torch.tensor(strengths).repeat_interleave(len(z) // len(strengths))[:, None, None]
        return logits.index_add(2, arrays["tokens"], each * F.pad(z, (0, 1), value=0.3) @ arrays["table"].float().T)

    model = copy.deepcopy(model)
    model.lm_head.register_forward_hook(add)
    return model


def strengths_of(rewards, batch):
    return [rewards.gate(ids[mask.bool()].tolist()) for ids, mask in zip(*batch.values(), strict=True)]


@pytest.mark.parametrize("num_beams", [1, 3])
@pytest.mark.parametrize("family", ["marian", "t5", "blenderbot-small", "llama", "gpt2"])
def test_generate_gives_what_transformers_gives_with_the_formula(family, num_beams):
    is_causal = family in ("llama", "gpt2")
    model, batch = (tiny_causal(family), tiny_prompts(8)) if is_causal else (tiny_model(family), tiny_batch(8))
    rewards = random_rewards(model, fade=(-2.0, -1.6) if is_causal else (-2.5, -1.2))
    strengths, call = strengths_of(rewards, batch), {**batch, **CAP, "num_beams": num_beams}
    assert len(set(strengths)) > 2
    expected, plain = with_formula(model, rewards, strengths).generate(**call), model.generate(**call)
    hlr.enable(model, hlr.LengthConfig(rewards=rewards))
    assert model.generate(**call).tolist() == expected.tolist() != plain.tolist()
    assert model.generate(**call, learned_rewards=False).tolist() == plain.tolist()


@pytest.fixture(scope="module")
def setup():
    model = tiny_model("marian")
    return model, random_rewards(model)


def translator_of(model, rewards, scorer=None, **options):
    config = hlr.LengthConfig(scorer, rewards=rewards)
    return hlr.Translator(model, tiny_tokenizer(), config, faithful=False, **CAP | options)


def test_a_tuned_config_keeps_its_rewards_with_one_beam_and_in_sampling(setup):
    (model, rewards), batch = setup, tiny_batch(6)
    theirs = with_formula(model, rewards, strengths_of(rewards, batch))
    ours = hlr.enable(copy.deepcopy(model), hlr.LengthConfig(hlr.WordRewardScorer(1.0), rewards=rewards))
    for options in ({"num_beams": 1}, {"do_sample": True}):
        outputs = [(torch.manual_seed(0), each.generate(**batch, **CAP, **options))[1] for each in (ours, theirs)]
        assert outputs[0].tolist() == outputs[1].tolist()


@pytest.mark.parametrize("scorer", [hlr.WordRewardScorer(1.5), hlr.GNMTScorer(0.7), hlr.LogProbScorer()])
def test_a_replay_equals_generate(setup, scorer):
    model, rewards = setup
    replayed = translator_of(model, rewards).candidates(TEXTS).best(scorer)
    enabled = hlr.enable(copy.deepcopy(model), hlr.LengthConfig(scorer, rewards=rewards))
    for candidate, output in zip(replayed, enabled.generate(**tiny_batch(12), **CAP).tolist(), strict=True):
        assert list(candidate.tokens) == output[1 : 1 + len(candidate.tokens)]


def test_a_certificate_holds_for_the_scores_with_rewards():
    model, words = tiny_model("t5"), [20, 21, 22, 25]
    rewards, batch = random_rewards(model, fade=(-9, -8)), tiny_batch(1)
    outputs = [(*tokens, EOS) for length in range(4) for tokens in product(words, repeat=length)]
    labels = torch.tensor([tokens + (-100,) * (4 - len(tokens)) for tokens in outputs])
    with torch.no_grad():
        logits = with_formula(model, rewards, [1.0])(batch["input_ids"].expand(len(labels), -1), labels=labels).logits
    scores = -F.cross_entropy(logits.transpose(1, 2), labels, reduction="none").sum(1) + 7.0 * (labels >= 0).sum(1)

    def allowed(place, ids):
        return [EOS, *words * (len(ids) < 4)]

    hlr.enable(model, hlr.LengthConfig(hlr.WordRewardScorer(7.0), rewards=rewards))
    found = model.generate(**batch, num_beams=2, certify=True, max_new_tokens=5, prefix_allowed_tokens_fn=allowed)
    assert found.certified.all()
    assert tuple(found.sequences[0, 1:].tolist()) == outputs[scores.argmax()]
    assert found.sequences_scores.item() == pytest.approx(scores.max().item(), abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"fast": True}])
def test_an_output_does_not_depend_on_its_batch_and_an_unlike_source_is_left_alone(setup, options):
    model, rewards = setup
    translator = translator_of(model, rewards, **options)
    together = translator.translate(TEXTS)
    assert together == [translator.translate([text])[0] for text in TEXTS]
    plain = translator_of(model, None, **options).translate(TEXTS)
    closed = np.array(strengths_of(rewards, tiny_batch(12))) == 0
    assert [each.reward_strength for each in together] == strengths_of(rewards, tiny_batch(12))
    assert {each.reward_strength for each in plain} == {None}
    assert 0 < closed.sum() < len(TEXTS)
    assert [a.log_prob == pytest.approx(b.log_prob, abs=1e-5) for a, b in zip(together, plain)] == list(closed)  # noqa: B905


@pytest.mark.parametrize("options", [{}, {"num_beams": 1}])
def test_a_pipeline_has_the_rewards(setup, options):
    model, rewards = setup
    config = hlr.LengthConfig(hlr.WordRewardScorer(1.0), 4, rewards=rewards)
    pipeline = hlr.pipeline("text2text-generation", model, tokenizer=tiny_tokenizer(), length_config=config)
    found, without = (pipeline(TEXTS, **CAP, **options, learned_rewards=on) for on in (None, False))
    scorer = None if options else config.scorer
    assert [each["generated_text"] for each in found] == translator_of(model, rewards, scorer, **options)(TEXTS)
    assert found != without


def test_score_includes_the_rewards(setup):
    (model, rewards), batch, targets = setup, tiny_batch(12), tiny_texts(12, 1, 5, 5)
    labels = tiny_tokenizer()(targets, return_tensors="pt").input_ids
    logits = with_formula(model, rewards, strengths_of(rewards, batch))(**batch, labels=labels).logits
    expected = -F.cross_entropy(logits.transpose(1, 2), labels, reduction="none").sum(1)
    scores = translator_of(model, rewards).score(TEXTS, targets)
    assert [each.log_prob for each in scores] == pytest.approx(expected.tolist(), abs=1e-3)


@pytest.mark.parametrize("family", ["marian", "blenderbot-small"])
def test_threads_share_one_model_with_rewards_of_their_own(family):
    model = tiny_model(family)
    own = [None, *(random_rewards(model, seed, fade=(-9, -8)) for seed in (0, 1))]
    translators = [translator_of(model, rewards) for rewards in own]
    expected = [translator(TEXTS[:4]) for translator in translators]
    assert len(set(map(tuple, expected))) == 3
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(lambda translator: translator(TEXTS[:4]), translators * 3)) == expected * 3


def test_a_call_that_cannot_have_the_rewards_says_so(setup, monkeypatch):
    monkeypatch.setattr("hf_lengthreward.core.config.data._warned", set())
    model, batch = hlr.enable(copy.deepcopy(setup[0]), hlr.LengthConfig(rewards=setup[1])), tiny_batch(2) | CAP
    asked = {"output_attentions": True, "return_dict_in_generate": True}
    with pytest.raises(hlr.InputError, match=r"learned rewards need our search.*output_attentions"):
        model.generate(**batch, **asked)
    with pytest.warns(UserWarning, match="runs in Transformers"):
        model.generate(**batch, **asked, learned_rewards=False)
    with pytest.warns(UserWarning, match="need the source as input_ids"):
        model.generate(encoder_outputs=model.get_encoder()(batch["input_ids"][:1]), **CAP)
    assert "learned rewards" in hlr.explain(model).setting
