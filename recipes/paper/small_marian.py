"""Does less training data give a worse beam problem and a larger reward? Train small Marian models and see.

    python -m recipes.paper.small_marian --source pairs.en --reference pairs.fr --output runs/small-marian

The same command goes on after an interruption. docs/measurements.md has the results.
"""

import argparse
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import hf_lengthreward as hlr
from recipes.common import Pair, gain, kept, markdown_table, read_pairs, scores, sides

from .small_marian_training import make_tokenizer, split, train
from .study import claim_output, style_by_beam

SYSTEMS = {"none": "no correction", "plain": "plain generate()", "reward": "tuned reward"}
_NOT_TRAINING = {"percents", "beams", "sentences", "widest_sentences", "only_train"}


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--source", required=True, help="one sentence a line")
    add("--reference", required=True, help="their translations")
    add("--output", type=Path, required=True, help="the folder for the models and the results")
    add("--source-lang", default="en", help="the sources' language")
    add("--target-lang", default="fr", help="the references' language")
    add("--percents", type=int, nargs="+", default=[100, 50, 10], help="shares of the training pairs")
    add("--beams", type=int, nargs="+", default=[10, 100, 1000], help="beam sizes")
    add("--held-out", type=int, default=500, help="sources kept back for tuning, and as many for testing")
    add("--sentences", type=int, default=200, help="of those, how many to decode")
    add("--widest-sentences", type=int, default=50, help="the same, at beams over 100")
    add("--only-train", action="store_true", help="stop once the models are trained")
    add("--pieces", type=int, default=1000, help="SentencePiece pieces for each language")
    add("--width", type=int, default=96, help="the model's width")
    add("--layers", type=int, default=2, help="of the encoder, and of the decoder")
    add("--steps", type=int, default=1800, help="updates on all the data; a share gets its square root's worth")
    add("--train-batch-size", type=int, default=96, help="pairs in an update")
    add("--learning-rate", type=float, default=3e-3, help="at its peak")
    add("--label-smoothing", type=float, default=0.0, help="opus-mt uses 0.1")
    add("--max-tokens", type=int, default=60, help="train on pairs of at most this many tokens, both sides together")
    add("--evaluation-size", type=int, default=100, help="tuning sentences that are used during training")
    add("--bf16", action="store_true", help="train in mixed precision")
    return parser.parse_args(argv)


def decode(folder: Path, beam: int, tuning: list[Pair], test: list[Pair]) -> dict[str, Any]:
    """Tune at this beam, decode the test sentences once, and replay each system."""
    model, tokenizer = hlr.load_model(folder)
    tuned = hlr.tune(model, tokenizer, *sides(tuning), num_beams=beam)
    found = hlr.Translator(model, tokenizer, tuned.config, faithful=False).candidates(sides(test)[0])
    assert tuned.config.scorer is not None
    chosen: dict[str, list[Any]] = {
        "none": found.best(hlr.LogProbScorer()),
        "plain": [sentence.plain for sentence in found],
        "reward": found.best(tuned.config.scorer),
    }
    outputs = {system: [candidate.text for candidate in candidates] for system, candidates in chosen.items()}
    return {"word_reward": tuned.word_reward, "outputs": outputs}


def score(decoded: dict[str, Any], test: list[Pair], target_lang: str) -> dict[str, Any]:
    references = sides(test)[1]
    outputs = {system: texts[: len(test)] for system, texts in decoded["outputs"].items()}
    return {
        "sentences": len(test),
        "word_reward": decoded["word_reward"],
        "chrf_gain": vars(gain(references, outputs["reward"], outputs["plain"], "chrf")),
        **{system: scores(references, texts, target_lang) for system, texts in outputs.items()},
    }


def table(rows: list[dict[str, Any]]) -> str:
    """Each system's cell is BLEU / chrF (length ratio)."""
    header = ["data", "beam", "γ", *SYSTEMS.values(), "empty without correction", "chrF, reward − plain"]
    lines = []
    for row in rows:
        cells = ["{bleu:.1f} / {chrf:.1f} ({length_ratio:.2f})".format(**row[system]) for system in SYSTEMS]
        difference = "{value:+.1f} ({low:+.1f} to {high:+.1f})".format(**row["chrf_gain"])
        empty = f"{row['none']['empty'] / row['sentences']:.0%}"
        lines.append([f"{row['percent']}%", str(row["beam"]), f"{row['word_reward']:.2f}", *cells, empty, difference])
    return markdown_table(header, lines)


def plot(rows: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    percents = sorted({row["percent"] for row in rows})
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for axes, percent in zip(figure.subplots(1, len(percents), sharey=True, squeeze=False)[0], percents, strict=True):
        own = [row for row in rows if row["percent"] == percent]
        beams = [row["beam"] for row in own]
        for (system, label), colour, marker in zip(
            SYSTEMS.items(), ("#D55E00", "#555555", "#0072B2"), "vso", strict=True
        ):
            axes.plot(beams, [row[system]["length_ratio"] for row in own], color=colour, marker=marker, label=label)
        style_by_beam(axes, beams)
        axes.set_title(f"{percent}% of the data", fontsize=10)
    figure.axes[0].set_ylabel(f"length ratio, {rows[0]['sentences']} sentences")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=130)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    training, tuning, test = split(read_pairs(args.source, args.reference), args.held_out)
    claim_output(args, free=_NOT_TRAINING)
    tokenizer = make_tokenizer(training, args.output / "tokenizer", args)  # one for all, so that rewards compare
    folders = {percent: args.output / f"model-{percent}" for percent in args.percents}
    for percent, folder in folders.items():
        if not (folder / "trainer_state.json").exists():
            train(training, tuning, tokenizer, percent, folder, args)
    if args.only_train:
        return
    counts = {beam: min(len(test), args.widest_sentences if beam > 100 else args.sentences) for beam in args.beams}
    decoded = {
        (percent, beam): kept(
            args.output / f"model-{percent}-beam-{beam}-sentences-{count}.json",
            partial(decode, folders[percent], beam, tuning[:count], test[:count]),
        )
        for percent in sorted(folders)
        for beam, count in sorted(counts.items())
    }
    results = []
    for count in sorted(set(counts.values()), reverse=True):  # beams compare only on the same sentences
        rows = [
            {"percent": percent, "beam": beam, **score(outcome, test[:count], args.target_lang)}
            for (percent, beam), outcome in decoded.items()
            if counts[beam] >= count
        ]
        print(f"\n{count} test sentences, BLEU / chrF (length ratio)\n\n{table(rows)}")
        results += rows
    plot(rows, args.output / "length-ratio.png")  # the last table has every beam
    (args.output / "results.json").write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    try:
        main()
    except (hlr.InputError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
