"""`Log`: the file in which a long run keeps its work so far, so that it can be resumed."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import portalocker

from hf_lengthreward.errors import InputError, whole_number


class Log:
    """A file that grows a chunk at a time. While it is open, no other run can open it.

    Only its first `size` bytes count. What a crash left after them stays until the next `append` cuts it off.
    """

    def __init__(self, path: Path, size: int = 0) -> None:
        self.path, self.size = path, size
        with naming(path):
            self._file = open(path, "a+b", buffering=0)  # noqa: SIM115
        try:
            portalocker.lock(self._file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.AlreadyLocked:
            self.close()
            raise InputError(f"another run is writing {path}") from None
        except portalocker.LockException:
            pass  # some network file systems have no locks

    def blocks(self, start: int = 0) -> Iterator[bytes]:
        """The bytes that count, from `start` on. There are fewer if the file has been cut short."""
        self._file.seek(start)
        while start < self.size and (block := self._file.read(min(self.size - start, 1 << 20))):
            start += len(block)
            yield block

    def append(self, data: bytes) -> None:
        """The data is on the disk when this returns."""
        with naming(self.path):
            if os.fstat(self._file.fileno()).st_size < self.size:
                raise InputError(f"{self.path} was cut short or removed during the run")
            self._file.truncate(self.size)
            write_all(self._file, data)
            os.fsync(self._file.fileno())
        self.size += len(data)

    @property
    def is_closed(self) -> bool:
        return self._file.closed

    def close(self) -> None:
        self._file.close()


def check_version(stored: Mapping[str, Any], newest: int) -> None:
    """Refuse what a later release has stored."""
    if (version := whole_number("format_version", stored["format_version"], 1)) > newest:
        raise InputError(
            f"it is from a newer version of hf_lengthreward (format version {version} is newer than {newest})"
        )


def write_all(file: IO[bytes], data: bytes) -> None:
    """An unbuffered file, as standard output may be, can take part of the data and raise nothing."""
    while data:
        data = data[file.write(data) or 0 :]


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Add the file's name to the error of a failed write, which has none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
