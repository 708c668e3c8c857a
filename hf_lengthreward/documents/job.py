"""`Job`: which file is to be translated, into what, and how."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from hf_lengthreward.core.declarations import options_of
from hf_lengthreward.core.options import Search, Task, changed, flag
from hf_lengthreward.errors import InputError, whole_number
from hf_lengthreward.text.memory import TranslationMemory
from hf_lengthreward.text.readers.lines import is_stream
from hf_lengthreward.text.readers.tables import Table

from .formats.document import DocumentOptions
from .formats.suffixes import FORMATS, LINES
from .output import FileOutput, StreamOutput, check_lines_output, check_output, is_same_file

BUDGET_OPTIONS = ("max_chars", "max_ratio", "total_budget", "budget_unit")


@dataclass(frozen=True, kw_only=True)
class Job:
    path: str
    output: str
    format: str
    reading: DocumentOptions = field(default_factory=DocumentOptions)
    table: Table | None = None  # its sources are the lines, in place of the file's
    settings: Mapping[str, Any] = field(default_factory=dict)  # the options that the Translator is made with
    call: Mapping[str, Any] = field(default_factory=dict)  # the keywords of its `translate`
    memories: Sequence[TranslationMemory] = ()  # those of both, the one that wins first
    other_inputs: Sequence[str] = ()  # files that no output may replace either
    resume: bool = False
    restart: bool = False
    update: bool = False
    review: str | None = None

    def check(self) -> None:
        """Refuse what cannot work, before any is done."""
        kind = FORMATS.get(self.format)
        if kind is None and self.format not in LINES:
            raise InputError(f"format must be one of {', '.join([*FORMATS, *LINES])}, not {self.format!r}")
        for name in changed(self.reading):
            if not kind or name not in kind.takes:
                takers = [each for each in FORMATS if name in FORMATS[each].takes]
                needed = f"{FORMATS[takers[0]].family}--format {_or(takers)}"
                raise InputError(f"{flag(name)} does not apply to the format {self.format}: it needs {needed}")
        if self.format != "jsonl" and whole_number("n_best", self.call.get("n_best", 1), 1) > 1:
            raise InputError("--n-best needs --format jsonl, because the others have one translation for each text")
        if self.update and not (kind and kind.has_keys):
            keyed = _or([name for name, each in FORMATS.items() if each.has_keys])
            raise InputError(f"--update needs a format with keys ({keyed}); to reuse other translations, see --memory")
        for name in ("update", "resume", "restart"):
            if getattr(self, name) and is_stream(self.output):
                raise InputError(f"{flag(name)} needs --output FILE")
        in_place = self.update and kind and kind.updates_itself and is_same_file(self.path, self.output)
        inputs = [path for path in (self.path, *self.other_inputs) if not os.path.isdir(path)]
        check_lines_output(self.output, [path for path in inputs if not (in_place and path == self.path)])
        if self.review is not None:
            check_output(self.review, [*inputs, self.output])

    @contextmanager
    def opened(self, source: Mapping[str, Any], *, resumable: bool = True) -> Iterator[FileOutput | StreamOutput]:
        """The output. A run that it resumes must agree on `source`, and on all that is known without the model."""
        if is_stream(self.output):
            output: FileOutput | StreamOutput = StreamOutput(self.output)
        else:
            output = FileOutput(self.output, resume=self.resume, restart=self.restart, resumable=resumable)
        with closing(output):
            output.require({**source, **self._identity()})
            yield output

    def _identity(self) -> dict[str, Any]:
        """The keys are stored, and name the change in a refusal."""
        identity = {"--format": self.format} | {flag(name): self.call.get(name) for name in ("n_best", *BUDGET_OPTIONS)}
        given = {**self.settings, **self.call}
        for name, declared in (options_of(Task) | options_of(Search)).items():
            if declared.decides and not declared.stored:
                value = given.get(name)
                value = declared.default if value is None else declared.kind.check(name, value)
                identity[flag(name)] = [each.pattern for each in value] if name == "protect" and value else value
        return identity


def _or(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
