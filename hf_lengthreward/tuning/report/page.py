"""The report's folder: the page, its plots, its data and the recommended config.

Each plot has one panel, so that the page can reflow them, and none holds a user's text.
"""

import base64
import io
import json
from collections.abc import Iterator
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hf_lengthreward.core.atomic import back_up, write_atomically
from hf_lengthreward.core.config.length_config import LengthConfig

from ..learning.summary import sentences_about
from ..result import translate_command
from .figures import CONFIG_FOLDER, Figures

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


def write_page(figures: Figures, directory: str | PathLike[str]) -> Path:
    """Write report.json, config/, plots/ and report.html, and return the path of the last."""
    folder = Path(directory)
    (folder / "plots").mkdir(parents=True, exist_ok=True)
    write_atomically(folder / "report.json", json.dumps(figures, indent=1, allow_nan=False))
    LengthConfig.from_dict(figures["recommendation"]["config"]).save_pretrained(folder / CONFIG_FOLDER)
    images = _draw(figures)
    for name, svg in images.items():
        write_atomically(folder / "plots" / f"{name}.svg", svg)
    for stem in ("length_ratios", "bleu_by_length"):  # remove an earlier report's plots for other beam sizes
        for old in (folder / "plots").glob(f"{stem}_beam_*.svg"):
            if old.stem not in images:
                back_up(old)
                old.unlink()
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.globals["sentences_about"] = sentences_about
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    encoded = {name: base64.b64encode(svg).decode() for name, svg in images.items()}
    html = template.render(
        figures, images=encoded, labels=LABELS, command=_command(figures, folder), headline=headline(figures)
    )
    write_atomically(folder / "report.html", html.encode(errors="replace"))
    return folder / "report.html"


def _command(figures: Figures, folder: Path) -> str:
    """The `translate` command that gives the outputs that were scored for the recommendation."""
    options = {"model": figures["model"] or "MODEL", "config": f"{folder}/config", "revision": figures["revision"]}
    options |= {name: value for name, value in figures["decoded_with"].items() if value != "float32"}
    return translate_command(options)


def headline(figures: Figures) -> str:
    best = figures["recommendation"]
    if best["gain"] or best["num_beams"] == figures["beams"][0]["num_beams"]:
        return best["verdict"]
    return f"Use plain generate() at beam {best['num_beams']}. At that beam, no correction gives a reliable gain."


def _draw(figures: Figures) -> dict[str, bytes]:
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
