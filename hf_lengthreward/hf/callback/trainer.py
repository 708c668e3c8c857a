"""Access to the running Trainer, checks of its setup, and a guard that keeps tuning from changing the training."""

import inspect
import random
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np
import torch
from transformers import Trainer

from ...errors import InputError
from .carried_config import is_adapter


def calling_trainer() -> Any:
    """The Trainer whose event is being handled.

    It is found on the call stack, because events do not pass what tuning needs: its `log`, its accelerator, and its
    evaluation set before the evaluation starts.
    """
    for variables in _trainer_frames():
        return variables["self"]
    raise InputError("WordRewardCallback works only among the callbacks of a transformers.Trainer")


def resumed_checkpoint() -> str | None:
    """The folder that the running `Trainer.train(resume_from_checkpoint=...)` started from."""
    given = (variables.get("resume_from_checkpoint") for variables in _trainer_frames())
    return next((str(folder) for folder in given if folder), None)


def _trainer_frames() -> Iterator[dict[str, Any]]:
    frame: FrameType | None = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_varnames[:1] == ("self",) and isinstance(frame.f_locals.get("self"), Trainer):
            yield frame.f_locals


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
