"""What the callback needs of the Trainer: to find it, to check it, to leave its state alone, and to be in its saves
and its evaluations.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from hf_lengthreward.core.config.data import warn_once
from hf_lengthreward.core.config.in_force import ENABLED, enabled_config
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.config.loading import ADAPTER_FIELD, GENERATION_CONFIG_KEY
from hf_lengthreward.core.engine.settings import model_limit, own_max_length
from hf_lengthreward.core.generate.enable import OWN_CAPS, disable, enable, store_in
from hf_lengthreward.core.internals import trainer_frames
from hf_lengthreward.core.options import CAP_MARGIN, CAP_RATIO
from hf_lengthreward.core.wrappers import inner_model
from hf_lengthreward.errors import DecodingError, InputError

GENERATE_KWARGS = "_gen_kwargs"  # where a Seq2SeqTrainer keeps the keywords of `evaluate` and `predict`


def calling_trainer() -> Any:
    """The Trainer whose event is being handled.

    It is found on the call stack, because events do not pass what tuning needs: its `log`, its accelerator, and its
    evaluation set before the evaluation starts.
    """
    for variables in trainer_frames():
        return variables["self"]
    raise InputError("WordRewardCallback works only among the callbacks of a transformers.Trainer")


def resumed_checkpoint() -> str | None:
    """The folder that the running `Trainer.train(resume_from_checkpoint=...)` started from."""
    given = (variables.get("resume_from_checkpoint") for variables in trainer_frames())
    return next((str(folder) for folder in given if folder), None)


def refuse_sharding(trainer: Any) -> None:
    """Each rank decodes its own sentences for its own number of steps, so it must hold the whole model."""
    state = trainer.accelerator.state
    parallelism = getattr(state, "parallelism_config", None)
    kinds = {
        "FSDP": trainer.is_fsdp_enabled or trainer.is_fsdp_xla_enabled,
        "DeepSpeed ZeRO-3": trainer.is_deepspeed_enabled and state.deepspeed_plugin.zero_stage == 3,
        "tensor or context parallelism": getattr(parallelism, "non_data_parallel_size", 1) > 1,
        "sharded weights": any(hasattr(p, "ds_id") or hasattr(p, "device_mesh") for p in trainer.model.parameters()),
    }
    for kind, in_use in kinds.items():
        if in_use:
            raise InputError(
                f"WordRewardCallback cannot decode a model that trains with {kind}: "
                "train without the callback, then run `hf-lengthreward tune` on the saved model"
            )


def refuse_unsavable(trainer: Any) -> None:
    """Transformers checks a generation config strictly only when it saves one, which may be hours from now."""
    if is_adapter(trainer.model):  # an adapter is saved without a generation config
        return
    try:
        trainer.model.generation_config.validate(strict=True)
    except ValueError as error:
        raise InputError(f"the model's generation config cannot be saved in a checkpoint: {error}") from None


@contextmanager
def training_set_aside(model: Any) -> Iterator[None]:
    """Put the model in evaluation mode, then restore each module's mode and every random generator."""
    modes = [(module, module.training) for module in model.modules()]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    devices = {p.device for p in model.parameters() if p.device.type not in ("cpu", "meta")}
    with torch.random.fork_rng(list(devices), device_type=next((device.type for device in devices), "cuda")):
        try:
            model.eval()
            yield
        finally:
            for module, training in modes:
                module.training = training
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def is_adapter(model: Any) -> bool:
    """Whether it is a PeftModel."""
    return hasattr(model, "get_base_model")


def carry(model: Any, config: LengthConfig | None) -> None:
    """Enable the model, and put `config` in its generation config, so that every save has it. None removes it."""
    if config is None:
        disable(model)  # which frees the weights that were prepared for decoding
    enable(model)
    # args.generation_config gives a PeftModel a generation config of its own, beside that of the model inside.
    for owner in (model, inner_model(model)):
        store_in(owner.generation_config, config)
    for adapter in getattr(model, "peft_config", {}).values():
        (getattr(adapter, ADAPTER_FIELD, None) or {}).pop(GENERATION_CONFIG_KEY, None)


