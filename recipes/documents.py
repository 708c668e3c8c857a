"""Real subtitles and a real catalogue through a model, and the cost of large files with a stand-in for the model.

    python -m recipes.documents --subtitles elephants-dream.en.vtt --catalogue allauth.de.po --scale 10

The subtitles are the Blender Foundation's (github.com/videojs/video.js), and the catalogue is django-allauth's German
one (github.com/pennersr/django-allauth), whose translations are blanked first. Other parsers judge the outputs:
pysubs2, polib and gettext's msgfmt.
"""

import argparse
import json
import re
import subprocess
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import polib
import pysubs2

import hf_lengthreward as hlr

PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[sd]|\{\w*\}|</?\w+")
SENTENCE = "When the rain stopped for day {}, we went down to the harbour"
# For each format: the usual number of texts, and the file that holds some.
SIZES: dict[str, tuple[int, Callable[[list[str]], str]]] = {
    "srt": (
        1500,
        lambda texts: "".join(f"{n}\n{_time(n)},000 --> {_time(n)},900\n{t}\n\n" for n, t in enumerate(texts)),
    ),
    "po": (2000, lambda texts: "".join(f'#: views.py:1\nmsgid "{text}"\nmsgstr ""\n\n' for text in texts)),
    "json": (2000, lambda texts: json.dumps({n: {"label": text} for n, text in enumerate(texts)}, indent=2)),
    "csv": (5000, lambda texts: "id,source\n" + "".join(f'{n},"{text}"\n' for n, text in enumerate(texts))),
}


def _time(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--subtitles", type=Path)
    parser.add_argument("--catalogue", type=Path)
    parser.add_argument("--scale", type=float, help="make files of this many times the usual size")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--prefix", default="translate English to German: ")
    parser.add_argument("--max-cps", type=float, nargs="*", default=[17], help="reading speeds to try, beside none")
    parser.add_argument("--work", type=Path, default=Path("documents"), help="where the outputs go")
    return parser.parse_args(argv)


def subtitles(translator: hlr.Translator, path: Path, work: Path, max_cps: float | None) -> None:
    output = work / f"cps-{max_cps}{path.suffix}"
    flagged = hlr.translate_file(translator, path, output, max_cps=max_cps)
    before, after = pysubs2.load(str(path)), pysubs2.load(str(output))
    kept = sum((old.start, old.end) == (new.start, new.end) for old, new in zip(before, after, strict=True))
    over = set()
    for number, cue in enumerate(after, 1):
        sizes = list(map(len, cue.plaintext.split("\n")))
        if len(sizes) > 2 or max(sizes) > 42 or (max_cps and 1000 * sum(sizes) > max_cps * cue.duration):
            over.add(f"cue {number}")
    silent = [place for place in over if "over_budget" not in flagged.get(place, ())]
    print(f"max_cps {max_cps}: {kept} of {len(before)} cues keep their times; {len(over)} are over a limit, ", end="")
    print(f"{len(silent)} of them with no flag", flush=True)


def catalogue(translator: hlr.Translator, path: Path, work: Path) -> None:
    blank = polib.pofile(str(path))
    for entry in blank:
        entry.msgstr, entry.msgstr_plural = "", dict.fromkeys(entry.msgstr_plural, "")
    blank.save(str(work / "blank.po"))
    flagged = hlr.translate_file(translator, work / "blank.po", work / "filled.po")
    entries = [entry for entry in polib.pofile(str(work / "filled.po")) if not entry.obsolete]
    filled = wanted = kept = 0
    for entry in entries:
        forms = list(entry.msgstr_plural.values()) or [entry.msgstr]
        filled += all(forms) and entry.fuzzy
        for source, form in zip([entry.msgid, *[entry.msgid_plural] * len(forms)], forms, strict=False):
            had = Counter(PLACEHOLDER.findall(source))
            wanted, kept = wanted + had.total(), kept + (had & Counter(PLACEHOLDER.findall(form))).total()
    # Without --use-fuzzy, msgfmt would not look at any of the new translations.
    check = subprocess.run(["msgfmt", "--check", "--use-fuzzy", "filled.po"], cwd=work, check=False)
    print(f"{filled} of {len(entries)} entries filled, {len(flagged)} flagged; {kept} of {wanted} placeholders kept")
    print(f"msgfmt exits with {check.returncode}")


def costs(scale: float, work: Path) -> None:
    def translate(texts: Sequence[str], **_: Any) -> list[Any]:
        return [SimpleNamespace(text=text.upper(), flags=()) for text in texts]

    stand_in, translate_file = SimpleNamespace(config=hlr.LengthConfig(), translate=translate), hlr.translate_file
    print("| format | texts | MB | seconds | peak MB |\n" + "| --- " * 5 + "|")
    for kind, (usual, written) in SIZES.items():
        path, count = work / f"large.{kind}", round(scale * usual)
        path.write_text(written([SENTENCE.format(n) + ".,"[n % 2] for n in range(count)]))
        started = time.process_time()
        translate_file(stand_in, path, work / f"out.{kind}")
        seconds = time.process_time() - started
        tracemalloc.start()
        translate_file(stand_in, path, work / f"out.{kind}")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {kind} | {count:,} | {path.stat().st_size / 1e6:.1f} | {seconds:.1f} | {peak / 1e6:.0f} |")


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    args.work.mkdir(parents=True, exist_ok=True)
    if args.subtitles or args.catalogue:
        translator = hlr.Translator(*hlr.load_model(args.model), prefix=args.prefix)
    for max_cps in [None, *args.max_cps] if args.subtitles else ():
        subtitles(translator, args.subtitles, args.work, max_cps)
    if args.catalogue:
        catalogue(translator, args.catalogue, args.work)
    if args.scale:
        costs(args.scale, args.work)


if __name__ == "__main__":
    main()
