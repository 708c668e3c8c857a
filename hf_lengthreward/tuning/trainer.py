"""What the callback needs of the Trainer: to find it, to check it, to leave its state alone, and to be in its saves."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hf_lengthreward.core.atomic import write_atomically
from hf_lengthreward.core.config.in_force import enabled_config
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.config.loading import CONFIG_NAME, GENERATION_CONFIG_KEY, json_text
from hf_lengthreward.core.generate.enable import disable, enable
from hf_lengthreward.core.internals import FROM_MODEL_CONFIG, trainer_frames
from hf_lengthreward.errors import InputError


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
    """Enable the model, and put `config` in its generation config, so that every save has it. None undoes both."""
    if config is None:
        disable(model)
    else:
        enable(model)
    # args.generation_config gives a PeftModel a generation config of its own, beside that of the model inside.
    for owner in (model, model.get_base_model()) if is_adapter(model) else (model,):
        setattr(owner.generation_config, FROM_MODEL_CONFIG, False)  # or the key is dropped on loading
        vars(owner.generation_config).pop(GENERATION_CONFIG_KEY, None)
        if config is not None:
            setattr(owner.generation_config, GENERATION_CONFIG_KEY, config.to_dict())
    if is_adapter(model):
        # trainer.save_model() calls no callback, so wrap the save. A closure would not survive deepcopy or pickling.
        model.save_pretrained = partial(_save_adapter, model)


def write_beside_adapter(model: Any, folder: str | Path) -> None:
    """An adapter is saved without a generation config, so its config gets a file of its own."""
    if (config := enabled_config(model)) is None:
        Path(folder, CONFIG_NAME).unlink(missing_ok=True)  # an old file would describe earlier weights
    else:
        write_atomically(Path(folder, CONFIG_NAME), json_text(config.to_dict()))


def _save_adapter(model: Any, save_directory: str | Path, *args: Any, **kwargs: Any) -> None:
    type(model).save_pretrained(model, save_directory, *args, **kwargs)
    if kwargs.get("is_main_process", True):
        write_beside_adapter(model, save_directory)
