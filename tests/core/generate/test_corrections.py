import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.core.decoders.native import NativeDecoder
from hf_lengthreward.core.options import Search
from tests.core.generate.helpers import (
    OPUS_MT,
    find_candidates,
    sentence,
    teacher_forced,
    tokens,
    transformers_generate,
)
from tests.scorers import SCORERS
from tests.tiny import EOS, tiny_batch, tiny_model

BATCH = tiny_batch()
DETAILS = {"num_beams": 4, "return_dict_in_generate": True}


@pytest.fixture(scope="module")
def model():
    return hlr.enable(tiny_model("t5"))


def test_with_no_pruning_generate_equals_brute_force_and_is_certified(model):
    inputs, words = sentence(BATCH, 0), (45, 190, 260)
    options = {"max_new_tokens": 4, "prefix_allowed_tokens_fn": lambda *_: [EOS, *words]}
    outputs = [(*prefix, EOS) for length in range(4) for prefix in itertools.product(words, repeat=length)]
    log_probs, n = {out: teacher_forced(model, inputs, out) for out in outputs}, inputs["input_ids"].shape[1]
    winners = set()
    for scorer, formula in SCORERS.items():
        score, best = max((formula(log_probs[out], len(out), n), out) for out in outputs)
        assert tokens(model.generate(**inputs, **options, num_beams=200, beam_scorer=scorer)) == [best]
        proven = model.generate(**inputs, **options, num_beams=2, beam_scorer=scorer, certify=True)
        assert (tokens(proven.sequences), proven.certified.tolist()) == ([best], [True])
        assert [proven.lower_bounds.item(), proven.upper_bounds.item()] == pytest.approx([score] * 2, abs=2e-4)
        assert proven.proved_up_to.tolist() == [4]
        winners.add(best)
    assert len(winners) > 1


