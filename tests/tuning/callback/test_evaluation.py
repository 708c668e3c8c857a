"""The Trainer's path from training to a reloaded checkpoint."""

from types import SimpleNamespace

import pytest
import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward.core.config.in_force import enabled_config
from tests.core.generate.test_tuned_model import warned

from .multilingual import (
    DATA,
    SOURCES,
    TOKENIZER,
    expected_of,
    load,
    save_base,
    train_and_predict,
    trainer_for,
    words,
)
from .training import lora

BATCH = TOKENIZER(SOURCES, return_tensors="pt", padding=True)
STALE = "weights have changed"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    save_base(folder / "base")
    with warned("needs beam search"):
        outcome = train_and_predict(folder, folder / "base")
    return SimpleNamespace(base=folder / "base", checkpoint=folder / "checkpoint-2", outcome=outcome)


def test_each_language_is_evaluated_with_its_own_reward_in_training_and_after_it(run):
    assert run.outcome == expected_of(run.checkpoint)
    assert max(map(len, run.outcome["evaluated"])) > 20


def test_enable_finds_the_tuning_of_an_adapter_that_peft_loaded(run):
    with warned(STALE, 0):
        assert words(hlr.enable(load(run.checkpoint)).generate(**BATCH)) == run.outcome["evaluated"]
        assert words(hlr.enable(hlr.load_model(run.checkpoint)[0]).generate(**BATCH)) == run.outcome["evaluated"]


@pytest.mark.parametrize("merged", [False, True])
def test_a_tuning_is_not_applied_after_more_training_without_the_callback(run, tmp_path, merged):
    model = hlr.load_model(run.checkpoint)[0].requires_grad_() if merged else load(run.checkpoint)
    trainer_for(tmp_path, model, max_steps=1, eval_strategy="no", learning_rate=1e-4).train()
    folder = tmp_path / "checkpoint-1"
    model = hlr.load_model(folder)[0] if merged else load(folder)
    expected = words(model.generate(**BATCH, num_beams=4, max_new_tokens=30))
    with warned(STALE):
        assert words(hlr.enable(model).generate(**BATCH, max_new_tokens=30)) == expected
    with warned("tuned on other weights"):
        assert words(hlr.enable(model, run.checkpoint).generate(**BATCH, max_new_tokens=30)) != expected


@pytest.mark.parametrize("adapter", [False, True])
def test_an_enabled_model_is_saved_with_its_config(run, tmp_path, adapter):
    config, model = hlr.LengthConfig(hlr.WordRewardScorer(2), 3), tf.AutoModelForSeq2SeqLM.from_pretrained(run.base)
    model = hlr.enable(lora(model) if adapter else model, config)
    model.save_pretrained(tmp_path / "with")
    loaded = load(tmp_path / "with") if adapter else tf.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "with")
    assert hlr.LengthConfig.from_pretrained(tmp_path / "with") == enabled_config(loaded) == config
    hlr.disable(model).save_pretrained(tmp_path / "without")
    with pytest.raises(OSError, match="has no"):
        hlr.LengthConfig.from_pretrained(tmp_path / "without")


def endless(base):
    model = lora(tf.AutoModelForSeq2SeqLM.from_pretrained(base))
    model.final_logits_bias[0, : TOKENIZER.unk_token_id + 1] = -torch.inf
    return model


@pytest.mark.parametrize(
    ("arguments", "call", "length"),
    [({}, {}, None), ({"generation_max_length": 20}, {}, 19), ({}, {"max_new_tokens": 5}, 5)],
)
def test_with_no_reward_an_evaluation_has_the_cap_of_tuning_unless_the_user_set_one(
    run, tmp_path, arguments, call, length
):
    trainer = trainer_for(tmp_path, endless(run.base), hlr.WordRewardCallback(), generation_num_beams=2, **arguments)
    trainer.evaluate(**call)
    assert list(map(len, trainer.predictions[0])) == [length or 3 * len(ids) + 10 for ids in DATA["input_ids"]]


@pytest.mark.parametrize("in_config", [False, True])
def test_a_greedy_evaluation_that_the_user_asked_for_stays(run, tmp_path, in_config):
    model = load(run.checkpoint)
    settings = tf.GenerationConfig(**model.generation_config.to_diff_dict() | {"num_beams": 1})
    asked = {"generation_config": settings} if in_config else {"generation_num_beams": 1}
    callback = hlr.WordRewardCallback(keep_reward=True, max_new_tokens=12)
    trainer = trainer_for(tmp_path, model, callback, **asked)
    with warned("needs beam search", 0):
        trainer.train()
    assert [task.num_beams for task in enabled_config(model).tasks] == [4, 4]
    assert trainer.predictions == [words(hlr.disable(model).eval().generate(**BATCH, max_new_tokens=12, num_beams=1))]


def test_a_generation_config_in_the_arguments_does_not_cost_the_saved_setting(run, tmp_path):
    model = hlr.load_model(run.checkpoint)[0]
    settings = tf.GenerationConfig.from_pretrained(run.base)
    trainer = trainer_for(tmp_path, model, hlr.WordRewardCallback(), generation_config=settings)
    trainer.evaluate()
    assert trainer.predictions == [run.outcome["evaluated"]]


def test_each_of_several_evaluation_sets_gives_the_tuning_of_its_language(run, tmp_path):
    callback = hlr.WordRewardCallback(max_new_tokens=5)
    trainer = trainer_for(tmp_path, load(run.checkpoint), callback, max_steps=1, eval_strategy="no")
    trainer.eval_dataset = {"de": DATA.select([0, 2]), "fr": DATA.select([1, 3, 5])}
    trainer.train()
    tasks = enabled_config(trainer.model).tasks
    assert {task.target_lang: task.tunings[0].sentences for task in tasks} == {"deu": 2, "fra": 3}
