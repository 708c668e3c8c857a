"""What a saved `custom_generate/generate.py` imports."""

from collections import deque
from collections.abc import Mapping
from typing import Any

from .core.config.length_config import LengthConfig
from .core.config.loading import in_place

# generate() uses these to fetch the module, and then hands them to it as if they were the model's inputs.
_FETCHING = {"cache_dir", "force_download", "local_files_only", "proxies", "revision", "token"}
_recent: deque[Any] = deque(maxlen=4)  # rewards, so that the next call finds them laid out for its device


def generate_with_config(stored: Mapping[str, Any], model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Generate as `model` would if it were enabled with the stored config. Published repos call this by name."""
    from .core.generate.enable import generate_enabled
    from .core.internals import custom_generate_repo

    repo, fetching = custom_generate_repo(), {name: kwargs[name] for name in kwargs.keys() & _FETCHING - {"proxies"}}
    config = LengthConfig.from_dict(stored, in_place(repo, **fetching) if repo else None)
    _recent.append(config.all_rewards)
    config.check_model(model.config.name_or_path)
    given = {name: value for name, value in kwargs.items() if value is not None and name not in _FETCHING}
    return generate_enabled(model, config, *args, **given)
