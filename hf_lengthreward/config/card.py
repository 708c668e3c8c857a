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
from .data import ConfigData, TuningRecord, changed_options, search_options

if TYPE_CHECKING:  # loading a config should not wait for sacreBLEU
    from ..metrics import Gain

logger = logging.getLogger(__name__)

BEGIN = "<!-- hf-lengthreward: saving the config rewrites the text from here to the closing comment -->"
END = "<!-- hf-lengthreward: end -->"
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_METADATA_BEGIN = "# hf-lengthreward: saving the config rewrites the keys below; put your own above this line\n"
_METADATA_END = "# hf-lengthreward: end\n"
_SYSTEM_NAMES = {"none": "no correction", "plain": "plain generate()", "search": "the search alone", "tuned": "tuned"}
_METRIC_NAMES = {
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
    gain: "Gain"  # in BLEU, at 95%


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
    old: bytes, config: ConfigData, name: str, details: CardDetails | None, has_module: bool, *, start: bool
) -> str | None:
    """The card `old` with our part brought up to date, or None if it is somebody else's and must be left alone.

    With `start`, a card that has no text yet becomes ours.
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
    sections = [_summary(config), _usage(config, name, has_module), _method(config), _results(config, details)]
    ours = "\n\n".join([BEGIN, *filter(None, sections), END])
    return f"---\n{above}{block}{below}---\n{before}{ours}{after}"


def _metadata(config: ConfigData, name: str, details: CardDetails, earlier: dict[str, Any]) -> dict[str, Any]:
    # The Hub refuses a card whose language is not a bare ISO 639 code, or whose base model is not a repo id.
    codes = details.languages or (config.source_lang, config.target_lang)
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


def _summary(config: ConfigData) -> str:
    models = " and ".join(map(_text, _models(config)))
    return (
        f"# Length correction{' for ' + models if models else ''}\n\n"
        "Beam search settings for the `hf-lengthreward` plugin for Transformers. There are no weights here."
    )


def _usage(config: ConfigData, name: str, has_module: bool) -> str:
    model = next(iter(_models(config)), "your-model")
    python = [
        "import hf_lengthreward as hlr",
        "from transformers import AutoModelForSeq2SeqLM, AutoTokenizer",
        "",
        f"model = AutoModelForSeq2SeqLM.from_pretrained({_literal(model)})",
        f"tokenizer = AutoTokenizer.from_pretrained({_literal(model)})",
        f'print(hlr.Translator(model, tokenizer, config={_literal(name)})(["Good morning."]))',
        "",
        f"hlr.enable(model, {_literal(name)})  # model.generate() now uses these settings",
    ]
    command = ["hf-lengthreward", "translate", "--model", model, "--config", name, "--input", "source.txt"]
    parts = ["## Usage", _code_block("python", "\n".join(python)), _code_block("sh", shlex.join(command))]
    if has_module:
        call = f"model.generate(**batch, custom_generate={_literal(name)}, trust_remote_code=True)"
        parts += ["Or for one call, with the plugin installed:", _code_block("python", call)]
    if config.prefix or config.source_lang or config.target_lang:
        parts.append("`generate()` sees only tokens: there, adding the prefix or the language codes is up to you.")
    return "\n\n".join(parts)


def _method(config: ConfigData) -> str:
    settings = {
        "num_beams": config.num_beams,
        **search_options(config),
        "search_ratio": round(config.search_ratio, 3),
        "prefix": config.prefix or None,
        "source_lang": config.source_lang,
        "target_lang": config.target_lang,
    }
    rows = [[f"`{key}`", _text(_literal(value))] for key, value in settings.items() if value is not None]
    return (
        f"## Method\n\nFinished hypotheses are ranked by {_formula(config.scorer)}. Here `s` is the log-probability, "
        f"`m` counts the generated tokens and `n` the source tokens.\n\n{_table(['setting', 'value'], rows)}"
    )


def _results(config: ConfigData, details: CardDetails) -> str:
    parts = [*map(_held_out, details.held_out), *(_tuning(tuning, details) for tuning in config.tunings)]
    return "\n\n".join(["## Results", *(parts or ["These settings were not tuned, and no scores are recorded."])])


def _held_out(result: HeldOutResult) -> str:
    return (
        f"### Beam {result.num_beams}, held out\n\n"
        f"{_text(result.dataset)}: {result.sentences:,} sentences that were not tuned on.\n\n"
        f"{_score_table({'plain generate()': result.default, 'this config': result.tuned})}\n\n"
        f"BLEU changes by {result.gain.value:+.2f} "
        f"(95% paired bootstrap interval {result.gain.low:+.2f} to {result.gain.high:+.2f}): {result.gain.verdict}."
    )


def _tuning(tuning: TuningRecord, details: CardDetails) -> str:
    facts = {
        "Ranking": _formula(tuning.scorer),
        "`search_ratio`": f"{tuning.search_ratio:.3g}",
        "Other search options": _text(changed_options(tuning, "search_ratio")),
        "Tuner": _text(tuning.method),
        "Data": _text(", ".join(filter(None, [details.tuning_data, f"{tuning.sentences:,} sentences"]))),
        "Fingerprint of the data": _text(tuning.data_fingerprint),
        "Model": _text(" at revision ".join(filter(None, [tuning.model, tuning.revision]))),
        "sacreBLEU signature": _text(tuning.signature),
    }
    parts = [f"### Beam {tuning.num_beams}, tuning", "\n".join(f"- {k}: {v}" for k, v in facts.items() if v)]
    if tuning.scores:
        parts += [
            "Scores on the tuning data:",
            _score_table({_SYSTEM_NAMES.get(k, k): v for k, v in tuning.scores.items()}),
        ]
    return "\n\n".join(parts)


def _formula(scorer: BeamScorer | None) -> str:
    stored = scorer_to_dict(scorer)
    if stored is None:
        return "the model's own `length_penalty`"
    return _FORMULAS[stored["name"]].format(**stored) if stored["name"] in _FORMULAS else _text(repr(scorer))


def _score_table(scores: Mapping[str, Mapping[str, float]]) -> str:
    metrics = list(dict.fromkeys(metric for row in scores.values() for metric in row))
    rows = [[_text(system), *(_number(m, row.get(m)) for m in metrics)] for system, row in scores.items()]
    return _table(["", *(_text(_METRIC_NAMES.get(metric, metric)) for metric in metrics)], rows)


def _number(metric: str, value: float | None) -> str:
    if value is None:
        return ""
    return format(value, {"length_ratio": ".3f", "empty": "g", "cut": "g"}.get(metric, ".2f"))


def _models(config: ConfigData) -> list[str]:
    return list(dict.fromkeys(tuning.model for tuning in config.tunings if tuning.model))


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _literal(value: Any) -> str:
    """`value` as Python source."""
    return json.dumps(value) if isinstance(value, str) and value.isascii() else repr(value)


def _code_block(language: str, code: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def _text(text: str) -> str:
    """Make a user's text show as itself in Markdown, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&#~$])", r"\\\1", " ".join(text.splitlines()))
