"""What does the config that `tune` saves gain on text that mixes sentences and paragraphs?

    python -m recipes.recommendation --source news.en --reference news.de --documents documents.tsv

The files are NTREX-128's (github.com/MicrosoftTranslator/NTREX). This runs the commands as a user would. It tunes on
sentences and paragraphs from the first lines, and compares the saved config with plain generate() on later ones.
On the paragraphs among those, it also shows what the reward and splitting each gain alone.
"""

import argparse
import random
from collections.abc import Sequence
from itertools import cycle, groupby
from pathlib import Path

from hf_lengthreward.apps.cli.main import main as command
from hf_lengthreward.text.readers.lines import read_lines
from hf_lengthreward.text.readers.pairs import read_parallel
from hf_lengthreward.tuning.metrics.significance import paired_bootstrap
from hf_lengthreward.tuning.metrics.statistics import References

from .paper.study import markdown_table

SIZES = (1, 1, 3)  # the sentences in each line of a mixed set, in turn
RESUMING = ("--resume", "--chunk-lines=60")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--source", required=True)
    add("--reference", required=True)
    add("--documents", required=True, help="each line's article")
    add("--model", default="google-t5/t5-small")
    add("--prefix", default="translate English to German: ")
    add("--tuning-lines", type=int, default=1000, help="the lines after these are held out")
    add("--mixed-lines", type=int, nargs=2, default=[120, 180], help="to tune on, and to test on")
    add("--work", type=Path, default=Path("recommendation"), help="keeps the decodes, so a run can resume")
    return parser.parse_args(argv)


def mixed_lines(documents: Sequence[str], lines: range, count: int) -> list[list[int]]:
    """Runs of neighbouring lines of one article, whose sizes go by `SIZES`: a random `count` of them, in order."""
    runs, sizes = [], cycle(SIZES)
    for _, group in groupby(lines, key=documents.__getitem__):
        article = list(group)
        while article:
            size = next(sizes)
            runs.append(article[:size])
            del article[:size]
    return sorted(random.Random(0).sample(runs, min(count, len(runs))))


def mixed(args: argparse.Namespace) -> None:
    *sides, documents = read_parallel([args.source, args.reference, args.documents])
    dev = mixed_lines(documents, range(min(args.tuning_lines, len(documents))), args.mixed_lines[0])
    test = mixed_lines(documents, range(args.tuning_lines, len(documents)), args.mixed_lines[1])
    several = [line for line, run in enumerate(test) if len(run) > 1]
    files = {}
    for part, runs in {"dev": dev, "test": test, "paragraphs": [test[line] for line in several]}.items():
        print(f"{part}: {len(runs)} lines, {sum(len(run) > 1 for run in runs)} of them paragraphs", flush=True)
        for name, side in zip(("source", "reference"), sides, strict=True):
            text = "".join(" ".join(side[i] for i in run) + "\n" for run in runs)
            (args.work / f"{part}.{name}").write_text(text, encoding="utf-8")
        files[part] = [f"--{name}={args.work / part}.{name}" for name in ("source", "reference")]
    model, prefix, config = f"--model={args.model}", f"--prefix={args.prefix}", f"--config={args.work / 'tuned'}"
    kept = [f"--candidate-file={args.work / 'mixed.jsonl'}", "--resume"]
    run("tune", model, prefix, *files["dev"], f"--output={args.work / 'tuned'}", *kept)

    def translated(name: str, part: str, *options: str) -> Path:
        if not (output := args.work / f"{name}.out").exists():
            run("translate", model, *options, f"--input={args.work / part}.source", f"--output={output}", *RESUMING)
        return output

    ours, plain = translated("tuned", "test", config), translated("plain", "test", prefix)
    run("evaluate", f"--hypothesis={ours}", f"--baseline={plain}", *files["test"])
    before, after = ([lines[line] for line in several] for lines in map(read_lines, (plain, ours)))
    systems = {
        "plain `generate()`": before,
        "the config, unsplit": read_lines(translated("unsplit", "paragraphs", config, "--no-split-sentences")),
        "splitting alone": read_lines(translated("split", "paragraphs", prefix, "--split-sentences")),
        "the config": after,
    }
    print(f"\n{compared(systems, read_lines(args.work / 'paragraphs.reference'))}")


def compared(systems: dict[str, list[str]], texts: list[str]) -> str:
    """A table of scores against these references. Gains are over the first system."""
    references, rows = References([texts]), []
    baseline, *_ = statistics = [references.statistics("bleu", outputs) for outputs in systems.values()]
    for (name, outputs), own in zip(systems.items(), statistics, strict=True):
        scores = "{bleu:.1f} {chrf:.1f} {length_ratio:.2f}".format(**references.scores(outputs)).split()
        rows.append([name, *scores, "" if own is baseline else paired_bootstrap("bleu", own, baseline)])
    return markdown_table([f"{len(texts)} paragraphs", "BLEU", "chrF", "length ratio", "gain"], rows)


def run(*arguments: str) -> None:
    if status := command(list(arguments)):
        raise SystemExit(status)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    args.work.mkdir(parents=True, exist_ok=True)
    mixed(args)


if __name__ == "__main__":
    main()
