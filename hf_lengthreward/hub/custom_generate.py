"""Transformers' own route: `generate(custom_generate="user/repo", trust_remote_code=True)`."""

from collections.abc import Mapping
from pprint import pformat
from typing import Any

from ..config import LengthConfig

FIRST_LINE = "# Written by hf-lengthreward, and written again whenever the config is saved."

# Transformers does not tell the function which repo it came from, so the file carries the config itself.
_MODULE = """{first_line}
from hf_lengthreward.hub import generate_with_config

CONFIG = {config}


def generate(*args, model, **kwargs):
    return generate_with_config(CONFIG, model, *args, **kwargs)
"""

# generate() uses these to fetch the module, and then hands them to it as if they were the model's inputs.
_HUB_OPTIONS = {"cache_dir", "force_download", "local_files_only", "proxies", "revision", "token"}


def module_source(config: LengthConfig) -> str:
    """The text of `custom_generate/generate.py`."""
    return _MODULE.format(first_line=FIRST_LINE, config=pformat(config.to_dict(), width=110, sort_dicts=False))


def generate_with_config(stored: Mapping[str, Any], model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Generate as `model` would if it were enabled with the stored config. Published repos call this by name."""
    from ..generation import generate_enabled

    config = LengthConfig.from_dict(stored)
    config.check_model(model.config.name_or_path)
    given = {name: value for name, value in kwargs.items() if value is not None and name not in _HUB_OPTIONS}
    return generate_enabled(model, config, *args, **given)
