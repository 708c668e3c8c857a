"""From a decode to a tuned config. No model is needed here."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace

from ..config import LengthConfig, TuningRecord
from ..metrics import Gain
from ..scorers import BeamScorer, LengthNormalizationScorer, LogProbScorer
from ..settings import SearchSettings
from .methods import COMPARED_BY_AUTO, Method
from .perceptron import Fit
from .replay import ALL, Replay
from .result import TuneResult
from .validation import gain_over_plain, held_out_outputs


def fit(replay: Replay, method: Method) -> TuneResult:
    """Tune on every sentence, and say by cross-validation what that is worth."""
    method.check(bool(replay.pairs.references), replay.config.beam_style)
    gain: Gain | None = None
    compared: dict[str, Gain] = {}
    scorer: BeamScorer | None
    if method.name == "auto":
        found, gain, compared = _auto(replay)
        scorer = found.scorer if gain or not _is_plain(replay.config) else None
    else:
        tuner = method.tuner(replay)
        found = tuner(ALL)
        scorer = found.scorer
        if replay.pairs.references and len(replay) > 1:
            gain = gain_over_plain(replay, held_out_outputs(replay, tuner), method.metric)
    systems = {"none": LogProbScorer(), "plain": None, "tuned": scorer}
    scores = {name: replay.scores(replay.outputs(system)) for name, system in systems.items()}
    record = TuningRecord(
        num_beams=replay.candidates.settings.num_beams,
        scorer=scorer,
        search_ratio=replay.config.search_ratio if scorer else 0.0,
        method=method.name,
        model=replay.origin.model,
        revision=replay.origin.revision,
        data_fingerprint=hashlib.sha256(json.dumps(vars(replay.pairs)).encode()).hexdigest()[:16],
        sentences=len(replay),
        scores=scores,
        signature=replay.references.signature() if replay.pairs.references else "",
    )
    config = replay.config.with_tuning(record)
    return TuneResult(
        config=config,
        method=method.name,
        scores=scores,
        own_scorer=replay.origin.own_scorer,
        sentences=len(replay),
        skipped=replay.origin.skipped,
        converged=found.converged,
        passes=found.passes,
        decodes=replay.decodes,
        reachable=found.reachable,
        gain=gain or max(compared.values(), key=lambda other: other.value, default=None),
        compared=compared,
        notes=tuple(filter(None, [found.note, _advice(config, gain), _skipped(replay.origin.skipped)])),
        signature=record.signature,
    )


def _auto(replay: Replay) -> tuple[Fit, Gain | None, dict[str, Gain]]:
    """The method with the best held-out gain that is reliable, and that gain; else the model's own scorer."""
    tuners = {name: Method(name).tuner(replay) for name in COMPARED_BY_AUTO} if len(replay) > 1 else {}
    confidence = 1 - 0.05 / len(COMPARED_BY_AUTO)  # Bonferroni: the best of several tries is flattered by luck
    gains = {
        name: gain_over_plain(replay, held_out_outputs(replay, tuner), "bleu", confidence)
        for name, tuner in tuners.items()
    }
    if winner := best_method(gains):
        found = tuners[winner](ALL)
        return replace(found, note=f"Chose the method {winner!r}. {found.note}".strip()), gains[winner], gains
    note = "No reliable gain from any method, so the model's own setting was kept."
    return Fit(replay.origin.own_scorer, note=note), None, gains


def best_method(gains: Mapping[str, Gain]) -> str | None:
    return max((name for name in gains if gains[name].reliable), key=lambda name: gains[name].value, default=None)


def _is_plain(config: LengthConfig) -> bool:
    """Whether, `search_ratio` aside, the search is Transformers' own. If not, the user asked for it, so it stays."""
    settings = config.settings()
    return settings == SearchSettings(settings.num_beams, search_ratio=settings.search_ratio)


def _advice(config: LengthConfig, gain: Gain | None) -> str:
    if gain and gain.verdict == "a reliable loss":
        return "Plain generate() did better. The method 'auto' keeps the model's own setting unless another beats it."
    if isinstance(config.scorer, LengthNormalizationScorer) and _is_plain(config) and not config.search_ratio:
        options = f"num_beams={config.num_beams}, length_penalty={config.scorer.alpha:g}, early_stopping=True"
        return f"Without this plugin: generate({options})."
    return ""


def _skipped(count: int) -> str:
    return f"Skipped {count:,} pair{'s' * (count != 1)} with a blank side." if count else ""
