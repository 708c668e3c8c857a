"""A config stored on the model, so that whoever saves the model saves the config too."""

from functools import partial
from pathlib import Path
from typing import Any

from ...atomic import write_atomically
from ...config import CONFIG_NAME, GENERATION_CONFIG_KEY, LengthConfig, enabled_config
from ...config.layout import json_text
from ..switch import disable, enable


def is_adapter(model: Any) -> bool:
    return hasattr(model, "get_base_model")


def carry(model: Any, config: LengthConfig | None) -> None:
    """Put `config` in the model's generation config and enable the model. None undoes both."""
    if config is None:
        disable(model)
    else:
        enable(model)
    # args.generation_config gives a PeftModel a generation config of its own, beside that of the model inside.
    for owner in (model, model.get_base_model()) if is_adapter(model) else (model,):
        owner.generation_config._from_model_config = False  # or the key is dropped on loading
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
