"""Checks of where results will go."""

import os
import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError
from .lines import STANDARD_STREAM, PathName, is_stream


def check_output(path: PathName, inputs: Iterable[PathName | None] = (), *, folder: bool = False) -> None:
    """Refuse a file (or `folder`) that cannot be written or that is one of the inputs. Nothing is left behind."""
    if not os.fspath(path):
        raise InputError("the name of the output is empty")
    if any(source is not None and is_same_file(source, path) for source in inputs):
        raise InputError(f"the output {path} would overwrite an input")
    if is_stream(path) and not folder:
        return
    target = Path(os.path.realpath(path))
    try:
        if folder and (is_stream(path) or target.is_file()):
            raise InputError(f"cannot write to {path}: it must be a folder, and is not")
        if not folder and (target.is_dir() or os.fspath(path).endswith(("/", os.sep))):
            raise InputError(f"cannot write {path}: it is a folder")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"cannot write {path}: it is read-only")
        # Missing folders are made when there is something to write.
        nearest = next(place for place in ([target] if folder else []) + list(target.parents) if place.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def is_same_file(source: PathName, output: PathName) -> bool:
    """Through links and the shell's redirections too. A terminal may well be both."""
    try:
        read = os.stat(0 if source == STANDARD_STREAM else source)
        written = os.stat(1 if output == STANDARD_STREAM else output)
    except OSError:
        return STANDARD_STREAM not in (source, output) and os.path.realpath(source) == os.path.realpath(output)
    return stat.S_ISREG(written.st_mode) and os.path.samestat(read, written)
