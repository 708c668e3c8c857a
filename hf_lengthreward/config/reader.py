"""Loading a config from a file, a folder or a Hub repo. Only JSON is read; no code runs."""

import os
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import InputError, one_line
from .data import Config
from .downloads import HubError, hub_file, is_offline
from .layout import CONFIG_NAME, GENERATION_CONFIG_KEY, GENERATION_CONFIG_NAME, read_json


class ConfigNotFoundError(InputError, OSError):
    """No config could be fetched from there. It is an OSError too, which is what Transformers raises."""


def load_config(
    kind: type[Config],
    name_or_path: str | PathLike[str],
    *,
    revision: str | None = None,
    subfolder: str | None = "",
    token: str | bool | None = None,
    cache_dir: str | PathLike[str] | None = None,
    local_files_only: bool = False,
    force_download: bool = False,
) -> Config:
    """Read a config. The options are those of Transformers' `from_pretrained`, and `HF_HUB_OFFLINE` is honoured."""
    name = os.fspath(name_or_path)
    if not name:
        raise ConfigNotFoundError("the name of the config is empty")
    path = Path(os.path.expanduser(name))
    if os.path.isdir(path):
        folder = path / (subfolder or "")
        return find_config(kind, lambda file: folder / file if (folder / file).is_file() else None, str(folder))
    if os.path.exists(path):
        stored = read_json(path, name)
        return _parse(kind, stored.get(GENERATION_CONFIG_KEY, stored), name)
    options = {
        "revision": revision,
        "subfolder": subfolder or None,
        "token": token,
        "cache_dir": cache_dir and os.fspath(cache_dir),
        "local_files_only": local_files_only,
        "force_download": force_download,
    }
    return _from_hub(kind, name, options)


def find_config(kind: type[Config], find: Callable[[str], Path | None], place: str) -> Config:
    """The config among the files that `find` gives by name."""
    # The generation config comes first, because it is the one that enable(model) uses.
    if path := find(GENERATION_CONFIG_NAME):
        label = f"{place}/{GENERATION_CONFIG_NAME}"
        if (stored := read_json(path, label).get(GENERATION_CONFIG_KEY)) is not None:
            return _parse(kind, stored, label)
    if path := find(CONFIG_NAME):
        return _parse(kind, read_json(path, f"{place}/{CONFIG_NAME}"), f"{place}/{CONFIG_NAME}")
    raise ConfigNotFoundError(
        f"{place} has no {CONFIG_NAME}, and no {GENERATION_CONFIG_KEY!r} key in a {GENERATION_CONFIG_NAME}"
    )


def _from_hub(kind: type[Config], repo_id: str, options: dict[str, Any]) -> Config:
    try:
        place = "/".join(filter(None, [repo_id, options["subfolder"]]))
        return find_config(kind, lambda file: hub_file(repo_id, file, **options), place)
    except HubError as error:
        problem = str(error)
    except ConfigNotFoundError:
        if not is_offline(options["local_files_only"]):
            raise
        problem = "there is no such file or folder, it is not in the cache, and the Hub is switched off (offline mode)"
    raise ConfigNotFoundError(f"cannot load the config {repo_id}: {problem}")


def _parse(kind: type[Config], stored: Any, label: str) -> Config:
    try:
        return kind.from_dict(stored)
    except (InputError, OverflowError) as error:  # JSON's integers can be too large for a float
        raise InputError(f"{label}: {one_line(error)}") from None
