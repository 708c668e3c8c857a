"""Turn the runs that `compare` wrote into Markdown tables by sentence length, and a plot of the bounds closing."""

import argparse
import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

import numpy as np

from hf_lengthreward.errors import InputError
from recipes.classical import options
from recipes.classical.runs import Run, read_runs

_LENGTHS = {"1-10": range(1, 11), "11-20": range(11, 21), "21+": range(21, 10**9)}
_SAME = 1e-5  # HiGHS's tolerances are about 1e-6
Sentence = dict[str, Run]  # by method


def group(runs: list[Run]) -> list[Sentence]:
    """Each sentence's latest run of each method."""
    if len({run.settings for run in runs}) > 1:
        raise InputError("the runs are of more than one model or input")
    sentences: dict[int, Sentence] = {}
    for run in runs:
        sentences.setdefault(run.line, {})[run.method] = run
    return list(sentences.values())


def table(sentences: list[Sentence]) -> Iterator[str]:
    """Compare the methods on the sentences that all of them ran on. A late or empty-handed run never ends."""
    methods = list(dict.fromkeys(method for sentence in sentences for method in sentence))
    yield "| words | sentences | method | median seconds | found a translation | certified | optimal |"
    yield "| --- | --- | --- | --- | --- | --- | --- |"
    for name, lengths in _LENGTHS.items():
        rows = [s for s in sentences if len(s) == len(methods) and s[methods[0]].words in lengths]
        optima = [max((run.score for run in row.values() if run.certified), default=math.inf) for row in rows]
        for method in methods if rows else ():
            runs, limit = [row[method] for row in rows], min(run.time_limit for row in rows for run in row.values())
            seconds = median(run.seconds if _ended(run, limit) else math.inf for run in runs)
            certified = sum(run.certified and _ended(run, limit) for run in runs)
            optimal = sum(_held(run, limit) >= best - _SAME for run, best in zip(runs, optima, strict=True))
            shown = f"{seconds:.3f}" if seconds < math.inf else f"over {limit:g}"
            found = sum(_held(run, limit) > -math.inf for run in runs)
            shares = " | ".join(f"{count / len(runs):.0%}" for count in (found, certified, optimal))
            yield f"| {name} | {len(runs)} | {method} | {shown} | {shares} |"


def _ended(run: Run, limit: float) -> bool:
    return run.found and run.seconds <= limit and (run.certified or run.method != "ilp")


def _held(run: Run, limit: float) -> float:
    """The best score that the run had when the time was up. HiGHS hands its best one over a moment later."""
    if run.method == "ilp" and run.time_limit <= limit:
        return run.score
    earlier = [lower for lower, _, _, seconds in run.rounds if seconds <= limit]
    return run.score if run.seconds <= limit else max(earlier, default=-math.inf)


def coverage(sentences: list[Sentence]) -> Iterator[str]:
    """OptBeam on every sentence that it ran on."""
    yield "| words | sentences | certified | median edges | median seconds to build | to solve | longest to solve |"
    yield "| --- | --- | --- | --- | --- | --- | --- |"
    for name, lengths in _LENGTHS.items():
        if runs := [s["optbeam"] for s in sentences if "optbeam" in s and s["optbeam"].words in lengths]:
            edges, build, solve = np.median([(run.edges, run.build_seconds, run.seconds) for run in runs], axis=0)
            times = f"{build:.2f} | {solve:.2f} | {max(run.seconds for run in runs):.1f}"
            yield f"| {name} | {len(runs)} | {sum(run.certified for run in runs)} | {edges:,.0f} | {times} |"


def speed(sentences: list[Sentence]) -> Iterator[str]:
    pairs = [(s["optbeam"], s["ilp"]) for s in sentences if "optbeam" in s and "ilp" in s]
    if pairs:
        alone = median(min(ilp.seconds, ilp.time_limit) / ours.seconds * ours.certified for ours, ilp in pairs)
        whole = median(
            (min(ilp.seconds, ilp.time_limit) + ours.build_seconds)
            / (ours.seconds + ours.build_seconds)
            * ours.certified
            for ours, ilp in pairs
        )
        yield f"The integer program finished {sum(ilp.certified for _, ilp in pairs)} of {len(pairs)} sentences."
        yield f"OptBeam's median speed is at least {alone:.1f} times its speed, or {whole:.1f} times with building."


def conflicts(sentences: list[Sentence]) -> list[Run]:
    """The runs with a certified score or an upper bound that another run of the same sentence beat."""
    return [
        run
        for sentence in sentences
        for run in sentence.values()
        if any(other.score > _ceiling(run) + _SAME for other in sentence.values())
    ]


def _ceiling(run: Run) -> float:
    return min([run.score if run.certified else math.inf, *(upper for _, upper, _, _ in run.rounds)])


def plot(sentences: list[Sentence], path: Path) -> None:
    """Both bounds round by round, for the three certified sentences that took the most rounds."""
    from matplotlib.figure import Figure

    runs = [s["optbeam"] for s in sentences if "optbeam" in s and s["optbeam"].certified]
    if not runs:
        raise InputError("there is no certified run of optbeam to plot")
    runs = sorted(runs, key=lambda run: (len(run.rounds), run.words))[-3:]
    figure = Figure(figsize=(3.4 * len(runs), 3), layout="constrained")
    for axes, run in zip(figure.subplots(1, len(runs), squeeze=False)[0], runs, strict=True):
        lower, upper, widths, _ = np.array(run.rounds).T
        rounds = np.arange(len(widths))
        axes.axhline(0, color="0.7", linewidth=0.8)
        axes.plot(rounds, upper - run.score, "o-", label="upper bound")
        axes.plot(rounds, lower - run.score, "s--", label="best valid path")
        axes.set_xticks(rounds, [f"{width:.0f}" for width in widths], rotation=45)
        axes.set(title=f"line {run.line}, {run.words} words", xlabel="beam width of each round")
    figure.axes[0].set_ylabel("score − optimum")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=100)


def summarise(args: argparse.Namespace) -> int:
    if not (sentences := group(read_runs(args.runs))):
        raise InputError(f"{args.runs} holds no runs")
    wrong = conflicts(sentences)
    print(*table(sentences), "", *coverage(sentences), "", *speed(sentences), sep="\n")
    if unknown := sum(not any(run.certified for run in sentence.values()) for sentence in sentences):
        print(f"No method certified {unknown} sentence(s), so no result for them counts as optimal.")
    print(
        "Certified scores and upper bounds that another method beat:",
        [(run.line, run.method) for run in wrong] or "none",
    )
    if args.plot:
        plot(sentences, args.plot)
    return 1 if wrong else 0


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m recipes.classical.summary", description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--plot", type=Path, help="an image file to write")
    return options.run(summarise, parser.parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