@contextmanager
def _not_enabled(model: Any) -> Iterator[None]:
    ours = vars(model).pop("generate")
    try:
        yield
    finally:
        model.generate = ours


@dataclass
class EvaluationStep:
    """Stands in for a `Seq2SeqTrainer`'s `prediction_step`, and gives it the length cap and the beam of tuning.

    No event comes before an evaluation, and the arguments cannot express a cap that follows the source's length.
    """

    trainer: Any
    step: Any  # the Trainer's own
    max_new_tokens: int | None  # the callback's
    num_beams: int | None = None  # in training: so the scores do not jump when a reward comes or goes
    asked: dict[str, Any] | None = None  # in `args.generation_config`

    @classmethod
    def of(cls, trainer: Any, max_new_tokens: int | None) -> "EvaluationStep":
        """The Trainer's stand-in. The first call puts it there."""
        if not isinstance(trainer.prediction_step, cls):
            trainer.prediction_step = cls(trainer, trainer.prediction_step, max_new_tokens)
        return trainer.prediction_step

    def __call__(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        trainer = self.trainer
        if not getattr(trainer.args, "predict_with_generate", False) or "input_ids" not in inputs:
            return self.step(model, inputs, *args, **kwargs)
        before = vars(trainer).get(GENERATE_KWARGS, {})
        if self.asked is None:  # read it now: each step writes Transformers' defaults, such as one beam, into it
            self.asked = vars(trainer.model.generation_config).copy() if trainer.args.generation_config else {}
        given = {name: value for name, value in (self.asked | before).items() if value is not None}
        added = {} if "generation_config" in given else self._cap(given, inputs["input_ids"]) | self._beam(given)
        setattr(trainer, GENERATE_KWARGS, before | added)
        try:
            return self.step(model, inputs, *args, **kwargs)
        except DecodingError as error:  # Transformers decodes weights that have diverged, and so lets the run go on
            warn_once(f"an evaluation falls back to Transformers' own search: {str(error).partition(' for ')[0]}")
            setattr(trainer, GENERATE_KWARGS, before | {name: added[name] for name in added.keys() - {OWN_CAPS}})
            with _not_enabled(inner_model(trainer.model)):
                return self.step(model, inputs, *args, **kwargs)
        finally:
            setattr(trainer, GENERATE_KWARGS, before)

    def _cap(self, given: dict[str, Any], ids: Any) -> dict[str, Any]:
        model, width = self.trainer.model, ids.shape[1]
        if given.keys() & {"max_length", "max_new_tokens"}:
            return {}
        if self.max_new_tokens:
            return {"max_new_tokens": self.max_new_tokens}
        if model.generation_config.max_new_tokens or own_max_length(model):
            return {}
        room = model_limit(model) - (1 if model.config.is_encoder_decoder else width)
        of_batch = {"max_new_tokens": min(CAP_RATIO * width + CAP_MARGIN, room)}
        return of_batch | ({OWN_CAPS: True} if ENABLED in vars(inner_model(model)) else {})

    def _beam(self, given: dict[str, Any]) -> dict[str, Any]:
        model = self.trainer.model
        if "num_beams" in given:
            return {"num_beams": given["num_beams"]}
        if given.get("do_sample", model.generation_config.do_sample) or ENABLED not in vars(inner_model(model)):
            return {}
        beams = self.num_beams or (enabled_config(model) or LengthConfig()).num_beams
        if beams and beams > 1 and (model.generation_config.num_beams or 1) == 1:
            warn_once(
                f"a word reward needs beam search, so the evaluation uses {beams} beams. "
                "To keep it greedy, set generation_num_beams=1"
            )
        return {"num_beams": beams} if self.num_beams else {}