@pytest.mark.parametrize("family", ["marian", "flan_t5", "blenderbot-small"])
def test_outputs_are_distinct_sorted_and_scored_as_by_teacher_forcing(family):
    model = hlr.enable(tiny_model(family))
    output = model.generate(**BATCH, **DETAILS, word_reward=0.7, num_return_sequences=3, max_new_tokens=10)
    rows = tokens(output.sequences)
    expected = [teacher_forced(model, sentence(BATCH, i // 3), row) for i, row in enumerate(rows)]
    assert output.sequences_log_probs.tolist() == pytest.approx(expected, abs=1e-4)
    rewarded = [log_prob + 0.7 * len(row) for log_prob, row in zip(expected, rows, strict=True)]
    assert output.sequences_scores.tolist() == pytest.approx(rewarded, abs=1e-4)
    assert output.sequences_cut.tolist() == [row[-1] != EOS for row in rows]
    for start in range(0, len(rows), 3):
        keys = [(rows[i][-1] == EOS, rewarded[i]) for i in range(start, start + 3)]
        assert keys == sorted(keys, reverse=True)
        assert len(set(rows[start : start + 3])) == 3


@pytest.mark.parametrize("search", [{}, {"search_ratio": 1.5}, {"beam_style": "exhaustive", "patience": 2}])
def test_replay_equals_generate(model, search):
    found, answers = (
        find_candidates(model, BATCH, Search(num_beams=3, replayable=True, max_new_tokens=14, **search)),
        set(),
    )
    for scorer in SCORERS:
        generated = tokens(model.generate(**BATCH, num_beams=3, beam_scorer=scorer, max_new_tokens=14, **search))
        assert [candidate.tokens for candidate in found.best(scorer)] == generated
        answers.add(tuple(generated))
    assert len(answers) >= 3
    plain = transformers_generate(model, **BATCH, num_beams=3, max_new_tokens=14)
    assert [candidates.plain.tokens for candidates in found] == tokens(plain)


@pytest.mark.parametrize("style", ["standard", "exhaustive", "competing"])
@pytest.mark.parametrize("family", ["t5", "blenderbot-small"])
def test_a_batch_equals_its_sentences_one_by_one_under_their_own_constraints(family, style):
    model, options = hlr.enable(tiny_model(family)), {"num_beams": 3, "word_reward": 1.0, "beam_style": style}
    allowed = [[EOS, *range(4 + i, 300, 2)] for i in range(6)]
    together = model.generate(**BATCH, **options, prefix_allowed_tokens_fn=lambda i, _: allowed[i])
    ends = [
        output[: 3 * int(n) + 10] for output, n in zip(tokens(together), BATCH["attention_mask"].sum(1), strict=True)
    ]
    for i, output in enumerate(ends):
        alone = model.generate(**sentence(BATCH, i), **options, prefix_allowed_tokens_fn=lambda *_, i=i: allowed[i])
        assert tokens(alone) == [output]
    assert len(set(map(len, ends))) > 1


def test_normalisation_equals_transformers_with_early_stopping_where_nothing_is_cut(model):
    options = BATCH | {"num_beams": 4, "max_new_tokens": 12}
    theirs = tokens(transformers_generate(model, **options, early_stopping=True))
    ours = tokens(model.generate(**options, length_normalization="average"))
    ended = [i for i, output in enumerate(theirs) if output[-1] == EOS]
    assert len(ended) >= 2
    assert [ours[i] for i in ended] == [theirs[i] for i in ended]


@pytest.mark.parametrize("route", [{}, {"custom_generate": hlr.beam_search}])
@pytest.mark.parametrize("stored_length", [None, 20, 30])
def test_each_sentence_has_its_own_cap_and_never_transformers_20_tokens(route, stored_length):
    model = tiny_model() if route else hlr.enable(tiny_model())
    model.generation_config.update(max_length=stored_length, forced_eos_token_id=EOS, suppress_tokens=None)

    class NeverEnd(tf.LogitsProcessor):
        def __call__(self, input_ids, scores):
            return scores.index_fill(1, torch.tensor([EOS]), -1e4).where(scores != 0, scores)

    output = model.generate(**BATCH, **DETAILS, **route, word_reward=0.5, logits_processor=[NeverEnd()])
    caps = (3 * BATCH["attention_mask"].sum(1) + 10).clamp_max(29 if stored_length == 30 else 99)
    assert [len(row) for row in tokens(output.sequences)] == caps.tolist()
    assert output.sequences_cut.all()


def test_a_trie_with_fewer_paths_than_beams_is_only_asked_about_its_own_prefixes(model):
    trie = {(): [7, 8], (7,): [EOS], (8,): [9], (8, 9): [EOS]}
    allowed = {"prefix_allowed_tokens_fn": lambda _, ids: trie[tuple(ids[1:].tolist())], "renormalize_logits": True}
    output = model.generate(**sentence(BATCH, 0), **DETAILS, **allowed, word_reward=50, num_return_sequences=3)
    assert tokens(output.sequences[:2]) == [(8, 9, EOS), (7, EOS)]
    assert (tokens(output.sequences[2:]), output.sequences_scores[2]) == ([(8, 9, EOS)], -torch.inf)


def test_transition_scores_add_up_to_the_log_probability(model):
    output = model.generate(**BATCH, **DETAILS, word_reward=1.0, output_scores=True, max_new_tokens=9)
    steps = model.compute_transition_scores(output.sequences, output.scores, output.beam_indices)
    torch.testing.assert_close(steps.sum(1), output.sequences_log_probs)


def test_a_users_scorer_works_by_subclassing(model):
    @dataclass(frozen=True)
    class Near(hlr.BeamScorer):
        target: int

        def score(self, log_prob, length, source_length):
            return log_prob - 1000 * np.abs(length - self.target)

    output = model.generate(**BATCH, num_beams=2, beam_scorer=Near(5), beam_style="exhaustive", search_ratio=2)
    assert {len(row) for row in tokens(output)} == {5}


def test_a_config_gives_the_defaults_and_the_call_wins(model):
    config, options = hlr.LengthConfig(hlr.WordRewardScorer(3), num_beams=3), BATCH | {"max_new_tokens": 9}
    passed, stored = hlr.enable(tiny_model("t5"), config), hlr.enable(tiny_model("t5"))
    stored.generation_config.hf_lengthreward = config.to_dict()
    long, short = (model.generate(**options, num_beams=3, word_reward=reward) for reward in (3, -1))
    assert tokens(long) != tokens(short)
    for configured in (passed, stored):
        assert torch.equal(configured.generate(**options), long)
        assert torch.equal(configured.generate(**options, word_reward=-1), short)


def test_eight_threads_get_their_serial_results_on_the_first_call(model):
    fresh, start, rewards = hlr.enable(tiny_model("t5")), threading.Barrier(8), np.linspace(-1, 3, 8)

    def decode(model, reward):
        return model.generate(**BATCH, **DETAILS, word_reward=reward, max_new_tokens=8).sequences_scores.tolist()

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda reward: (start.wait(), decode(fresh, reward))[1], rewards))
    assert results == [decode(model, reward) for reward in rewards]


def test_running_out_of_memory_splits_the_batch_and_keeps_the_beam(model, monkeypatch):
    options, step, room = BATCH | {"num_beams": 4, "word_reward": 1.0, "max_new_tokens": 8}, NativeDecoder.step, [8]
    expected = model.generate(**options)

    def cramped(self, tokens, parents):
        return step(self, tokens, parents) if len(tokens) <= room[0] else torch.empty(2**60, dtype=torch.uint8)

    monkeypatch.setattr(NativeDecoder, "step", cramped)
    assert torch.equal(model.generate(**options), expected)
    room[0] = 3
    with pytest.raises(MemoryError, match="does not fit in memory on its own with 4 beams"):
        model.generate(**options)


def test_a_nan_names_its_sentence_and_no_other():
    model = hlr.enable(tiny_model())
    model.model.encoder.embed_tokens.weight.data[BATCH["input_ids"][3, 0]] = torch.nan
    with pytest.raises(hlr.DecodingError, match="NaN") as caught:
        model.generate(**BATCH, num_beams=2, word_reward=0.5)
    assert caught.value.sentences == (3,)


def test_the_logits_processor_gives_the_word_reward_under_opus_mts_settings():
    model = tiny_model()
    model.generation_config.update(**OPUS_MT)
    rewarded = {g: tokens(model.generate(**BATCH, num_beams=4, **hlr.word_reward_kwargs(g))) for g in (0, 3)}
    assert rewarded[0] != rewarded[3]
    ours = model.generate(**BATCH, **DETAILS, custom_generate=hlr.beam_search, word_reward=3, renormalize_logits=False)
    ended = [i for i, output in enumerate(rewarded[3]) if len(output) < 23]
    assert [tokens(ours.sequences)[i] for i in ended] == [rewarded[3][i] for i in ended] != []


@pytest.mark.parametrize("enabled", [False, True])
@pytest.mark.parametrize("wrong", [{"length_penalty": 1.0}, {"renormalize_logits": True}, {"num_beams": 1}])
def test_the_logits_processor_refuses_settings_that_would_undo_it(wrong, enabled):
    model = hlr.enable(tiny_model()) if enabled else tiny_model()
    with pytest.raises(hlr.InputError, match=next(iter(wrong))):
        model.generate(**BATCH, **{"num_beams": 4, "max_new_tokens": 3} | hlr.word_reward_kwargs(1) | wrong)


@dataclass(frozen=True)
class Unproven(hlr.BeamScorer):
    def score(self, log_prob, length, source_length):
        return log_prob


@pytest.mark.parametrize("route", [{}, {"custom_generate": hlr.beam_search}])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"word_reward": float("nan")}, "word_reward"),
        ({"num_beams": 1}, "num_beams"),
        ({"do_sample": True}, "do_sample"),
        ({"output_attentions": True}, "output_attentions"),
        ({"early_stopping": "never"}, "early_stopping"),
        ({"length_penalty": 2.0}, "word_reward and length_penalty=2"),
        ({"length_normalization": "gnmt"}, "contradict"),
        ({"length_normalization": "mean"}, "length_normalization"),
        ({"beam_scorer": hlr.LogProbScorer()}, "word_reward and beam_scorer"),
        ({"beam_style": "wide"}, "beam_style"),
        ({"beam_style": "competing", "search_ratio": 1.0}, "search_ratio"),
        ({"patience": 0.5, "num_return_sequences": 3}, "num_return_sequences"),
        ({"logits_processor": [hlr.WordRewardLogitsProcessor(1)]}, "WordRewardLogitsProcessor"),
        ({"max_beams": 16}, "certify"),
        ({"certify": True, "int8": True}, "int8"),
        ({"certify": True, "copy_guard": True}, "copy_guard"),
        ({"certify": True, "sequence_bias": [[[7], 1.0]]}, "SequenceBiasLogitsProcessor"),
        ({"certify": True, "max_time": 5.0}, "stopping criteria"),
        ({"certify": True, "word_reward": None, "beam_scorer": Unproven()}, "Unproven"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_before_decoding(model, options, message, route, monkeypatch):
    monkeypatch.delattr(NativeDecoder, "encode")
    generate = (lambda **kwargs: transformers_generate(model, **kwargs)) if route else model.generate
    with pytest.raises(hlr.InputError, match=message):
        generate(**BATCH, **route, **{"num_beams": 4, "word_reward": 0.5, "max_new_tokens": 4} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"num_beams": 0}, "num_beams"), ({}, "num_beams=2"), ({"num_beams": 2, "synced_gpus": True}, "synced_gpus")],
)
def test_an_enabled_model_refuses_what_the_bare_route_never_sees(model, options, message):
    with pytest.raises(hlr.InputError, match=message):
        model.generate(**BATCH, word_reward=0.5, **options)


