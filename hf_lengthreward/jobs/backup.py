"""Before a document is replaced, the old one is kept if it has work that the new one lacks."""

import shutil
from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from ..atomic import write_atomically
from ..errors import InputError
from ..files.destination import is_same_file
from ..formats import Format, read_output
from ..formats.file_text import FileText


def back_up(target: Path, document: Format, text: str, inputs: Sequence[str]) -> Path | None:
    """As NAME.bak. If that has work of its own, or is an input, it stays, and NAME.bak.2 is next."""
    if not target.is_file() or not (content := target.read_bytes()).strip() or content == text.encode():
        return None
    old, new = _work_in(target, document), set[Hashable]()
    with suppress(InputError):
        new = set(document.as_output(FileText.of(text, target.name)).work())
    if old <= new:
        return None
    for number in count(1):
        backup = target.with_name(f"{target.name}.bak" + f".{number}" * (number > 1))
        if backup.is_symlink() or backup.is_dir() or any(is_same_file(path, backup) for path in inputs):
            continue
        if not backup.exists() or _work_in(backup, document) <= old | new:
            break
    write_atomically(backup, content)
    shutil.copymode(target, backup)
    return backup


def _work_in(path: Path, document: Format) -> set[Hashable]:
    """Any of a file that cannot be read as a document may be someone's work."""
    try:
        return set(read_output(str(path), document).work())
    except InputError:
        return {path.read_bytes()}
