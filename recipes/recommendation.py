"""Can a user run `tune` blindly and ship what it saves?

    python -m recipes.recommendation mixed --source news.en --reference news.de --documents documents.tsv
    python -m recipes.recommendation small --source news.en --reference news.de

The files are NTREX-128's (github.com/MicrosoftTranslator/NTREX). `mixed` runs the commands as a user would: it tunes on
sentences and paragraphs from the first lines, and compares the saved config with the model's own setting on later ones.
On the paragraphs among those, it also shows what the reward and splitting each gain alone.
`small` decodes single sentences once, tunes on random small sets of them, and scores each result on the rest.
"""

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, groupby
from pathlib import Path
from statistics import fmean

from hf_lengthreward.cli.main import main as command
from hf_lengthreward.files import Pairs, read_lines
from hf_lengthreward.files.pairs import read_parallel
from hf_lengthreward.metrics import References, paired_bootstrap
from hf_lengthreward.text import load_model
from hf_lengthreward.text.splitting import sentences
from hf_lengthreward.tuning import tune
from hf_lengthreward.tuning.methods import Method
from hf_lengthreward.tuning.replay import Replay
from hf_lengthreward.tuning.summary import fit

from .paper.study import markdown_table

SIZES = (1, 1, 3)  # the sentences in each line of a mixed set, in turn
RESUMING = ("--resume", "--chunk-lines=60")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("study", choices=["mixed", "small"])
    add("--source", required=True)
    add("--reference", required=True)
    add("--documents", help="for mixed: each line's article")
    add("--model", default="google-t5/t5-small")
    add("--prefix", default="translate English to German: ")
    add("--tuning-lines", type=int, default=1000, help="for mixed: the lines after these are held out")
    add("--mixed-lines", type=int, nargs=2, default=[120, 180], help="to tune on, and to test on")
    add("--pool", type=int, default=800, help="for small: the sentences that the sets are drawn from")
    add("--sets", type=int, default=20)
    add("--set-size", type=int, default=50)
    add("--work", type=Path, default=Path("recommendation"), help="keeps the decodes, so a run can resume")
    args = parser.parse_args(argv)
    if args.study == "mixed" and args.documents is None:
        parser.error("mixed needs --documents")
    return args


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


def small(args: argparse.Namespace) -> None:
    sources, references = read_parallel([args.source, args.reference])
    pairs, rng, path = Pairs(sources, [references]), random.Random(0), args.work / "small.jsonl"
    single = [i for i in pairs.filled() if len(sentences(sources[i], None)) == 1]
    pool = pairs.subset(sorted(rng.sample(single, min(args.pool, len(single)))))
    tune(*load_model(args.model), pool, prefix=args.prefix, copy_guard=False, candidate_file=path, resume=True)
    whole, rows = Replay.load(path), []
    for _ in range(args.sets):
        lines = sorted(rng.sample(range(len(pool)), args.set_size))
        rest = sorted(set(range(len(pool))).difference(lines))
        own, others = (
            replace(whole, pairs=pool.subset(x), candidates=whole.candidates.subset(x)) for x in (lines, rest)
        )
        result = fit(own, Method())
        assert result.gain and result.recommended_gain
        rows.append(
            [
                (held_out.value, *(on.value("bleu", config.scorer) - on.value("bleu", None) for on in (own, others)))
                for config, held_out in ((result.config, result.gain), (result.recommended, result.recommended_gain))
            ]
        )
    header = ["saving", "measured losses", "worst measured", "mean on the other lines", "worst on the other lines"]
    table = []
    for name, gains in zip(("the tuned reward", "the recommendation"), zip(*rows, strict=True), strict=True):
        measured, elsewhere = [min(gain[:2]) for gain in gains], [gain[2] for gain in gains]
        figures = (f"{value:+.2f}" for value in (min(measured), fmean(elsewhere), min(elsewhere)))
        table.append([name, f"{sum(value < 0 for value in measured)} of {args.sets}", *figures])
    print(f"{args.sets} sets of {args.set_size} from {len(pool)} sentences; BLEU against plain generate()\n")
    print(markdown_table(header, table))


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    args.work.mkdir(parents=True, exist_ok=True)
    {"mixed": mixed, "small": small}[args.study](args)


if __name__ == "__main__":
    main()
