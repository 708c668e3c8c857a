import copy
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers as tf

import hf_lengthreward as hlr
from hf_lengthreward import InputError, LengthConfig, WordRewardCallback, load_model
from hf_lengthreward.core.config.in_force import enabled_config
from tests.tiny import tiny_model, tiny_tokenizer

from .training import CAP, KEEP, REFERENCES, SOURCES, logged, lora, make_trainer, marian, tokenised

# The higher this rises the worse, so the first checkpoint is the best.
FIRST_IS_BEST = {"load_best_model_at_end": True, "metric_for_best_model": "rising", "greater_is_better": False}
SAMPLING = tf.GenerationConfig(do_sample=True, pad_token_id=0, eos_token_id=1, decoder_start_token_id=0)


def rising():
    count = iter(range(100))
    return {"compute_metrics": lambda _: {"rising": next(count)}}


def trained(folder, *callbacks, resume=None, **options):
    trainer = make_trainer(folder, list(callbacks), **options)
    trainer.train(resume_from_checkpoint=resume)
    return trainer


def tuned_afresh(folder, start=None):
    model, tokenizer = load_model(folder, device="cpu")
    return hlr.tune(model, tokenizer, SOURCES, REFERENCES, initial_reward=start, progress=False, **KEEP)


def saved_reward(folder):
    """The one that was tuned, which is recorded whether or not it is applied."""
    return LengthConfig.from_pretrained(folder).tunings[0].tuned_scorer.reward


def outcome_of(config):
    """Two checkpoints may happen to share a reward; their scores tell them apart."""
    return config.word_reward, config.tunings[0].scores


def saved_outcome(folder):
    return outcome_of(LengthConfig.from_pretrained(folder))