@pytest.mark.parametrize(("change", "message"), [("train", "training mode"), ("bfloat16", "below float32")])
def test_a_model_whose_scores_vary_gets_no_certificate(change, message):
    with pytest.raises(hlr.InputError, match=message):
        getattr(hlr.enable(tiny_model()), change)().generate(**BATCH, num_beams=2, word_reward=0.5, certify=True)


def test_a_cut_output_gets_no_certificate(model):
    options = {"min_new_tokens": 2, "max_new_tokens": 2, "prefix_allowed_tokens_fn": lambda *_: [7, 8]}
    assert not model.generate(**BATCH, **options, num_beams=4, word_reward=0.5, certify=True).certified.any()


def test_certified_search_widens_past_a_beam_of_dead_ends(model):
    inputs, first = sentence(BATCH, 0), [7, 8, 9]
    last = min(first, key=lambda token: teacher_forced(model, inputs, (token,)))
    trie = {(): first, (last,): [EOS]}
    options = {"num_beams": 2, "prefix_allowed_tokens_fn": lambda _, ids: trie.get(tuple(ids[1:].tolist()), [])}
    with pytest.raises(hlr.DecodingError, match="every token is banned at step 2"):
        model.generate(**inputs, **options, word_reward=0.5)
    assert tokens(model.generate(**inputs, **options, word_reward=0.5, certify=True).sequences) == [(last, EOS)]


