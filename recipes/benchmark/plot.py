"""BLEU against time."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from .workloads import Entry

_COLOURS = {"ours": "#0072b2", "ctranslate2": "#d55e00", "transformers": "#555555"}
_STYLES = {"": "o-", "int8": "s--", "fast": "*:", "compile": "^-."}


def draw(points: Mapping[Entry, tuple[float, float]], title: str, path: Path) -> None:
    """`points` has the seconds and the BLEU of each system at each beam."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for system in dict.fromkeys(system for system, _ in points):
        beams = sorted(beam for name, beam in points if name == system)
        family, _, variant = system.partition("-")
        seconds, bleu = zip(*(points[system, beam] for beam in beams), strict=True)
        size = 11 if variant == "fast" else 6
        axes.plot(
            seconds, bleu, _STYLES[variant], color=_COLOURS[family], markersize=size, label=system.replace("-", ", ")
        )
        for beam in beams:
            axes.annotate(str(beam), points[system, beam], xytext=(5, -10), textcoords="offset points", fontsize=8)
    axes.set(xscale="log", xlabel="seconds (each point is marked with its beam)", ylabel="BLEU", title=title)
    low, high = axes.get_xlim()
    ticks = [step * 10**power for power in range(-2, 5) for step in (1, 2, 5) if low < step * 10**power < high]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)
