"""`Job`: which file is to be translated, into what, and how. It is checked before any work is done."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from hf_lengthreward.core.declarations import options_of
from hf_lengthreward.core.options import Search, Task, changed, flag
from hf_lengthreward.errors import InputError, whole_number
from hf_lengthreward.text.language.language import Languages
from hf_lengthreward.text.memory import TranslationMemory, load_memory
from hf_lengthreward.text.options import CallOptions
from hf_lengthreward.text.readers.columns import Columns
from hf_lengthreward.text.readers.glossaries import GlossaryFile, read_glossary
from hf_lengthreward.text.readers.lines import is_stream, utf8_first
from hf_lengthreward.text.readers.tables import Table, is_table

from .formats.document import DocumentOptions
from .formats.suffixes import FORMATS, LINES
from .output import FileOutput, Output, StreamOutput, check_lines_output, check_output, is_same_file, output_files
from .record import record_path

BUDGET_OPTIONS = ("max_chars", "max_ratio", "total_budget", "budget_unit")


@dataclass
class Job:
    """The command, `translate_file` and the server each make one. It refuses at once what cannot work."""

    path: str
    output: str
    format: str
    reading: DocumentOptions
    _: KW_ONLY
    settings: Mapping[str, Any]  # the options that the Translator is made with; its glossary and memory are read
    call: dict[str, Any]  # the keywords of its `translate`; a glossary or a memory may still be a file
    source_lang: str | None  # the language that a table's source column may be named for
    table: Table | None = None  # its sources are the lines. It is given for a dataset, and found for a file.
    other_inputs: Sequence[str] = ()  # files that no output may replace either
    resume: bool = False
    restart: bool = False
    update: bool = False
    accept: bool = False
    review: str | None = None

    def __post_init__(self) -> None:
        column, encoding = self.reading.source_column, self.reading.encoding
        if self.format not in FORMATS and (column or (self.format != "lines" and is_table(self.path))):
            self.table = self.table or Table(self.path, Columns(column, None, self.source_lang), encoding)
        self.format = "text" if self.format == "lines" else self.format
        self.call = self.call | read_glossary_and_memory(self.call, self.reading.languages, encoding)
        if "max_chars" in self.call:  # a limit for each line may come as any sequence
            self.call["max_chars"] = CallOptions(max_chars=self.call["max_chars"]).max_chars
        resources = [options.get(name) for options in (self.call, self.settings) for name in ("glossary", "memory")]
        self.memories = [each for each in resources if isinstance(each, TranslationMemory) and each]  # the first wins
        for each in resources:
            if isinstance(each, GlossaryFile | TranslationMemory):
                self.other_inputs = [*self.other_inputs, *each.files]
        self._check()

    def _check(self) -> None:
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
        if self.accept and not self.update:
            raise InputError("--accept needs --update")
        for name in ("update", "resume", "restart"):
            if getattr(self, name) and is_stream(self.output):
                raise InputError(f"{flag(name)} needs --output FILE")
        in_place = self.update and kind and kind.updates_itself and is_same_file(self.path, self.output)
        inputs = [path for path in (self.path, *self.other_inputs) if not os.path.isdir(path)]
        check_lines_output(self.output, [path for path in inputs if not (in_place and path == self.path)])
        if self.review is not None:
            own = () if is_stream(self.output) else output_files(self.output)
            check_output(self.review, [*inputs, self.output, *own, *map(record_path, own[:1])])

    @contextmanager
    def opened(self, source: Mapping[str, Any], *, resumable: bool = True) -> Iterator[Output]:
        """The output. A run that it resumes must agree on `source`, and on all that is known without the model."""
        if is_stream(self.output):
            output: Output = StreamOutput(self.output)
        else:
            output = FileOutput(self.output, resume=self.resume, restart=self.restart, resumable=resumable)
        with closing(output):
            output.require({**source, **self._identity()})
            self.call = self.call | output.checkpoint.pinned
            yield output

    def _identity(self) -> dict[str, Any]:
        """The options that decide the output. A checkpoint stores these keys, and a refusal shows them."""
        identity = {"--format": self.format} | {flag(name): self.call.get(name) for name in ("n_best", *BUDGET_OPTIONS)}
        given = {**self.settings, **self.call}
        for name, declared in (options_of(Task) | options_of(Search)).items():
            if declared.decides and not declared.stored:
                value = given.get(name)
                value = declared.default if value is None else declared.kind.check(name, value)
                identity[flag(name)] = [each.pattern for each in value] if name == "protect" and value else value
        return identity


def read_glossary_and_memory(options: Mapping[str, Any], languages: Languages, encoding: str | None) -> dict[str, Any]:
    """Read the glossary and the memory among `options`, where they are given as files."""
    read: dict[str, Any] = {}
    if isinstance(glossary := options.get("glossary"), str | os.PathLike):
        read["glossary"] = utf8_first(lambda tried: read_glossary(glossary, languages, encoding=tried), encoding)
    if (memory := options.get("memory")) is not None:
        read["memory"] = utf8_first(partial(load_memory, memory, languages), encoding)
    return read


def _or(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
