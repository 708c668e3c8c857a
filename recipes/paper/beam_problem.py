"""The beam problem and its cure: BLEU against beam size, for each correction and for what `tune` recommends.

    python -m recipes.paper.beam_problem --source news.en --reference news.de --output study

`tune` runs at each beam on a sample of the first lines, and every score is of a sample of the others. The widest beam
is too dear to tune, so it takes what was tuned for the next one, as `num_beams=` does with any config.
At full size, on a GPU: --dev-sentences 1000 --sentences 997 --beams 4 10 100 1000 --widest-sentences 0
"""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hf_lengthreward import load_model
from hf_lengthreward.core.atomic import write_atomically
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.scorers import LengthNormalizationScorer, LogProbScorer
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning.api import tune
from hf_lengthreward.tuning.metrics.significance import paired_bootstrap
from hf_lengthreward.tuning.metrics.statistics import References
from hf_lengthreward.tuning.replay import texts_of
from hf_lengthreward.tuning.result import TuneResult
from hf_lengthreward.tuning.runner import Runner
from recipes.held_out import HeldOutLines

from .study import Clock, make_parser, markdown_table, sample, shuffled_pairs, style_by_beam

Row = dict[str, Any]
Outputs = dict[tuple[str, int], list[str]]  # a system and its beam → its translations
PLAIN, GUARD = "plain generate()", "copy guard"
COLOURS = {"no correction": "#D55E00", PLAIN: "#555555", "tuned reward": "#56B4E9", GUARD: "#0072B2"}


def systems(lines: HeldOutLines, result: TuneResult, num_beams: int) -> Outputs:
    """One decode serves all the scorers. The copy guard needs another."""
    replay = lines.replay(replace(result.config, num_beams=num_beams))
    scorers = {
        PLAIN: None,
        "no correction": LogProbScorer(),
        "normalisation": LengthNormalizationScorer(),
        "tuned reward": result.config.scorer,
    }
    outputs = {(name, num_beams): texts_of(replay.outputs(scorer)) for name, scorer in scorers.items()}
    guarded = replace(result.config, scorer=result.own_scorer, copy_guard=True)
    for name, config in {GUARD: guarded, "recommended": result.recommended}.items():
        outputs[name, num_beams] = lines.translations(replace(config, num_beams=num_beams), replay)
    return outputs


def scored(pairs: Pairs, outputs: Outputs) -> list[Row]:
    """The first of `outputs` is plain generate() at the narrowest beam."""
    references = References(pairs.references)
    statistics = {key: references.statistics("bleu", texts) for key, texts in outputs.items()}
    scores = {key: references.scores(texts) for key, texts in outputs.items()}
    first, best = next(iter(outputs)), max(outputs, key=lambda key: scores[key]["bleu"])
    return [
        {
            "system": key[0],
            "num_beams": key[1],
            "sentences": len(texts),
            **scores[key],
            "empty": texts.count(""),
            "copies": sum(map(is_copy, pairs.sources, texts)),
            "against_first": asdict(paired_bootstrap("bleu", statistics[key], statistics[first])),
            "against_best": asdict(paired_bootstrap("bleu", statistics[key], statistics[best])),
        }
        for key, texts in outputs.items()
    ]


def is_copy(source: str, output: str) -> bool:
    """Whether half of all their words are shared: the measure of Ott et al. (2018), which the guard does not use."""
    ours, theirs = set(output.split()), set(source.split())
    return 2 * len(ours & theirs) >= len(ours | theirs)


def as_markdown(rows: list[Row]) -> str:
    def cells(row: Row) -> list[Any]:
        gains = ("{value:+.1f} ({low:+.1f} to {high:+.1f})".format(**row[f"against_{x}"]) for x in ("first", "best"))
        counts = f"{row['length_ratio']:.2f}", row["empty"], row["copies"]
        return [row["num_beams"], row["system"], f"{row['bleu']:.1f}", *gains, *counts]

    header = ["beam", "system", "BLEU", "against the first row", "against the best", "length ratio", "empty", "copies"]
    return markdown_table(header, map(cells, rows))


def plot(rows: list[Row], heading: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.7), layout="constrained")
    for axes, key, title in zip(figure.subplots(1, 2), ("bleu", "length_ratio"), ("BLEU", "length ratio"), strict=True):
        for (system, colour), marker in zip(COLOURS.items(), "vs^o", strict=True):
            beams, values = zip(*((r["num_beams"], r[key]) for r in rows if r["system"] == system), strict=True)
            axes.plot(beams, values, marker=marker, color=colour, label=system if key == "bleu" else None)
        style_by_beam(axes, beams)
        axes.set_ylabel(title)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.suptitle(heading, fontsize=10)
    figure.savefig(path, dpi=130)


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = make_parser(__doc__)
    add = parser.add_argument
    add("--tuning-lines", type=int, default=1000, help="the lines after these are held out")
    add("--dev-sentences", type=int, default=200, help="the size of the sample to tune on")
    add("--sentences", type=int, default=300, help="the size of the sample to score")
    add("--beams", type=int, nargs="+", default=[4, 10, 100])
    add("--widest", type=int, default=1000, help="one more beam, run on fewer sentences")
    add("--widest-sentences", type=int, default=50, help="0 leaves it out")
    add("--widest-max-words", type=int, default=20, help="take only sources this short for it")
    return parser.parse_args(argv)


def samples(args: argparse.Namespace) -> list[Pairs]:
    """To tune on, and to score. Smaller samples nest in larger ones."""
    dev, test = shuffled_pairs(args, stop=args.tuning_lines), shuffled_pairs(args, start=args.tuning_lines)
    parts = [
        dev.subset(sample(dev, args.dev_sentences, args.max_words)),
        test.subset(sample(test, args.sentences, args.max_words)),
    ]
    if not all(parts):
        raise SystemExit(f"{args.source} needs lines both up to line {args.tuning_lines} and after it")
    return parts


def main(argv: list[str] | None = None) -> None:
    args = parse_arguments(argv)
    (dev, test), clock, results = samples(args), Clock(args.minutes), dict[str, list[Row]]()
    model, tokenizer = load_model(args.model, device=args.device, dtype=args.dtype)
    runner, outputs = Runner(model, tokenizer, {"int8": args.int8}), Outputs()
    args.output.mkdir(parents=True, exist_ok=True)

    def report(part: str, pairs: Pairs, outputs: Outputs) -> None:
        results[part] = scored(pairs, outputs)
        write_atomically(args.output / "results.json", json.dumps(results, indent=1))
        print(f"\n## {len(pairs)} sentences\n\n{as_markdown(results[part])}\n", flush=True)
        plot(results[part], f"{args.model}, {len(pairs)} sentences", args.output / f"{part}.png")

    for num_beams in sorted(args.beams):
        clock.check()
        options = {"num_beams": num_beams, "prefix": args.prefix, "int8": args.int8, "config": LengthConfig()}
        result = tune(
            model, tokenizer, dev, candidate_file=args.output / f"dev-{num_beams}.jsonl", resume=True, **options
        )
        print(f"γ = {result.word_reward:.2f}. {result.verdict}", flush=True)
        outputs |= systems(HeldOutLines(runner, test, args.output / "test"), result, num_beams)
    report("all", test, outputs)
    if short := sample(test, args.widest_sentences, args.widest_max_words):
        clock.check()
        outputs = {key: [texts[line] for line in short] for key, texts in outputs.items()}
        outputs |= systems(HeldOutLines(runner, test.subset(short), args.output / "widest"), result, args.widest)
        report("widest", test.subset(short), outputs)


if __name__ == "__main__":
    main()
