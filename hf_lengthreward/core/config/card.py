"""A config's model card: Hub metadata, usage, method and results."""

import json
import logging
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import yaml

from ..scorers import BeamScorer, scorer_to_dict
from .data import SHARED, SIDES, changed_options, search_options, task_name

if TYPE_CHECKING:
    from .length_config import LengthConfig

logger = logging.getLogger(__name__)

BEGIN = "<!-- hf-lengthreward: saving the config rewrites the text from here to the closing comment -->"
END = "<!-- hf-lengthreward: end -->"
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_METADATA_BEGIN = "# hf-lengthreward: saving the config rewrites the keys below; put your own above this line\n"
_METADATA_END = "# hf-lengthreward: end\n"
_METRIC_NAMES = {
    "rouge": "ROUGE",
    "rouge_1": "ROUGE-1",
    "rouge_2": "ROUGE-2",
    "rouge_l": "ROUGE-L",
    "bleu": "BLEU",
    "chrf": "chrF",
    "length_ratio": "length ratio",
    "empty": "empty",
    "cut": "cut at the cap",
}
_FORMULAS = {
    "none": "`s`, with no correction",
    "word_reward": "`s + {reward:.3g}·m`, a word reward (Murray and Chiang 2018)",
    "average": "`s / m^{alpha:.3g}`, length normalisation (Jean et al. 2015)",
    "gnmt": "`s / ((5 + m) / 6)^{alpha:.3g}`, GNMT normalisation (Wu et al. 2016)",
    "bounded_reward": "`s + {reward:.3g}·min(m, {ratio:.3g}·n)`, a bounded reward (Huang et al. 2017)",
    "brevity_penalty": "`s / m + min(1 − {ratio:.3g}·n / m, 0)`, brevity-penalty normalisation (Yang et al. 2018)",
}


@dataclass(frozen=True)
class HeldOutResult:
    """Scores on sentences that were not tuned on. `tuned` and `default` map a metric to its value."""

    dataset: str
    sentences: int
    num_beams: int
    tuned: Mapping[str, float]
    default: Mapping[str, float]  # plain generate() at the same beam
    gain: Any  # in BLEU: its `value`, the `low` and `high` ends of its 95% interval, and a `verdict` in words


@dataclass(frozen=True)
class CardDetails:
    """What a card can say beyond what the config records."""

    license: str | None = None  # a Hub licence id, such as "apache-2.0"
    languages: Sequence[str] = ()  # default: the config's source and target language
    tags: Sequence[str] = ()
    tuning_data: str = ""
    held_out: Sequence[HeldOutResult] = field(default=(), kw_only=True)  # not public: for recipes/model_cards.py

    def __post_init__(self) -> None:
        for name in ("languages", "tags"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, (getattr(self, name),))


def updated_card(
    old: bytes, config: "LengthConfig", name: str, details: CardDetails | None, has_module: bool, *, start: bool
) -> str | None:
    """The card `old` with our part brought up to date, or None if it is somebody else's and must be left alone.

    With `start`, our part is also added to a card that has no text yet.
    """
    try:
        text = old.decode(json.detect_encoding(old)).replace("\r\n", "\n")
        front = _FRONT_MATTER.match(text)
        above, _, below = (front[1] if front else "").partition(_METADATA_BEGIN)
        written, _, below = below.partition(_METADATA_END)
        theirs, earlier = (dict(yaml.safe_load(part) or {}) for part in (above + below, written))
    except (ValueError, TypeError, yaml.YAMLError):
        logger.warning("The README.md of %s cannot be read as a model card, so it was left as it is.", name)
        return None
    body = text[front.end() :] if front else text
    if start and not body.strip():
        body = f"\n{BEGIN}{END}\n"
    before, _, rest = body.partition(BEGIN)
    _, end, after = rest.rpartition(END)
    if not end:
        return None
    details = details or CardDetails()
    # The user's own lines are kept as text, comments and all, and their keys win.
    metadata = {key: value for key, value in _metadata(config, name, details, earlier).items() if key not in theirs}
    block = f"{_METADATA_BEGIN}{yaml.safe_dump(metadata, sort_keys=False) if metadata else ''}{_METADATA_END}"
    ours = f"{BEGIN}\n\n{_body(config, name, details, has_module).strip()}\n\n{END}"
    return f"---\n{above}{block}{below}---\n{before}{ours}{after}"