class Listener(tf.TrainerCallback):
    def __init__(self):
        self.logs, self.at_start, self.in_evaluation = [], None, {}

    def on_log(self, args, state, control, logs, **kwargs):
        self.logs.append((state.global_step, dict(logs)))

    def on_prediction_step(self, args, state, control, model, **kwargs):
        self.in_evaluation[state.global_step] = enabled_config(model)

    def on_step_begin(self, args, state, control, model, **kwargs):
        self.at_start = self.at_start or [enabled_config(model)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, listener, predictions = tmp_path_factory.mktemp("run"), Listener(), []

    def keep(prediction):
        predictions.append(tiny_tokenizer().batch_decode(prediction.predictions.clip(0), skip_special_tokens=True))
        return {}

    model = marian()
    model.generation_config._from_model_config = True
    options = {"predict_with_generate": True, "generation_max_length": 17, "trainer_options": {"compute_metrics": keep}}
    trainer = trained(folder, listener, WordRewardCallback(**KEEP), model=model, **options)
    trainer.save_model(folder / "final")
    assert saved_outcome(folder / "checkpoint-2") != saved_outcome(folder / "checkpoint-4")
    return SimpleNamespace(folder=folder, trainer=trainer, listener=listener, predictions=predictions)


def test_each_checkpoint_holds_what_tuning_its_weights_gives_from_the_last_value(run):
    start = None
    for step in (2, 4):
        expected = tuned_afresh(run.folder / f"checkpoint-{step}", start)
        assert saved_outcome(run.folder / f"checkpoint-{step}") == outcome_of(expected.config)
        assert expected.word_reward == logged(run.trainer)[step]
        assert logged(run.trainer, "length_ratio")[step] == expected.length_ratio
        start = expected.word_reward
    assert outcome_of(enabled_config(load_model(run.folder / "final")[0])) == outcome_of(expected.config)


def test_other_callbacks_hear_the_reward_and_still_every_loss(run):
    assert {step: logs["word_reward"] for step, logs in run.listener.logs if "word_reward" in logs} == logged(
        run.trainer
    )
    assert [step for step, logs in run.listener.logs if "loss" in logs] == [1, 2, 3, 4]


def test_an_evaluation_generates_with_the_reward_of_its_own_step(run):
    for step, predicted in zip((2, 4), run.predictions, strict=True):
        model, tokenizer = load_model(run.folder / f"checkpoint-{step}", device="cpu")
        assert run.listener.in_evaluation[step] == enabled_config(model)
        assert predicted == hlr.Translator(model, tokenizer, faithful=False, **CAP)(SOURCES)
        assert predicted != hlr.Translator(model, tokenizer, LengthConfig(), faithful=False, **CAP)(SOURCES)


@pytest.mark.parametrize("restore_states", [False, True])
def test_resuming_restores_the_reward_and_ends_as_the_unbroken_run(run, tmp_path, restore_states):
    listener, checkpoint = Listener(), run.folder / "checkpoint-2"
    options = {"resume": str(checkpoint), "restore_callback_states_from_checkpoint": restore_states}
    trainer = trained(tmp_path, WordRewardCallback(**KEEP), listener, **options)
    assert listener.at_start == [LengthConfig.from_pretrained(checkpoint)]
    assert logged(trainer) == logged(run.trainer)


def test_a_checkpoint_from_without_the_callback_resumes_and_its_inherited_reward_is_dropped(tmp_path):
    model, listener = marian(), Listener()
    model.generation_config.hf_lengthreward = LengthConfig().with_options(word_reward=9).to_dict()
    trained(tmp_path, model=model, max_steps=2)
    trainer = trained(tmp_path, WordRewardCallback(**KEEP), listener, resume=True)
    assert listener.at_start == [None]
    assert logged(trainer) == {4: saved_reward(tmp_path / "checkpoint-4")}


@pytest.mark.parametrize("only_at_end", [False, True])
def test_the_best_model_gets_the_reward_of_its_own_weights(tmp_path, only_at_end):
    callback = WordRewardCallback(only_at_end=only_at_end, **KEEP)
    trained(tmp_path, callback, trainer_options=rising(), **FIRST_IS_BEST).save_model(tmp_path / "final")
    best, last = (outcome_of(tuned_afresh(tmp_path / f"checkpoint-{step}").config) for step in (2, 4))
    assert saved_outcome(tmp_path / "final") == best != last


def test_only_at_end_tunes_once_and_earlier_checkpoints_hold_no_reward(tmp_path):
    model = hlr.enable(marian(), LengthConfig().with_options(word_reward=0.2))
    trainer = trained(tmp_path, WordRewardCallback(only_at_end=True, **KEEP), model=model)
    assert logged(trainer) == {4: saved_reward(tmp_path / "checkpoint-4")}
    with pytest.raises(OSError, match="has no"):
        saved_reward(tmp_path / "checkpoint-2")


def test_a_plain_trainer_with_no_evaluation_tunes_on_raw_text_at_each_epoch(tmp_path):
    callback = WordRewardCallback(SOURCES, REFERENCES, num_beams=3, **KEEP)
    options = {"eval_strategy": "no", "save_strategy": "epoch", "per_device_train_batch_size": 6}
    trainer = trained(tmp_path, callback, kind=tf.Trainer, trainer_options={"eval_dataset": None}, **options)
    assert logged(trainer) == {step: saved_reward(tmp_path / f"checkpoint-{step}") for step in (2, 4)}
    assert enabled_config(trainer.model).num_beams == 3


def test_eval_on_start_and_a_save_asked_for_by_a_later_callback_are_tuned_for(tmp_path):
    class SaveFirstStep(tf.TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            control.should_save |= state.global_step == 1

    trainer = trained(tmp_path, WordRewardCallback(**KEEP), SaveFirstStep(), max_steps=2, eval_on_start=True)
    assert list(logged(trainer)) == [0, 1, 2]
    assert (
        LengthConfig.from_pretrained(tmp_path / "checkpoint-1").tunings[0].scores["tuned"]
        == (tuned_afresh(tmp_path / "checkpoint-1", logged(trainer)[0]).scores["tuned"])
    )


@pytest.mark.parametrize(
    ("make_model", "arguments"),
    [
        (lambda: tiny_model("t5"), {}),
        (lambda: tiny_model("m2m_100"), {"gradient_checkpointing": True}),  # its layer drop draws numbers in any mode
        (marian, {"bf16": True}),
        (lambda: lora(marian()), {"gradient_checkpointing": True, "bf16": True}),
    ],
    ids=["t5", "checkpointing", "bf16", "lora"],
)
def test_training_is_the_same_bit_for_bit(tmp_path, make_model, arguments):
    def outcome(*callbacks):
        options = {"eval_strategy": "no", "save_steps": 1, "max_steps": 2, "save_only_model": True}
        trainer = trained(tmp_path, *callbacks, model=make_model(), **options, **arguments)
        draws = random.random(), np.random.rand(), torch.rand(1).item()
        return trainer, draws, [module.training for module in trainer.model.modules()]

    (without, *expected), (with_callback, *actual) = outcome(), outcome(WordRewardCallback(**KEEP))
    assert list(logged(with_callback)) == [1, 2]
    assert actual == expected
    torch.testing.assert_close(with_callback.model.state_dict(), without.model.state_dict(), rtol=0, atol=0)


def test_an_adapter_is_always_saved_with_its_reward(tmp_path):
    marian().save_pretrained(tmp_path / "base")
    model = lora(tf.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "base"))
    own = tf.GenerationConfig(**model.generation_config.to_diff_dict())
    options = {"generation_config": own, "trainer_options": rising(), **FIRST_IS_BEST}
    trainer = trained(tmp_path, WordRewardCallback(**KEEP), model=model, **options)
    trainer.save_model(tmp_path / "final")
    copy.deepcopy(model).save_pretrained(tmp_path / "copy")
    trainer.callback_handler.on_push_begin(trainer.args, trainer.state, trainer.control)
    assert saved_reward(tmp_path / "checkpoint-4") == logged(trainer)[4]
    best = LengthConfig.from_pretrained(tmp_path / "checkpoint-2")
    assert best != LengthConfig.from_pretrained(tmp_path / "checkpoint-4")
    assert outcome_of(best) == outcome_of(tuned_afresh(tmp_path / "checkpoint-2").recommended)
    assert [LengthConfig.from_pretrained(tmp_path / name) for name in ("final", "copy", ".")] == [best] * 3
    assert enabled_config(load_model(tmp_path / "final")[0]) == best


def test_weights_that_have_become_nan_cost_the_reward_but_not_the_run(tmp_path, caplog):
    class Diverge(tf.TrainerCallback):
        def on_step_begin(self, args, state, control, model, **kwargs):
            if state.global_step == 3:
                model.final_logits_bias.fill_(torch.nan)

    trainer = trained(
        tmp_path, WordRewardCallback(**KEEP), Diverge(), predict_with_generate=True, trainer_options=rising()
    )
    assert list(logged(trainer)) == [2]
    assert "step 4 has no word reward" in caplog.text
    with pytest.raises(OSError, match="has no"):
        saved_reward(tmp_path / "checkpoint-4")


def test_a_model_saved_after_ctrl_c_holds_no_reward_of_an_earlier_step(tmp_path):
    class Interrupt(tf.TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            if state.global_step == 3:
                raise KeyboardInterrupt

    trainer = make_trainer(tmp_path, [WordRewardCallback(**KEEP), Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        trainer.train()
    assert list(logged(trainer)) == [2]
    assert enabled_config(trainer.model) is None


def test_the_first_of_several_evaluation_sets_is_used(tmp_path):
    sets = {"small": tokenised(SOURCES[:3], REFERENCES[:3]), "all": tokenised(SOURCES, REFERENCES)}
    trainer = trained(tmp_path, WordRewardCallback(**KEEP), max_steps=1, trainer_options={"eval_dataset": sets})
    assert enabled_config(trainer.model).tunings[0].sentences == 3


@pytest.mark.parametrize(
    ("cause", "callback", "options"),
    [
        ("no option beams", {"beams": 4}, {}),
        ("method must be one of", {"method": "best"}, {}),
        ("beam_style must be one of", {"beam_style": "wide"}, {}),
        ("search_ratio must be at least 0", {"search_ratio": -1}, {}),
        ("batch_size must be at least 1", {"batch_size": 0}, {}),
        ("no references", {"sources": SOURCES}, {}),
        ("7 sources.* 2 ", {"sources": SOURCES, "references": REFERENCES[:2]}, {}),
        ("nothing to tune on", {"sources": [("w4", " ")]}, {}),
        ("need a dataset", {"sources": SOURCES, "references": REFERENCES, "source_column": "en"}, {}),
        ("do_sample", {}, {"predict_with_generate": True, "generation_config": SAMPLING}),
        ("nothing to tune on", {}, {"eval_strategy": "no", "trainer_options": {"eval_dataset": None}}),
        ("needs a tokenizer", {}, {"trainer_options": {"processing_class": None, "data_collator": None}}),
    ],
)
def test_mistakes_are_refused_before_the_first_step(tmp_path, cause, callback, options):
    listener = Listener()
    with pytest.raises(InputError, match=cause):
        trained(tmp_path, listener, WordRewardCallback(**callback), **options)
    assert listener.at_start is None


@pytest.mark.parametrize("kind", ["FSDP", "ZeRO-3", "sharded weights"])
def test_a_sharded_model_is_refused_when_the_trainer_is_made(tmp_path, monkeypatch, kind):
    class Sharded(tf.Trainer):
        """Real sharding needs accelerators, so this sets just the marks that it leaves."""

        def create_accelerator_and_postprocess(self):
            super().create_accelerator_and_postprocess()
            self.is_fsdp_enabled, self.is_deepspeed_enabled = kind == "FSDP", kind == "ZeRO-3"
            plugin = SimpleNamespace(zero_stage=3) if kind == "ZeRO-3" else None
            monkeypatch.setattr(type(self.accelerator.state), "deepspeed_plugin", plugin)

    model = marian()
    if kind == "sharded weights":
        model.lm_head.weight.ds_id = 0
    with pytest.raises(InputError, match=kind):
        make_trainer(tmp_path, [WordRewardCallback()], model, Sharded)


def test_another_method_is_tuned_at_every_checkpoint(tmp_path):
    trained(tmp_path, WordRewardCallback(method="chrf", **KEEP), max_steps=2, save_steps=1)
    methods = [LengthConfig.from_pretrained(tmp_path / f"checkpoint-{step}").tunings[0].method for step in (1, 2)]
    assert methods == ["chrf", "chrf"]


def test_a_length_ratio_is_to_the_sources_as_in_tune(tmp_path):
    trainer = make_trainer(tmp_path, [hlr.WordRewardCallback(length_ratio=1.2, only_at_end=True, **KEEP)], max_steps=1)
    trainer.train()
    expected = hlr.tune(trainer.model, tiny_tokenizer(), SOURCES, length_ratio=1.2, progress=False, **CAP)
    assert logged(trainer, "length_ratio") == {1: pytest.approx(expected.length_ratio)}


@pytest.mark.parametrize("keep_reward", [False, True])
def test_a_reward_that_loses_is_logged_but_applied_only_on_request(tmp_path, caplog, keep_reward):
    model = marian()
    plain = hlr.Translator(model, tiny_tokenizer(), **CAP)(SOURCES)
    references = [f"{text} w4 w4 w4" for text in plain]  # longer, but the model's own output comes closest
    callback = WordRewardCallback(SOURCES, references, keep_reward=keep_reward, **CAP)
    trainer = trained(tmp_path, callback, model=model, max_steps=1, learning_rate=0.0)
    assert logged(trainer, "word_reward_gain")[1] < 0
    assert logged(trainer, "word_reward_applied") == {1: keep_reward}
    assert ("step 1: the tuned correction is not applied" in caplog.text) != keep_reward
    saved = LengthConfig.from_pretrained(tmp_path / "checkpoint-1")
    assert (saved.corrects, saved.word_reward) == (keep_reward, logged(trainer)[1] if keep_reward else None)


def test_a_generation_config_that_cannot_be_saved_is_refused_before_the_first_step(tmp_path):
    model, listener = marian(), Listener()
    model.generation_config.temperature = 0.7
    with pytest.raises(InputError, match=r"(?s)cannot be saved.*temperature"):
        trained(tmp_path, listener, WordRewardCallback(), model=model)
    assert listener.at_start is None
