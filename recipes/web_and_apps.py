"""Web pages and app resources: what comes back of real files, and what markup costs in quality and in time.

    python -m recipes.web_and_apps --files FILE... --pages PAGE.md... --source news.en --reference news.de --scale 10

`--files` and `--scale` need no model. Other parsers judge the outputs; see `outlines.py`.
"""

import argparse
import html
import json
import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import html5lib
import sacrebleu

import hf_lengthreward as hlr
from hf_lengthreward.documents.formats.suffixes import FORMATS, encoding_of, named_format
from hf_lengthreward.text.language.language import Languages
from hf_lengthreward.text.readers.lines import read_lines, read_text
from hf_lengthreward.text.readers.memories import load_memory

from .outlines import OUTLINES, on_words, rendered

PARAGRAPH = 3  # sentences
SENTENCE = "When the {1}rain{2} stopped for day {0}, we went down to the harbour."
XLIFF = '<xliff version="1.2"><file original="app"><body>\n{}</body></file></xliff>'
UNIT = '<trans-unit id="{0}">\n<source>{1}</source>\n<target>{2}</target>\n</trans-unit>\n'
# For each format: the file, one of its texts, and the tags in that.
LARGE = {
    "markdown": ("{}", "{1}\n\n", ("*", "*")),
    "html": ("{}", "<p>{1}</p>\n", ("<b>", "</b>")),
    "xliff": (XLIFF, UNIT.replace("{2}", ""), ('<g id="1">', "</g>")),
    "android": ("<resources>\n{}</resources>", '<string name="s{0}">{1}</string>\n', ("<b>", "</b>")),
    "yaml": ("{}", "s{0}: {1}\n", ("", "")),
    "properties": ("{}", "s{0}={1}\n", ("", "")),
    "ass": ("[Events]\n{}", "Dialogue: 0,0:00:01.00,0:00:04.00,,,0,0,0,,{1}\n", (r"{\i1}", r"{\i0}")),
}


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=Path, nargs="*", default=[], help="of any format, for stand-ins of a model")
    parser.add_argument("--pages", type=Path, nargs="*", default=[], help="Markdown, for the model")
    parser.add_argument("--source", type=Path, help="sentences, to be set as Markdown and as HTML")
    parser.add_argument("--reference", type=Path)
    parser.add_argument("--lines", type=int, default=600, help="how many of the last sentences to take")
    parser.add_argument("--scale", type=float, help="time files of 2,000 texts, and of this many times as many")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prefix", default="translate English to German: ")
    parser.add_argument("--int8", action="store_true")
    parser.add_argument("--work", type=Path, default=Path("web-and-apps"), help="where the outputs go")
    return parser.parse_args(argv)


def stand_in(model: Callable[[str], str]) -> Any:
    def translate(texts: Sequence[str], **_: Any) -> list[Any]:
        return [SimpleNamespace(text=model(text), flags=()) for text in texts]

    return SimpleNamespace(config=hlr.LengthConfig(), translate=translate)


def translated(translator: Any, path: Path, output: Path, **options: Any) -> tuple[dict[str, tuple[str, ...]], float]:
    """The flags, and the seconds of CPU."""
    output.unlink(missing_ok=True)
    started = time.process_time()
    return hlr.translate_file(translator, path, output, **options), time.process_time() - started


def keeps_structure(kind: str, path: Path, output: Path) -> bool:
    texts = (read_text(str(each), encoding=encoding_of(str(each), FORMATS[kind])) for each in (path, output))
    before, after = (OUTLINES[kind](_without_encoding(text)).structure for text in texts)
    return before == after


def _without_encoding(text: str) -> str:
    named = re.sub(r"""(?i)(charset=["']?|encoding=["'])[\w-]+""", r"\1utf-8", text)
    return named.replace('<meta charset="utf-8"/>', "")


def round_trips(paths: Sequence[Path], work: Path) -> None:
    counts, output = defaultdict[str, Counter[str]](Counter), work / "output"
    for path in paths:
        own = counts[kind := named_format(str(path)) or ""]
        own["files"] += 1
        try:
            translated(stand_in(str), path, output)
        except hlr.InputError as error:
            print(f"refused: {error}")
            own["refused"] += 1
            continue
        checks = {"same bytes": output.read_bytes() == path.read_bytes()}
        checks["same tree"] = checks["same bytes"] or keeps_structure(kind, path, output)
        checks["all written"] = "failed" not in str(
            translated(stand_in(on_words(lambda word: f"{word}x")), path, output)
        )
        checks["same structure"] = keeps_structure(kind, path, output)
        own.update(name for name, holds in checks.items() if holds)
        if missed := [name for name, holds in checks.items() if not holds]:
            print(f"{path}: not {', '.join(missed)}", flush=True)
    for kind, own in counts.items():
        print(kind, json.dumps(own))


