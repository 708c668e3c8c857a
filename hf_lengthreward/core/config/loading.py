"""Loading a config from a file, a folder or a Hub repo. Only JSON and safetensors are read; no code runs.

A request to the Hub that fails is never taken for a file that is not there.
"""

import json
import os
import re
from collections import Counter
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_lengthreward.errors import InputError, one_line

from ..rewards import Find

if TYPE_CHECKING:
    from .length_config import LengthConfig

CONFIG_NAME = "length_config.json"
GENERATION_CONFIG_KEY = "hf_lengthreward"  # a config beside its model is this one key of generation_config.json
GENERATION_CONFIG_NAME = "generation_config.json"
MODEL_CONFIG_NAME = "config.json"
ADAPTER_CONFIG_NAME = "adapter_config.json"
# A loaded adapter does not know its folder. This is the one field of its config in which PEFT keeps a key of ours.
ADAPTER_FIELD = "auto_mapping"
CARD_NAME = "README.md"
CUSTOM_GENERATE_NAME = "custom_generate/generate.py"
MAX_BYTES = 4_000_000  # one tuning takes under 1 kB, and Whisper's generation config 4 kB


def read_json(path: Path, label: str) -> dict[str, Any]:
    """Read a JSON object in UTF-8, -16 or -32, with or without a byte-order mark. Errors call the file `label`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {label}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{label} is too large for a config: the limit is {MAX_BYTES:,} bytes")
    if not data.strip():
        raise InputError(f"{label} is empty")
    try:
        stored = json.loads(data, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError as error:
        raise InputError(f"{label} is not UTF-8 or UTF-16 text (byte {error.start}): save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{label} is nested too deeply for a config") from None
    except ValueError as error:
        raise InputError(f"{label} is not valid JSON: {error}") from None
    if not isinstance(stored, dict):
        raise InputError(f"{label} must hold a JSON object, not a {type(stored).__name__}")
    return stored


def json_text(stored: dict[str, Any]) -> str:
    return json.dumps(stored, indent=2) + "\n"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # json would keep the last one, and so silently undo an edit of the first.
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} appears {count} times")
    return dict(pairs)


class HubError(OSError):
    """The Hub did not give a file, nor say that there is none. The message is the cause, in one line."""


def hub_file(repo_id: str, name: str, **options: Any) -> Path | None:
    """A local copy of a repo's file, or None if the repo has none. `options` are those of `hf_hub_download`.

    In offline mode, a file that is not in the cache counts as missing. If the Hub fails, it counts as missing only if
    the cache has recorded it as missing.
    """
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        return Path(hf_hub_download(repo_id, name, **options))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.LocalEntryNotFoundError as error:
        if (status := _status(error.__cause__)) == 404:  # a mirror says so without the Hub's own error code
            return None
        in_repo = "/".join(filter(None, [options.get("subfolder"), name]))
        known = try_to_load_from_cache(repo_id, in_repo, options.get("cache_dir"), options.get("revision"))
        if known is not None or is_offline(options.get("local_files_only")):
            return None
        other = f"the Hub answered {status}: check the name, and your access" if status else one_line(error)
        problem = f"{hub_failure(error) or other} ({name} is not in the cache)"
    except errors.HFValidationError:
        problem = "there is no such file or folder"
    except errors.GatedRepoError:
        problem = "the repo is gated: ask for access on its page, and log in or pass a token"
    except errors.RepositoryNotFoundError:
        problem = "there is no such file, folder or Hub repo (for a private repo, log in or pass a token)"
    except errors.RevisionNotFoundError:
        problem = f"the repo has no revision {options.get('revision')!r}"
    except Exception as error:  # the HTTP client's errors are no OSErrors, and it differs between versions
        problem = f"{hub_failure(error) or one_line(error)} ({name})"
    raise HubError(problem)


def first_file(place: str, revision: str | None, *names: str) -> Path | None:
    """The first of `names` that a folder or a repo has. The Hub is asked only about files unknown to the cache."""
    from huggingface_hub import try_to_load_from_cache

    if os.path.isdir(place):
        return next((Path(place, name) for name in names if Path(place, name).is_file()), None)
    known = {name: try_to_load_from_cache(place, name, revision=revision) for name in names}
    cached = (Path(path) for path in known.values() if isinstance(path, str))
    fetched = (hub_file(place, name, revision=revision) for name in names if known[name] is None)
    return next(filter(None, chain(cached, fetched)), None)


def in_folder(folder: Path) -> Find:
    return lambda name: folder / name if (folder / name).is_file() else None


def in_place(place: str, **options: Any) -> Find:
    """For a folder or a repo. A file of rewards is named for its content, so any copy in the cache will do."""

    def find(name: str) -> Path | None:
        cached = (
            None if options.get("force_download") else hub_file(place, name, **options | {"local_files_only": True})
        )
        return cached or hub_file(place, name, **options)

    is_repo = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", place) and not os.path.isdir(place)
    return find if is_repo else in_folder(Path(place))


def is_offline(local_files_only: bool | None = False) -> bool:
    from huggingface_hub import constants

    return bool(local_files_only or constants.HF_HUB_OFFLINE)


def hub_failure(error: BaseException | None) -> str | None:
    """What went wrong on the network, if that is behind `error`. The libraries wrap it in general advice."""
    while error is not None:
        kinds = {kind.__name__ for kind in type(error).__mro__}
        if (status := _status(error)) == 429:
            return "the Hub answered 429, too many requests: wait, or log in for a higher limit"
        if status >= 500:
            return f"the Hub answered {status}, a server error: try again later"
        if "TimeoutException" in kinds:
            return "the Hub timed out: try again, or set HF_HUB_OFFLINE=1 to use the cache alone"
        if "ConnectError" in kinds:
            return f"the Hub is out of reach ({one_line(error)}): set HF_HUB_OFFLINE=1 to use the cache alone"
        if "TransportError" in kinds:
            return "the connection to the Hub was dropped: try again"
        error = error.__cause__ or error.__context__
    return None


def _status(error: BaseException | None) -> int:
    return getattr(getattr(error, "response", None), "status_code", 0)


class ConfigNotFoundError(InputError, OSError):
    """No config could be fetched from there. It is an OSError too, which is what Transformers raises."""


def load_config(
    kind: type["LengthConfig"],
    name_or_path: str | PathLike[str],
    *,
    revision: str | None = None,
    subfolder: str | None = "",
    token: str | bool | None = None,
    cache_dir: str | PathLike[str] | None = None,
    local_files_only: bool = False,
    force_download: bool = False,
) -> "LengthConfig":
    """Read a config. The options are those of Transformers' `from_pretrained`, and `HF_HUB_OFFLINE` is honoured."""
    name = os.fspath(name_or_path)
    if not name:
        raise ConfigNotFoundError("the name of the config is empty")
    path = Path(os.path.expanduser(name))
    if os.path.isdir(path):
        folder = path / (subfolder or "")
        return find_config(kind, in_folder(folder), str(folder))
    if os.path.exists(path):
        stored = read_json(path, name)
        return _parse(kind, stored.get(GENERATION_CONFIG_KEY, stored), name, in_folder(path.parent))
    options = {
        "revision": revision,
        "subfolder": subfolder or None,
        "token": token,
        "cache_dir": cache_dir and os.fspath(cache_dir),
        "local_files_only": local_files_only,
        "force_download": force_download,
    }
    return _from_hub(kind, name, options)


