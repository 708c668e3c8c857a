"""Time and memory of `--update` by the size of the file, with a stub for the model.

python -m recipes.update_scaling
"""

import logging
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from hf_lengthreward.documents.formats.document import DocumentOptions
from hf_lengthreward.documents.formats.suffixes import named_format
from hf_lengthreward.documents.job import Job
from hf_lengthreward.documents.run import run_job
from hf_lengthreward.documents.worker import Worker
from hf_lengthreward.text.language.language import Languages
from hf_lengthreward.text.translation import Translation

SIZES = (10_000, 100_000)
# For each suffix: what stands around the entries, an entry of the input, and one of the output.
FILES = {
    "json": ('{\n%s"n": 1}', '"{key}": "{source}",\n', '"{key}": "{text}",\n'),
    "list.json": ("[\n%s1]", '"{source}",\n', '"{text}",\n'),
    "yml": ("%s", "{key}: {source}\n", "{key}: {text}\n"),
    "properties": ("%s", "{key}={source}\n", "{key}={text}\n"),
    "xml": ("<resources>\n%s</resources>", *(f'<string name="{{key}}">{{{x}}}</string>\n' for x in ("source", "text"))),
    "po": ("%s", 'msgid "{source}"\nmsgstr ""\n\n', 'msgid "{source}"\nmsgstr "{text}"\n\n'),
    "csv": ("id,source,translation\n%s", "{key},{source},\n", "{key},{source},{text}\n"),
    "xlf": (
        '<xliff version="1.2"><file><body>\n%s</body></file></xliff>',
        '<trans-unit id="{key}"><source>{source}</source></trans-unit>\n',
        '<trans-unit id="{key}"><source>{source}</source><target>{text}</target></trans-unit>\n',
    ),
}


class Stub:
    batch_size = 512

    def identity(self) -> dict[str, Any]:
        return {}

    def translate(self, texts: list[str], **_: Any) -> list[Translation]:
        return [Translation(text.upper(), 0.0, 0.0) for text in texts]


def write(path: Path, suffix: str, side: int, sources: Mapping[int, str]) -> None:
    around, entry = FILES[suffix][0], FILES[suffix][side]
    if suffix == "csv" and side == 1:
        around, entry = around.replace(",translation", ""), entry.replace(",\n", "\n")
    entries = (entry.format(key=f"k{n}", source=source, text=f"Satz Nummer {n}") for n, source in sources.items())
    path.write_text(around % "".join(entries))


def update(source: Path, output: Path) -> tuple[float, float]:
    """Seconds of CPU time, and the megabytes by which the process's peak memory grew."""
    reading, kind = DocumentOptions(languages=Languages.of("en", "de")), named_format(source.name) or ""
    job = Job(str(source), str(output), kind, reading, settings={}, call={}, source_lang="en", update=True)
    memory, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    run_job(job, Worker(Stub, lambda *_: nullcontext(None)))
    return time.process_time() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory) / 1024


def main() -> None:
    """The first update adopts an output and has nothing to translate. Then 1% each is changed, added and removed."""
    logging.disable(logging.WARNING)
    Languages.of("en", "de").target.cldr  # noqa: B018 (loaded before the processes fork)
    for suffix in FILES:
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool(1, maxtasksperchild=1) as pool:
                source, output = Path(folder, f"en.{suffix}"), Path(folder, f"de.{suffix}")
                sources = {n: f"This is text number {n}" for n in range(size)}
                write(source, suffix, 1, sources)
                write(output, suffix, 2, sources)
                first = pool.apply(update, (source, output))
                sources |= {n: f"Another text {n}" for n in (*range(0, size, 100), *range(size, size + size // 100))}
                write(source, suffix, 1, {n: text for n, text in sources.items() if n % 100 != 50 or n >= size})
                second = pool.apply(update, (source, output))
            print(
                f"{suffix:10} {size:7,}",
                *(f"{seconds:6.2f} s {memory:4.0f} MB" for seconds, memory in (first, second)),
                flush=True,
            )


if __name__ == "__main__":
    main()