def test_removing_invalid_values_lifts_no_ban(model):
    options = BATCH | {"num_beams": 2, "min_new_tokens": 4, "max_new_tokens": 4, "word_reward": 0.5}
    options |= {"beam_style": "exhaustive"}
    assert torch.equal(model.generate(**options, remove_invalid_values=True), model.generate(**options))


def test_running_out_of_time_cuts_the_outputs(model):
    output = model.generate(**BATCH, **DETAILS, word_reward=0.5, min_new_tokens=2, max_time=1e-9)
    assert (output.sequences.shape, output.sequences_cut.all()) == ((6, 2), True)


@pytest.mark.parametrize("route", [{}, {"custom_generate": hlr.beam_search}])
def test_our_options_count_inside_a_generation_config_too(model, route):
    fresh, options = tiny_model("t5") if route else model, {"num_beams": 4, "max_new_tokens": 9}
    output = fresh.generate(**BATCH, **route, generation_config=tf.GenerationConfig(**options, word_reward=-5.0))
    assert torch.equal(output, model.generate(**BATCH, **options, word_reward=-5.0))
    assert tokens(output) != tokens(model.generate(**BATCH, **options))


def test_a_model_that_cannot_generate_is_refused():
    with pytest.raises(hlr.InputError, match="encoder-decoder"):
        hlr.enable(tf.GPT2Model(tf.GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=8)))


def test_a_certified_batch_equals_its_sentences_though_they_leave_in_different_rounds(model):
    options = {"num_beams": 2, "word_reward": 0.0, "max_new_tokens": 6, "min_new_tokens": 3, "max_beams": 128}
    search = Search(scorer=hlr.LogProbScorer(), num_beams=2, certify=True, max_beams=128, max_new_tokens=6)
    found = find_candidates(model, BATCH, search, min_new_tokens=3)
    assert len({one.certificate.num_beams for one in found}) > 1
    alone = [model.generate(**sentence(BATCH, i), **options, certify=True).lower_bounds.item() for i in range(6)]
    assert [one.certificate.lower_bound for one in found] == pytest.approx(alone, abs=1e-4)


def test_a_config_that_names_no_beam_gets_four_as_everywhere_else(model):
    configured = hlr.enable(tiny_model("t5"), hlr.LengthConfig(hlr.WordRewardScorer(1.0)))
    expected = model.generate(**BATCH, max_new_tokens=8, num_beams=4, word_reward=1.0)
    assert torch.equal(configured.generate(**BATCH, max_new_tokens=8), expected)
