"""`Job`: which file is to be translated, into what, and how. It is checked before any work is done."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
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
from .output import FileOutput, Output, StreamOutput, check_lines_output, check_output, is_same_file

BUDGET_OPTIONS = ("max_chars", "max_ratio", "total_budget", "budget_unit")


@dataclass(frozen=True, kw_only=True)
class Job:
    path: str
    output: str
    format: str
    reading: DocumentOptions
    table: Table | None  # its sources are the lines, in place of the file's
    settings: Mapping[str, Any]  # the options that the Translator is made with
    call: Mapping[str, Any]  # the keywords of its `translate`
    memories: Sequence[TranslationMemory]  # the call's, which wins, and then the Translator's
    other_inputs: Sequence[str]  # files that no output may replace either
    resume: bool = False
    restart: bool = False
    update: bool = False
    review: str | None = None

    @classmethod
    def of(
        cls,
        path: str,
        output: str,
        format: str,
        reading: DocumentOptions,
        *,
        settings: Mapping[str, Any],
        call: Mapping[str, Any],
        source_lang: str | None,
        dataset: Table | None = None,
        other_inputs: Sequence[str] = (),
        **switches: Any,
    ) -> "Job":
        """Build a job for the command, `translate_file` or the server, and refuse one that cannot work.

        Args:
            settings: With the Translator's glossary and memory, already read.
            call: A glossary or a memory in it may still be a file.
            source_lang: The language that a table's source column may be named for.
            switches: `resume`, `restart`, `update` and `review`.
        """
        table = dataset
        if (
            table is None
            and format not in FORMATS
            and (reading.source_column or (format != "lines" and is_table(path)))
        ):
            table = Table(path, Columns(reading.source_column, None, source_lang), reading.encoding)
        call = {**call, **read_resources(call, reading.languages, reading.encoding)}
        if "max_chars" in call:  # a limit for each line may come as any sequence
            call["max_chars"] = CallOptions(max_chars=call["max_chars"]).max_chars
        memories = [each["memory"] for each in (call, settings) if each.get("memory") is not None]
        glossaries = [each["glossary"] for each in (call, settings) if isinstance(each.get("glossary"), GlossaryFile)]
        files = [*(glossary.path for glossary in glossaries), *(file for memory in memories for file in memory.files)]
        job = cls(
            path=path,
            output=output,
            format="text" if format == "lines" else format,
            reading=reading,
            table=table,
            settings=settings,
            call=call,
            memories=list(filter(None, memories)),
            other_inputs=[*other_inputs, *files],
            **switches,
        )
        job._check()
        return job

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
        for name in ("update", "resume", "restart"):
            if getattr(self, name) and is_stream(self.output):
                raise InputError(f"{flag(name)} needs --output FILE")
        in_place = self.update and kind and kind.updates_itself and is_same_file(self.path, self.output)
        inputs = [path for path in (self.path, *self.other_inputs) if not os.path.isdir(path)]
        check_lines_output(self.output, [path for path in inputs if not (in_place and path == self.path)])
        if self.review is not None:
            check_output(self.review, [*inputs, self.output])

    @contextmanager
    def opened(self, source: Mapping[str, Any], *, resumable: bool = True) -> Iterator[Output]:
        """The output. A run that it resumes must agree on `source`, and on all that is known without the model."""
        if is_stream(self.output):
            output: Output = StreamOutput(self.output)
        else:
            output = FileOutput(self.output, resume=self.resume, restart=self.restart, resumable=resumable)
        with closing(output):
            output.require({**source, **self._identity()})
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


def read_resources(options: Mapping[str, Any], languages: Languages, encoding: str | None) -> dict[str, Any]:
    """Read the glossary and the memory among `options`, where they are given as files."""
    read: dict[str, Any] = {}
    if isinstance(glossary := options.get("glossary"), str | os.PathLike):
        read["glossary"] = utf8_first(lambda tried: read_glossary(glossary, languages, encoding=tried), encoding)
    if (memory := options.get("memory")) is not None:
        read["memory"] = utf8_first(partial(load_memory, memory, languages), encoding)
    return read


def _or(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
