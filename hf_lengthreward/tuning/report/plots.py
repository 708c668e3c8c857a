"""The figures as plots. Each has one panel, so that the page can reflow them, and none holds a user's text."""

import io
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .figures import Figures

LABELS = {
    "plain": "plain generate()",
    "none": "no correction",
    "normalisation": "normalisation",
    "reward": "reward",
    "best": "best setting",
}
_STYLES: dict[str, dict[str, Any]] = {  # Okabe and Ito's colours, which stay apart for colour-blind readers
    "plain": {"color": "#555555", "linestyle": ":", "zorder": 3},
    "none": {"color": "#D55E00", "linestyle": "-"},
    "normalisation": {"color": "#009E73", "linestyle": "--"},
    "reward": {"color": "#0072B2", "linestyle": "-"},
}
_METRICS = {"bleu": "BLEU", "length_ratio": "length ratio"}

Plots = Iterator[tuple[str, Any]]  # a file's stem, and the axes


def draw(figures: Figures) -> dict[str, bytes]:
    """Each plot as SVG, by name."""
    images = {}
    with matplotlib.rc_context({"svg.hashsalt": "report", "font.size": 10, "legend.frameon": False}):
        for kind in (_by_beam, _by_reward, _histograms, _by_length, _example):
            for name, axes in kind(figures):
                axes.figure.legend(loc="outside lower center", ncols=2, fontsize=9)
                axes.figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
                images[name] = svg.getvalue()
    return images


def _axes(title: str, xlabel: str, ylabel: str) -> Any:
    axes = Figure(figsize=(4.4, 3.6), layout="constrained").subplots()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.grid(alpha=0.2)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _by_beam(figures: Figures) -> Plots:
    sizes = [beam["num_beams"] for beam in figures["beams"]]
    for metric, label in _METRICS.items():
        axes = _axes(f"{label[0].upper()}{label[1:]} by beam size", "beam size", label)
        for system, style in _STYLES.items():
            values = [beam["systems"][system][metric] for beam in figures["beams"]]
            axes.plot(sizes, values, marker="o", markersize=4, label=LABELS[system], **style)
        axes.set_xscale("log")
        axes.set_xticks(sizes, map(str, sizes))
        axes.minorticks_off()
        yield f"{metric}_by_beam", axes


def _by_reward(figures: Figures) -> Plots:
    colours = matplotlib.colormaps["plasma"](np.linspace(0.05, 0.78, len(figures["beams"])))
    for metric, label in _METRICS.items():
        axes = _axes(f"{label[0].upper()}{label[1:]} by reward", "reward γ", label)
        for beam, colour in zip(figures["beams"], colours, strict=True):
            curve, tuned = beam["reward_curve"], beam["word_reward"]
            marked = {"marker": "o", "markevery": [curve["rewards"].index(tuned)]}
            name = f"beam {beam['num_beams']}: γ = {tuned:.2f}"
            axes.plot(curve["rewards"], curve[metric], color=colour, label=name, **marked)
        if metric == "length_ratio":
            axes.axhline(1, color="#555555", linewidth=0.8)
        yield f"{metric}_by_reward", axes


def _histograms(figures: Figures) -> Plots:
    for beam in figures["beams"]:
        axes = _axes(f"Beam {beam['num_beams']}", "output length / reference length", "sentences")
        histograms = beam["length_ratio_histograms"]
        edges = np.append(histograms["centres"], histograms["centres"][-1] + 0.1) - 0.05
        for system, style in _STYLES.items():
            axes.stairs(histograms["counts"][system], edges, label=LABELS[system], linewidth=1.4, **style)
        axes.set_xticks([0, 0.5, 1, 1.5, 2], ["0", "0.5", "1", "1.5", "2+"])
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        yield f"length_ratios_beam_{beam['num_beams']}", axes


def _by_length(figures: Figures) -> Plots:
    for beam in figures["beams"]:
        axes = _axes(f"Beam {beam['num_beams']}", f"references of up to this many {figures['length_unit']}", "BLEU")
        curves = beam["bleu_by_length"]
        for system, style in _STYLES.items():
            axes.plot(curves["limits"], curves["bleu"][system], marker=".", markersize=3, label=LABELS[system], **style)
        yield f"bleu_by_length_beam_{beam['num_beams']}", axes


def _example(figures: Figures) -> Plots:
    example = figures["example"]
    tuned = example["word_reward"]
    for name, title, reward in (("none", "With no correction", 0), ("reward", f"With γ = {tuned:.2f}", tuned)):
        axes = _axes(title, "tokens, with the end token", "score")
        running, stopping = (np.reshape(example[line], (-1, 2)).T for line in ("running", "stopping"))
        if running.size:
            axes.plot(running[0], running[1] + reward * running[0], color="#0072B2", label="the translation so far")
        scores = stopping[1] + reward * stopping[0]
        axes.plot(stopping[0], scores, "o", markersize=3.5, color="#D55E00", label="stopping here")
        if scores.size:
            ring = {"markersize": 10, "markerfacecolor": "none", "color": "black"}
            axes.plot(stopping[0, scores.argmax()], scores.max(), "o", label="the best place to stop", **ring)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        yield f"stopping_{name}", axes
