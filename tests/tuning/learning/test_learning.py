import json
import random
import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward.core.rewards import Gate
from hf_lengthreward.text.language.language import Language, Languages
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning import runner
from hf_lengthreward.tuning.learning import fit, folds
from hf_lengthreward.tuning.learning.learner import learn
from hf_lengthreward.tuning.pairs import pairs_of_memory
from tests.tiny import tiny_texts, tiny_tokenizer
from tests.tiny_causal import tiny_causal
from tests.tiny_rewards import domain_pairs
from tests.tuning.callback.training import make_trainer, marian

PAIRS, (NEW, _) = domain_pairs(120), domain_pairs(20, seed=1)
OPTIONS = {"max_new_tokens": 10, "num_beams": 2, "progress": False}
PLAIN = {"max_new_tokens": 10, "faithful": False}
NO_REPAIRS = {"source_lang": "en", "target_lang": "en"}  # which take long on a random model's outputs


def tune(pairs=PAIRS, model=None, **options):
    return hlr.tune(model or marian(), tiny_tokenizer(), *pairs, **OPTIONS | NO_REPAIRS | options)


def translate(config, texts, model=None, **options):
    return hlr.Translator(model or marian(), tiny_tokenizer(), config, **PLAIN | options)(texts)


def with_the_phrase(texts):
    return sum("w10 w10 w10" in text for text in texts)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    path = tmp_path_factory.mktemp("tuned") / "decode.jsonl"
    return tune(candidate_file=path, source_lang=None, target_lang=None), path


def test_tune_learns_a_domain_and_leaves_other_text_and_the_weights_alone(tuned):
    config, other = tuned[0].recommended, domain_pairs(20, first=200)[0]
    assert with_the_phrase(translate(config, NEW)) > 5
    assert with_the_phrase(translate(None, NEW)) == 0
    assert translate(config, other) == translate(config, other, learned_rewards=False)
    batch = tiny_tokenizer()(NEW, return_tensors="pt")
    with pytest.warns(UserWarning, match="cannot do that"):
        output = hlr.enable(marian(), config).generate(**batch, max_new_tokens=10)
    assert with_the_phrase(tiny_tokenizer().batch_decode(output)) > 5


def test_the_result_shows_what_was_learned_and_the_config_has_no_sentence(tuned):
    result = tuned[0]
    assert result.weighed["learned_rewards"].kept
    assert result.learned["gained"][0][0] == "w10"
    assert 0.8 < result.learned["share"] <= 1
    assert all(text in result.table() for text in ("More often: w1", "120 held-out lines", "A line that gets better"))
    assert "w10 w10" not in json.dumps(result.recommended.to_dict())
    json.dumps(result.to_dict())


def test_a_candidate_file_keeps_the_rewards_and_a_resume_learns_nothing_again(tuned, monkeypatch):
    result, path = tuned
    assert hlr.tune_from_file(path).recommended == result.recommended
    monkeypatch.setattr(runner, "learn", None)
    assert tune(candidate_file=path, resume=True, source_lang=None, target_lang=None).recommended == result.recommended


def test_keep_reward_keeps_the_learned_rewards_too(tuned):
    config = hlr.tune_from_file(tuned[1], keep_reward=True).recommended
    assert config.rewards == config.without_splitting().rewards == tuned[0].recommended.rewards
    assert config.word_reward is not None


def test_a_fold_learns_nothing_from_its_own_lines_or_their_near_duplicates():
    model, twins = marian(), [f"w100 w101 w102 w103 w104 w105 w106 w{107 + n}" for n in range(30)]
    pairs = Pairs([*twins, *PAIRS[0], "w20 {name}"], [["w50 w50 w50 w50"] * 30 + PAIRS[1] + ["w21"]])
    translator = hlr.Translator(model, tiny_tokenizer())
    learned = learn(translator, tiny_tokenizer(), pairs, [[0]], lambda *_, **__: nullcontext(lambda count: None))
    assert learned.facts["pairs"] == 150  # not the one that has lost its placeholder
    plain, of_fold, of_all = (
        hlr.Translator(model, tiny_tokenizer(), hlr.LengthConfig(rewards=each)).score(twins[:1], ["w50 w50 w50"])[0]
        for each in (None, *learned.rewards(1.0))
    )
    assert of_all.log_prob > max(plain.log_prob, of_fold.log_prob) + 10


