"""Where results go: a stream, or a file that gets its name only when it is whole; and the checks of their paths."""

import io
import json
import logging
import os
import stat
import sys
import tempfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from xopen import xopen

from hf_lengthreward.core.atomic import back_up, replace_file, write_atomically
from hf_lengthreward.core.options import changed_since, flag
from hf_lengthreward.errors import InputError, whole_number
from hf_lengthreward.text.readers.lines import COMPRESSIONS, STANDARD_STREAM, PathName, is_stream
from hf_lengthreward.text.readers.log import Log, check_version, naming, write_all

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
_PINNED = "the keywords that it began with"  # in an identity: those whose defaults have changed since
_START_AGAIN = "use --restart to start again"
_MODEL_FILES = ("*config.json", "tokenizer*", "vocab.*", "*.safetensors", "*.bin", "*.model", "*.spm")


def model_files(folder: PathName) -> list[str]:
    """Those in the folder of a model or a config, which no output may replace."""
    return [str(path) for pattern in _MODEL_FILES for path in Path(folder).glob(pattern)]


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
    """Whether both are one file, also through a link or a redirection. A terminal may be both, and does not count."""
    try:
        read = os.stat(0 if source == STANDARD_STREAM else source)
        written = os.stat(1 if output == STANDARD_STREAM else output)
    except OSError:
        return STANDARD_STREAM not in (source, output) and os.path.realpath(source) == os.path.realpath(output)
    return stat.S_ISREG(written.st_mode) and os.path.samestat(read, written)


