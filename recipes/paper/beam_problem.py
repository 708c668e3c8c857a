"""The beam problem and its cure: BLEU against beam size, for each correction and for the copy guard.

    python -m recipes.paper.beam_problem --source news.en --reference news.de --output study

`tune` runs at each beam on a sample of the first lines, and every score is of a sample of the others. The widest beam
is too dear to tune, so it takes what was tuned for the next one, as `num_beams=` does with any config.
At full size, on a GPU: --dev-sentences 1000 --sentences 997 --beams 4 10 100 1000 --widest-sentences 0
"""

import argparse
import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import hf_lengthreward as hlr
from recipes.common import Pair, gain, kept, markdown_table, read_pairs, scores, sides

from .study import claim_output, make_parser, sample, style_by_beam

Row = dict[str, Any]
Outputs = dict[tuple[str, int], list[str]]  # a system and its beam → its translations
PLAIN, GUARD = "plain generate()", "copy guard"
COLOURS = {"no correction": "#D55E00", PLAIN: "#555555", "tuned reward": "#56B4E9", GUARD: "#0072B2"}


def systems(
    model: Any, tokenizer: Any, result: hlr.TuneResult, pairs: list[Pair], num_beams: int, int8: bool
) -> dict[str, list[str]]:
    """One decode serves all the scorers. The copy guard needs another."""
    search = replace(result.config, scorer=None, tunings=(), num_beams=num_beams)
    found, guarded = (
        hlr.Translator(model, tokenizer, search, copy_guard=guard, int8=int8, faithful=False).candidates(
            sides(pairs)[0]
        )
        for guard in (False, True)
    )
    assert result.config.scorer is not None
    chosen: dict[str, list[Any]] = {
        PLAIN: [sentence.plain for sentence in found],
        "no correction": found.best(hlr.LogProbScorer()),
        "normalisation": found.best(hlr.LengthNormalizationScorer()),
        "tuned reward": found.best(result.config.scorer),
        GUARD: guarded.best(result.own_scorer),
    }
    return {name: [candidate.text for candidate in candidates] for name, candidates in chosen.items()}


def scored(pairs: list[Pair], outputs: Outputs) -> list[Row]:
    """The first of `outputs` is plain generate() at the narrowest beam."""
    (sources, references), first = sides(pairs), next(iter(outputs.values()))
    return [
        {
            "system": system,
            "num_beams": num_beams,
            **scores(references, texts),
            "copies": sum(map(is_copy, sources, texts)),
            "gain": asdict(gain(references, texts, first)),
        }
        for (system, num_beams), texts in outputs.items()
    ]


def is_copy(source: str, output: str) -> bool:
    """Whether half of all their words are shared: the measure of Ott et al. (2018), which the guard does not use."""
    ours, theirs = set(output.split()), set(source.split())
    return 2 * len(ours & theirs) >= len(ours | theirs)


def as_markdown(rows: list[Row]) -> str:
    def cells(row: Row) -> list[Any]:
        difference = "{value:+.1f} ({low:+.1f} to {high:+.1f})".format(**row["gain"])
        counts = f"{row['length_ratio']:.2f}", row["empty"], row["copies"]
        return [row["num_beams"], row["system"], f"{row['bleu']:.1f}", difference, *counts]

    header = ["beam", "system", "BLEU", "against the first row", "length ratio", "empty", "copies"]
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


def main(argv: list[str] | None = None) -> None:
    args = parse_arguments(argv)
    dev = sample(read_pairs(args.source, args.reference, slice(args.tuning_lines)), args.dev_sentences, args.max_words)
    test = sample(
        read_pairs(args.source, args.reference, slice(args.tuning_lines, None)), args.sentences, args.max_words
    )
    if not dev or not test:
        raise SystemExit(f"{args.source} needs lines both up to line {args.tuning_lines} and after it")
    claim_output(args, free=())
    model, tokenizer = hlr.load_model(args.model, device=args.device, dtype=args.dtype)
    outputs, results = Outputs(), dict[str, list[Row]]()

    def decoded(part: str, pairs: list[Pair], num_beams: int) -> Outputs:
        job = partial(systems, model, tokenizer, result, pairs, num_beams, args.int8)
        return {(name, num_beams): texts for name, texts in kept(args.output / f"{part}-{num_beams}.json", job).items()}

    def report(part: str, pairs: list[Pair], outputs: Outputs) -> None:
        results[part] = scored(pairs, outputs)
        (args.output / "results.json").write_text(json.dumps(results, indent=1))
        print(f"\n## {len(pairs)} sentences\n\n{as_markdown(results[part])}\n", flush=True)
        plot(results[part], f"{args.model}, {len(pairs)} sentences", args.output / f"{part}.png")

    for num_beams in sorted(args.beams):
        options = {"num_beams": num_beams, "prefix": args.prefix, "int8": args.int8, "config": hlr.LengthConfig()}
        options |= {"candidate_file": args.output / f"dev-{num_beams}.jsonl", "resume": True}
        result = hlr.tune(model, tokenizer, *sides(dev), **options)
        print(f"γ = {result.word_reward:.2f}. {result.verdict}", flush=True)
        outputs |= decoded("all", test, num_beams)
    report("all", test, outputs)
    short = [line for line, pair in enumerate(test) if len(pair.source.split()) <= args.widest_max_words]
    if short := short[: args.widest_sentences]:
        pairs = [test[line] for line in short]
        outputs = {key: [texts[line] for line in short] for key, texts in outputs.items()}
        report("widest", pairs, outputs | decoded("widest", pairs, args.widest))


if __name__ == "__main__":
    main()