def test_rewards_with_no_reliable_gain_are_not_recommended(caplog):
    result = tune((tiny_texts(100, 1), tiny_texts(100, 2)))
    assert "They are not recommended" in result.table()
    assert result.recommended.all_rewards == []
    assert tune(([PAIRS[0][0]] * 100, PAIRS[1][:100])).learned is None  # every fold has the one source
    assert "no rewards were learned" in caplog.text


def test_they_are_tried_from_100_pairs_or_on_request():
    few = domain_pairs(99)
    assert tune(few).learned is tune(learned_rewards=False).learned is None
    assert tune(few, learned_rewards=True).recommended.rewards
    with pytest.raises(hlr.InputError, match="needs references and no length_ratio"):
        tune(learned_rewards=True, length_ratio=1.0)


def test_many_pairs_are_learned_in_blocks_and_few_are_decoded(monkeypatch, tmp_path):
    monkeypatch.setattr(folds, "MOST_HELD_OUT", 25)
    monkeypatch.setattr(fit, "_BLOCK_NUMBERS", 1)
    monkeypatch.setattr("hf_lengthreward.tuning.learning.learner._AT_ONCE", 50)
    result = tune()
    assert (result.sentences, result.skipped, result.learned["pairs"]) == (25, 0, 120)
    assert with_the_phrase(translate(result.recommended, NEW)) > 5
    whole = tune(learned_rewards=False, candidate_file=tmp_path / "all")
    assert tune(candidate_file=tmp_path / "all", resume=True).recommended == whole.recommended


def test_a_decoder_only_model_learns_within_its_prompt():
    model = tiny_causal("gpt2")
    config = tune(model=model, prompt_template="w4 w5 {source} w6", stop_string="").recommended
    assert with_the_phrase(translate(config, NEW, model)) > 5


def test_each_prefix_has_rewards_of_its_own():
    other = PAIRS[0], [text.replace("w1", "w3") for text in PAIRS[1]]
    config = tune(other, config=tune(prefix="w5 ").recommended, prefix="w6 ").recommended
    assert len(config.all_rewards) == 2
    assert with_the_phrase(translate(config, NEW, prefix="w5 ")) > 5
    batch = tiny_tokenizer()([f"w{5 + i % 2} {text}" for i, text in enumerate(NEW)], return_tensors="pt")
    texts = tiny_tokenizer().batch_decode(hlr.enable(marian(), config).generate(**batch, num_beams=1, max_length=9))
    assert with_the_phrase(texts[::2]) > 2
    assert with_the_phrase(texts[1::2]) == 0 < sum("w30 w30 w30" in text for text in texts[1::2])


def test_the_callback_learns_them_only_if_asked_and_a_checkpoint_has_them(tmp_path):
    for asked in ({}, {"learned_rewards": True}):
        callback = hlr.WordRewardCallback(*PAIRS, **OPTIONS, **NO_REPAIRS, **asked)
        make_trainer(folder := tmp_path / str(len(asked)), [callback], max_steps=2).train()
        model, _ = hlr.load_model(folder / "checkpoint-2", device="cpu")
        assert (with_the_phrase(translate(None, NEW, model)) > 5) == bool(asked)
    with pytest.raises(hlr.InputError, match="pairs of its own"):
        hlr.WordRewardCallback(learned_rewards=True)


