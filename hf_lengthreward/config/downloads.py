"""Files from the Hub. A request that fails is never taken for a file that is not there."""

import os
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import one_line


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
