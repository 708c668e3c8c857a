"""Writes that leave the old file or the new one, never half of either."""

import os
import shutil
import uuid
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], text: str | bytes) -> None:
    """Replace the file with `text`, in UTF-8. A link is followed, and an existing file keeps its permissions."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.write(text.encode() if isinstance(text, str) else text)
            file.flush()
            os.fsync(file.fileno())
        replace_file(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def replace_file(new: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, new)
    os.replace(new, target)