def find_config(kind: type["LengthConfig"], find: Find, place: str, *, whole: bool = True) -> "LengthConfig":
    """The config among the files that `find` gives by name. One that is to be replaced need not be `whole`."""
    # The generation config comes first, because it is the one that enable(model) uses.
    if path := find(GENERATION_CONFIG_NAME):
        label = f"{place}/{GENERATION_CONFIG_NAME}"
        if (stored := read_json(path, label).get(GENERATION_CONFIG_KEY)) is not None:
            return _parse(kind, stored, label, find, whole)
    if path := find(CONFIG_NAME):
        return _parse(kind, read_json(path, f"{place}/{CONFIG_NAME}"), f"{place}/{CONFIG_NAME}", find, whole)
    raise ConfigNotFoundError(
        f"{place} has no {CONFIG_NAME}, and no {GENERATION_CONFIG_KEY!r} key in a {GENERATION_CONFIG_NAME}"
    )


def _from_hub(kind: type["LengthConfig"], repo_id: str, options: dict[str, Any]) -> "LengthConfig":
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


def _parse(kind: type["LengthConfig"], stored: Any, label: str, find: Find, whole: bool = True) -> "LengthConfig":
    try:
        config = kind.from_dict(stored, find)
        for rewards in config.all_rewards if whole else ():
            _ = rewards.arrays  # a missing or unsound file is reported now
        return config
    except (InputError, OverflowError) as error:  # JSON's integers can be too large for a float
        raise InputError(f"{label}: {one_line(error)}") from None