@dataclass(frozen=True)
class Checkpoint:
    """How much of a partial output is sound, and the run that it belongs to."""

    identity: dict[str, Any] = field(default_factory=dict)  # all that decides the output
    lines: int = 0
    size: int = 0  # bytes
    checksum: int = 0  # their CRC-32
    summary: Any = None  # the caller's own tally of those lines

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            stored = dict(json.loads(path.read_bytes()))
            check_version(stored, FORMAT_VERSION)
            counts = [whole_number(name, stored[name], 0) for name in ("lines", "size", "checksum")]
            identity = dict(stored["identity"])
            if stored["format_version"] == 1:  # both were off by default, and a faithful run always split
                faithful = identity.setdefault("--faithful", False)
                split = identity.setdefault("split_sentences", identity.pop("--split-sentences", False))
                identity[_PINNED] = {"faithful": faithful, "split_sentences": split or faithful}
            return cls(identity, counts[0], counts[1], counts[2], stored["summary"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            reason = error if isinstance(error, InputError) else "it is damaged"
            raise InputError(f"cannot resume from {path}: {reason}; {_START_AGAIN}") from None

    @property
    def pinned(self) -> dict[str, Any]:
        """Keywords for `Translator.translate`, with which the run goes on as it began."""
        return dict(self.identity.get(_PINNED, {}))


class StreamOutput:
    """Standard output, a pipe or a device. Each chunk is passed on at once."""

    def __init__(self, path: str) -> None:
        self.checkpoint = Checkpoint()
        self._path = path
        self._file = sys.stdout.buffer if path == STANDARD_STREAM else open(path, "ab")  # noqa: SIM115

    def require(self, identity: Mapping[str, Any]) -> None:
        """A stream has no earlier run to agree with."""

    def write(self, lines: Sequence[str], summary: Any) -> None:
        self.write_text(_as_lines(lines))

    def write_text(self, text: str) -> None:
        write_all(self._file, packed(text, self._path))
        self._file.flush()

    def lines(self) -> list[bytes]:
        return []

    def finish(self) -> None:
        """Every line has been passed on already."""

    def close(self) -> None:
        if self._path != STANDARD_STREAM:
            self._file.close()


class FileOutput:
    """Writes NAME.partial with a checkpoint in NAME.partial.json, and renames it to NAME at the end."""

    def __init__(self, path: str, *, resume: bool = False, restart: bool = False, resumable: bool = True) -> None:
        self._path, self._resumable = path, resumable
        self._target, self._partial, self._record = output_files(path)
        self.checkpoint = Checkpoint()
        existed = os.path.exists(self._partial)
        self._log = Log(self._partial)
        try:
            if not existed:
                self._record.unlink(missing_ok=True)
            elif not self._record.exists():  # then it may be a person's file of that name
                back_up(self._partial)
            if self._record.exists() and not restart:
                if not resume:
                    raise InputError(f"{self._partial} holds an unfinished run: go on with --resume, or {_START_AGAIN}")
                self.checkpoint = self._sound_checkpoint()
        except BaseException:
            self._log.close()
            raise
        self._resumed_at = self.checkpoint.lines
        self._untouched = existed  # an earlier run's files stay as they are until there is something to write
        if resume and not self.checkpoint.lines:
            logger.info("there is no unfinished run for %s: starting at line 1", path)

    def require(self, identity: Mapping[str, Any]) -> None:
        """Record part of what decides the output. A resumed run must agree with the one that it goes on with."""
        now, before = json.loads(json.dumps(identity)), self.checkpoint.identity
        for name in self.checkpoint.pinned:  # only a value that is given can contradict these
            now = {key: value for key, value in now.items() if value is not None or key not in (name, flag(name))}
        if self.checkpoint.lines and (changed := changed_since(before, now)):
            changes = ", ".join(_change(name, old, now[name]) for name, old in changed.items())
            raise InputError(f"cannot resume {self._partial}, because of a change in {changes}; {_START_AGAIN}")
        self.checkpoint = replace(self.checkpoint, identity=before | now)

    def write(self, lines: Sequence[str], summary: Any) -> None:
        """Add a chunk, then the checkpoint that covers it. A crash between the two costs only this chunk."""
        data, before = packed(_as_lines(lines), self._path), self.checkpoint
        self._untouched = False
        if not before.lines:
            self._record.unlink(missing_ok=True)
        self._log.append(data)
        checksum = zlib.crc32(data, before.checksum)
        after = Checkpoint(before.identity, before.lines + len(lines), self._log.size, checksum, summary)
        write_atomically(self._record, json.dumps({"format_version": FORMAT_VERSION, **asdict(after)}), backup=False)
        self.checkpoint = after

    def finish(self) -> None:
        with naming(self._target):
            if sys.platform == "win32":  # which renames no open file
                self._log.close()
            replace_file(self._partial, self._target)
            self._log.close()
            self._record.unlink(missing_ok=True)

    def lines(self) -> list[bytes]:
        """The lines that the checkpoint covers."""
        data = b"".join(self._log.blocks())
        return xopen(io.BufferedReader(io.BytesIO(data)), "rb", threads=0).read().splitlines() if data else []

    def discard(self) -> None:
        """For a run whose result has been written in another way."""
        self._log.close()
        self._record.unlink(missing_ok=True)
        self._partial.unlink()

    def close(self) -> None:
        """Leave an unfinished run for `resume`, unless it has nothing to go on from."""
        if self._log.is_closed:
            return
        self._log.close()
        if self.checkpoint.lines > self._resumed_at:
            advice = "add --resume to go on" if self._resumable else "a run on a pipe cannot be resumed"
            logger.warning("%s keeps the first %d lines: %s", self._partial, self.checkpoint.lines, advice)
        elif not self.checkpoint.lines and not self._untouched:
            self._record.unlink(missing_ok=True)
            self._partial.unlink(missing_ok=True)

    def _sound_checkpoint(self) -> Checkpoint:
        """Load the checkpoint, and go on from the end of the bytes that it covers, if they are as they were."""
        checkpoint = Checkpoint.load(self._record)
        self._log.size, size, checksum = checkpoint.size, 0, 0
        for block in self._log.blocks():
            size, checksum = size + len(block), zlib.crc32(block, checksum)
        if (size, checksum) != (checkpoint.size, checkpoint.checksum):
            raise InputError(f"cannot resume {self._partial}: it has been changed since it was written; {_START_AGAIN}")
        return checkpoint


Output = FileOutput | StreamOutput


def output_files(path: str) -> tuple[Path, Path, Path]:
    """The finished output, the partial one, and its checkpoint."""
    target = os.path.realpath(path) if os.path.islink(path) else path
    return Path(target), Path(f"{target}.partial"), Path(f"{target}.partial.json")


def check_lines_output(path: str, inputs: Sequence[str]) -> None:
    """Refuse an output, with the files that go with it, before any work is done."""
    check_output(path, inputs)
    if not is_stream(path):
        target, *others = output_files(path)
        if not target.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {target.parent}")
        for other in others:
            check_output(other, inputs)


def write_lines(path: str, lines: Sequence[str]) -> None:
    """Write a whole file at once."""
    write_atomically(path, packed(_as_lines(lines), path))


def _as_lines(texts: Sequence[str]) -> str:
    """One line for each text, by any reader's idea of a line end."""
    return "".join(" ".join(text.splitlines()) + "\n" for text in texts)


def packed(text: str | bytes, path: str) -> bytes:
    """In UTF-8, and compressed if the name says so. Compressed chunks, joined, are one valid file."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    if (kind := Path(path).suffix.lower()[1:]) not in COMPRESSIONS:
        return data
    with xopen(buffer := io.BytesIO(), "wb", threads=0, format=kind) as file:
        file.write(data)
    return buffer.getvalue()


def _change(name: str, before: Any, now: Any) -> str:
    detail = f"{before!r} before, {now!r} now"
    return f"{name} ({detail})" if len(detail) < 120 else name