def real_pages(translator: hlr.Translator, paths: Sequence[Path], work: Path) -> None:
    for kind, suffix, made in (("markdown", "md", str), ("html", "html", rendered)):
        kept, flags = 0, Counter[str]()
        for number, page in enumerate(paths):
            path, output = work / f"page-{number}.{suffix}", work / f"page-{number}.out.{suffix}"
            path.write_text(made(page.read_text("utf-8")), "utf-8")
            flags.update(flag for each in translated(translator, path, output)[0].values() for flag in each)
            kept += keeps_structure(kind, path, output)
        print(
            f"{kind}: {kept} of {len(paths)} keep their structure, code and link targets; flags: {dict(flags)}",
            flush=True,
        )


def set_as_html(sentences: Sequence[str], marked: float) -> list[str]:
    """Paragraphs, in which that share of the sentences has two words in a link or in bold."""
    choices, done = random.Random(0), []
    for sentence in sentences:
        words = html.escape(sentence, quote=False).split(" ")
        places = [at for at in range(len(words) - 1) if (words[at] + words[at + 1]).isalpha()]
        if places and choices.random() < marked:
            at, tag = choices.choice(places), choices.choice(['<a href="/more">{}</a>', "<strong>{}</strong>"])
            words[at : at + 2] = [tag.format(" ".join(words[at : at + 2]))]
        done.append(" ".join(words))
    return paragraphs(done)


def as_markdown(paragraph: str) -> str:
    text = re.sub(r"[][\\`*_$|~]|^[-+#]", r"\\\g<0>", paragraph)
    text = re.sub("</?strong>", "**", re.sub('<a href="/more">(.*?)</a>', r"[\1](/more)", text))
    return re.sub(r"(.{60,}?) (?=[A-Za-z])", "\\1\n", text)


def paragraphs(sentences: Sequence[str]) -> list[str]:
    return [" ".join(sentences[at : at + PARAGRAPH]) for at in range(0, len(sentences), PARAGRAPH)]


def news(new_translator: Callable[[], hlr.Translator], sources: list[str], references: list[str], work: Path) -> None:
    """BLEU is of paragraphs, since a page does not say where its sentences end."""
    files = {"lines.txt": "".join(f"{line}\n" for line in sources)}
    for name, marked in (("bare", 0), ("marked", 1 / 3)):
        files[f"{name}.md"] = "\n\n".join(map(as_markdown, set_as_html(sources, marked)))
        files[f"{name}.html"] = "".join(f"<p>{each}</p>\n" for each in set_as_html(sources, marked))
    files["faithful.txt"] = files["lines.txt"]
    new_translator().translate(sources[:8], faithful=True)  # what is loaded once is no file's cost
    print("| file | BLEU | seconds | flagged |\n" + "| --- " * 4 + "|")
    for name, text in files.items():
        (path := work / name).write_text(text, "utf-8")
        options = {"faithful": True} if name == "faithful.txt" else {}
        flagged, seconds = translated(new_translator(), path, output := work / f"out-{name}", **options)
        text = output.read_text("utf-8")
        page = html5lib.parse(rendered(text) if path.suffix == ".md" else text, namespaceHTMLElements=False)
        texts = ["".join(each.itertext()) for each in page.iter("p")]
        bleu = sacrebleu.corpus_bleu(
            paragraphs(text.splitlines()) if path.suffix == ".txt" else texts, [paragraphs(references)]
        )
        print(f"| {name} | {bleu.score:.2f} | {seconds:.1f} | {len(flagged)} |", flush=True)


def costs(scale: float, work: Path) -> None:
    print(f"| format | seconds for 2,000 texts | for {scale:g} times as many |\n" + "| --- " * 3 + "|")
    for kind, (whole, each, tags) in LARGE.items():
        seconds = []
        for count in (10, 2000, round(2000 * scale)):  # the first imports the library
            text = whole.format("".join(each.format(n, SENTENCE.format(n, *tags)) for n in range(count)))
            (path := work / "large").write_text(text)
            seconds.append(translated(stand_in(lambda text: f"{text}!"), path, work / "output", format=kind)[1])
        print(f"| {kind} | {seconds[1]:.2f} | {seconds[2]:.2f} |", flush=True)
    texts = (SENTENCE.format(n, "", "") for n in range(round(50_000 * scale)))
    (path := work / "memory.xlf").write_text(XLIFF.format("".join(UNIT.format(0, t, t.upper()) for t in texts)))
    started = time.process_time()
    pairs = len(load_memory(path, Languages()) or ())
    print(f"a memory of {pairs:,} pairs in XLIFF loads in {time.process_time() - started:.1f} s")


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    args.work.mkdir(parents=True, exist_ok=True)
    round_trips(args.files, args.work)
    if args.pages or args.source:
        model, tokenizer = hlr.load_model(args.model)

    def new_translator() -> hlr.Translator:
        return hlr.Translator(model, tokenizer, prefix=args.prefix, int8=args.int8)

    if args.pages:
        real_pages(new_translator(), args.pages, args.work)
    if args.source:
        sources, references = (read_lines(path)[-args.lines :] for path in (args.source, args.reference))
        news(new_translator, sources, references, args.work)
    if args.scale:
        costs(args.scale, args.work)


if __name__ == "__main__":
    main()
