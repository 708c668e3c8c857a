"""What a saved `custom_generate/generate.py` imports."""

from collections.abc import Mapping
from typing import Any

from .core.config.length_config import LengthConfig

# generate() uses these to fetch the module, and then hands them to it as if they were the model's inputs.
_FETCHING = {"cache_dir", "force_download", "local_files_only", "proxies", "revision", "token"}


def generate_with_config(stored: Mapping[str, Any], model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Generate as `model` would if it were enabled with the stored config. Published repos call this by name."""
    from .core.generate.enable import generate_enabled

    config = LengthConfig.from_dict(stored)
    config.check_model(model.config.name_or_path)
    given = {name: value for name, value in kwargs.items() if value is not None and name not in _FETCHING}
    return generate_enabled(model, config, *args, **given)