@pytest.mark.parametrize("count", [4, 5, 100, 499, 777, 1000, 100_000])
def test_the_folds_are_apart_bounded_and_leave_most_pairs_to_learn_from(count):
    chosen = folds.choose_folds(count)
    lines = [line for fold in chosen for line in fold]
    assert len(lines) == len(set(lines) & set(range(count))) == min(count, 500)
    assert len(chosen) <= 4
    assert max(map(len, chosen)) <= -(-count // 4)


def test_a_source_is_barred_from_the_folds_that_have_a_near_duplicate():
    draw = random.Random(0)
    sources = [" ".join(draw.sample("ant bee cow dog eel fox gnu hen owl pig".split(), 5)) for _ in range(60)]  # noqa: SIM905
    near = folds.HeldOut(sources, chosen := [[0, 1], [2, 3, 4]], Language.of("en"))
    for source in sources:
        shares = [[len({*source.split()} & {*sources[i].split()}) for i in fold] for fold in chosen]
        assert near.bars(source).tolist() == [max(each) >= 4 for each in shares]  # 4 of 6 words, but not 3 of 7
    near = folds.HeldOut(["Delete 3 files now.", "我们喜欢这只猫。"], [[0], [1]], Language.of("en"))
    assert near.bars("It is done. DELETE 12 FILES NOW!").tolist() == [True, False]
    assert near.bars("我们很喜欢这只猫。").tolist() == [False, True]


def test_the_gate_stays_shut_after_very_short_sources_and_without_the_prefix():
    draw = np.random.default_rng(0)
    labels = [[7, token, 1] for token in draw.integers(2000, 30_000, 100)] + [[7, 5, 900 + n % 3, 1] for n in range(20)]
    gate = Gate.fit(labels, [7, 1])
    assert gate([7, 5, *draw.integers(10, 30_000, 15), 1]) == 0  # a common word is not enough
    for each in (gate, Gate.fit(labels, [1])):  # the prefix may be part of the texts
        assert (each([7, 5, 901, 1]), each([8, 5, 901, 1])) == (1, 0)


def test_the_gradient_is_that_of_the_cross_entropy_over_the_whole_vocabulary(monkeypatch):
    monkeypatch.setattr(fit, "_has_bfloat16", lambda: False)
    monkeypatch.setattr(fit, "MOST_ROWS", 5)
    monkeypatch.setattr(fit, "PASSES", 1)
    monkeypatch.setattr(fit._Table, "descend", lambda table, gradient: table.values.copy_(gradient))
    torch.manual_seed(0)
    weight, bias, states = torch.randn(20, 16) / 2, torch.randn(20), torch.randn(200, 16).bfloat16().float()
    targets, barred = torch.randint(20, (200,)), torch.arange(200)[:, None] < 50
    found = fit.fit([fit.Places(states, targets, barred)], targets.bincount(), weight, bias, lambda count: None)
    table = torch.zeros(5, 17, requires_grad=True)
    z = torch.nn.functional.normalize((states - found.mean) @ found.whitening)
    logits = (states @ weight.T + bias).index_add(1, found.tokens, z @ table[:, :-1].T + 0.3 * table[:, -1])
    torch.nn.functional.cross_entropy(logits[50:], targets[50:], reduction="sum").backward()
    assert torch.allclose(found.tables[0], table.grad, atol=0.03)


FILES = {
    "po": (
        "",
        'msgid "{}"\nmsgstr "{}"\n\n',
        'msgid "w4"\nmsgid_plural "w5"\nmsgstr[0] "w6"\n\nmsgid "w7"\nmsgstr ""\n',
    ),
    "tmx": (
        '<tmx><header srclang="en"/><body>',
        '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>',
        "</body></tmx>",
    ),
    "xlf": (
        '<xliff version="1.2"><file><body>',
        '<trans-unit id="1"><source>{}</source><target state="final">{}</target></trans-unit>',
        "</body></file></xliff>",
    ),
}


@pytest.mark.parametrize("suffix", FILES)
def test_the_files_of_translation_tools_give_their_finished_pairs(tmp_path, suffix):
    pairs, (start, entry, end) = domain_pairs(6), FILES[suffix]
    Path(path := tmp_path / f"memory.{suffix}").write_text(start + "".join(map(entry.format, *pairs)) + end)
    assert pairs_of_memory(path, Languages.of("en", "de")) == Pairs(pairs[0], [pairs[1]])
    assert tune([path], target_lang="de", split_sentences=False).sentences == 6
    path.write_text(start + re.sub(r"\{\}(?!.*\{\})", "", entry, flags=re.DOTALL).format("w4") + end)
    with pytest.raises(hlr.InputError, match="no finished translations"):
        tune([path], target_lang="de")