def _metadata(config: "LengthConfig", name: str, details: CardDetails, earlier: dict[str, Any]) -> dict[str, Any]:
    # The Hub refuses a card whose language is not a bare ISO 639 code, or whose base model is not a repo id.
    codes = details.languages or [getattr(task, side) for task in (config, *config.others) for side in SIDES]
    found = (re.fullmatch(r"(?:>>|__)?([a-z]{2,3})(?:[-_<].*)?", code or "") for code in codes)
    languages = list(dict.fromkeys(match[1] for match in found if match))
    models = [m for m in _models(config) if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", m, re.ASCII) and not os.path.exists(m)]
    translates = len(languages) > 1 or bool(config.target_lang) or config.prefix.lower().startswith("translate")
    old_tags = earlier["tags"] if isinstance(earlier.get("tags"), list) else []
    tags = ["hf-lengthreward", "beam-search", *details.tags]
    metadata: dict[str, Any] = {
        "library_name": "hf-lengthreward",
        "pipeline_tag": "translation" if translates else None,
        "license": details.license or earlier.get("license"),
        "language": languages,
        "base_model": models,
        "base_model_relation": "adapter" if models else None,  # or the Hub would list it as a fine-tuned model
        "tags": list(dict.fromkeys(map(str, [*old_tags, *tags]))),
    }
    if results := [_indexed(result, translates) for result in details.held_out]:
        metadata["model-index"] = [{"name": name.rpartition("/")[2], "results": results}]
    return {key: value for key, value in metadata.items() if value}


def _indexed(result: HeldOutResult, translates: bool) -> dict[str, Any]:
    metrics = [
        {"type": metric, "name": f"{_METRIC_NAMES[metric]} (beam {result.num_beams})", "value": round(float(value), 2)}
        for metric, value in result.tuned.items()
        if metric in ("bleu", "chrf")
    ]
    return {
        "task": {"type": "translation" if translates else "text2text-generation"},
        "dataset": {"name": result.dataset, "type": re.sub(r"[^a-z0-9]+", "-", result.dataset.lower()).strip("-")},
        "metrics": metrics,
    }


def _body(config: "LengthConfig", name: str, details: CardDetails, has_module: bool) -> str:
    import jinja2

    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), trim_blocks=True)
    environment.filters.update(text=_text, code=_code_block, literal=_literal, shell=shlex.quote, formula=_formula)
    environment.globals.update(changed_options=changed_options, task_name=task_name, metric_names=_METRIC_NAMES)
    settings = {"num_beams": config.num_beams, **search_options(config)} | {key: getattr(config, key) for key in SHARED}
    settings["rewards"] = config.rewards and config.rewards.name
    return environment.get_template("card.md.jinja").render(
        config=config, name=name, details=details, has_module=has_module, models=_models(config), settings=settings
    )


def _formula(scorer: BeamScorer | None) -> str:
    stored = scorer_to_dict(scorer)
    if stored is None:
        return "the model's own `length_penalty`"
    return _FORMULAS[stored["name"]].format(**stored) if stored["name"] in _FORMULAS else _text(repr(scorer))


def _models(config: "LengthConfig") -> list[str]:
    return list(dict.fromkeys(tuning.model for task in config.tasks for tuning in task.tunings if tuning.model))


def _literal(value: Any) -> str:
    """`value` as Python source."""
    return json.dumps(value) if isinstance(value, str) and value.isascii() else repr(value)


def _code_block(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}{fence}\n"


def _text(text: str) -> str:
    """Make a user's text show as itself in Markdown, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&#~$])", r"\\\1", " ".join(text.splitlines()))
