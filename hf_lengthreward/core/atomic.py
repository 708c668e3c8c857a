"""Writes that leave the old file or the new one, never half of either, and that lose nobody's work.

There is one rule: a file that we did not write, or that has changed since we wrote it, is copied before it is replaced.

To know our own files with no list of them, we put a checksum of the content into the last digits of the file's
modification time. An edit, a checkout or a file system with coarse times loses that mark, which only costs a copy.
Any other file has it by a chance of one in ten million, however its time was set or rounded.
"""

import filecmp
import logging
import os
import shutil
import uuid
import zlib
from contextlib import suppress
from itertools import count
from pathlib import Path

logger = logging.getLogger(__name__)

BACKUPS = ".hf-lengthreward-backups"  # hidden, so that builds and locale loaders pass over it

_MARKS = 10**7
_TICK = 100 if os.name == "nt" else 1  # in nanoseconds: the finest time that a file can have
_PERIOD = _MARKS * _TICK


def write_atomically(
    path: str | os.PathLike[str], text: str | bytes, *, backup: bool = True, is_edit: bool = False
) -> Path | None:
    """Replace the file with `text`, in UTF-8, and return any copy. A link is followed, and permissions are kept.

    Args:
        backup: False for our bookkeeping, such as a checkpoint.
        is_edit: `text` was made from the old file. So if that was not all ours, the new one is not either.
    """
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.write(text.encode() if isinstance(text, str) else text)
            file.flush()
            os.fsync(file.fileno())
        return replace_file(temporary, target, backup=backup, is_edit=is_edit)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def replace_file(new: Path, target: Path, *, backup: bool = True, is_edit: bool = False) -> Path | None:
    if target.exists():
        shutil.copymode(target, new)
    is_same = backup and target.is_file() and _same_bytes(new, target)
    copy = back_up(target) if backup and not is_same else None
    if backup and not (is_edit and copy):
        mark_as_ours(new)
    os.replace(new, target)
    return copy


def back_up(path: Path) -> Path | None:
    """Copy a file that may hold someone's work into the folder of backups beside it."""
    if not path.is_file() or not (status := path.stat()).st_size or status.st_mtime_ns % _PERIOD == _mark(path):
        return None
    (folder := path.with_name(BACKUPS)).mkdir(exist_ok=True)
    with suppress(FileExistsError), open(folder / ".gitignore", "x") as ignored:
        ignored.write("*\n")  # or two branches would each commit a copy of one name, and conflict
    for number in count(1):
        copy = folder / (f"{path.name}.bak" + f".{number}" * (number > 1))
        if not os.path.lexists(copy):
            shutil.copy(path, copy)
            with suppress(PermissionError), open(copy, "ab") as file:
                os.fsync(file.fileno())
            break
        if copy.is_file() and not copy.samefile(path) and _same_bytes(copy, path):
            break
    logger.warning("the old %s is kept as %s", path.name, copy)
    return copy


def mark_as_ours(path: Path) -> None:
    """Its time moves back by less than 10 ms, which is too little to mislead make; on Windows, by up to a second."""
    with suppress(OSError):
        status = path.stat()
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns - (status.st_mtime_ns - _mark(path)) % _PERIOD))


def _mark(path: Path) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum % _MARKS * _TICK


def _same_bytes(one: Path, other: Path) -> bool:
    filecmp.clear_cache()  # it trusts sizes and times
    return filecmp.cmp(one, other, shallow=False)
