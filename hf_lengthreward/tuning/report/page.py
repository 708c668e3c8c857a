"""Writes the report's folder."""

import base64
import json
from importlib import resources
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from hf_lengthreward.core.atomic import write_atomically
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.errors import InputError

from ..setting import translate_command
from .figures import Figures


def check_installed() -> None:
    if missing := [name for name in ("matplotlib", "jinja2") if find_spec(name) is None]:
        raise InputError(f"the report needs {' and '.join(missing)}: pip install {' '.join(missing)}")


def write_page(figures: Figures, directory: str | PathLike[str]) -> Path:
    """Write report.json, config/, plots/ and report.html, and return the path of the last."""
    import jinja2

    from .plots import LABELS, draw

    folder = Path(directory)
    (folder / "plots").mkdir(parents=True, exist_ok=True)
    write_atomically(folder / "report.json", json.dumps(figures, indent=1, allow_nan=False))
    LengthConfig.from_dict(figures["recommendation"]["config"]).save_pretrained(folder / "config")
    images = draw(figures)
    for name, svg in images.items():
        write_atomically(folder / "plots" / f"{name}.svg", svg)
    for stem in ("length_ratios", "bleu_by_length"):  # remove an earlier report's plots for other beam sizes
        for old in (folder / "plots").glob(f"{stem}_beam_*.svg"):
            if old.stem not in images:
                old.unlink()
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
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
