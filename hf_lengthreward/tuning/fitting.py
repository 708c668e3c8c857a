"""From a decode to a tuned config. No model is needed here."""

import hashlib
import json
from dataclasses import replace

from ..config import LengthConfig, TuningRecord
from ..metrics import Gain
from ..scorers import LengthNormalizationScorer, LogProbScorer
from .methods import Method
from .replay import Replay
from .result import TuneResult
from .selection import Selection, is_plain, select, with_plain_search


def fit(replay: Replay, method: Method) -> TuneResult:
    """Tune on every sentence, and say by cross-validation what that is worth."""
    return summarise(replay, method, select(replay, method))


def summarise(replay: Replay, method: Method, selection: Selection) -> TuneResult:
    found, scorer, config = selection.found, selection.found.scorer, replay.config
    if scorer is None and not is_plain(config):
        config = replace(with_plain_search(config), tunings=())  # those were for the search that is dropped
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
    config = config.with_tuning(record)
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
        gain=selection.gain,
        compared=selection.compared,
        notes=tuple(
            filter(None, [found.note, _advice(replay, config, selection.gain), _skipped(replay.origin.skipped)])
        ),
        signature=record.signature,
    )


def _advice(replay: Replay, config: LengthConfig, gain: Gain | None) -> str:
    if gain and gain.verdict == "a reliable loss":
        return "Plain generate() did better. The method 'auto' keeps the model's own setting unless another beats it."
    scorer = config.scorer
    if not isinstance(scorer, LengthNormalizationScorer) or not is_plain(config) or config.search_ratio:
        return ""
    call = replay.generate_call(f"length_penalty={scorer.alpha:g}", "early_stopping=True")
    theirs = replace(replay.candidates, plain_rule=True).choose(scorer)
    if differing := int((theirs != replay.candidates.choose(scorer)).sum()):
        return f"Without this plugin: {call}. There, outputs that run to the cap win on {differing:,} of these lines."
    return f"Without this plugin: {call}."


def _skipped(count: int) -> str:
    return f"Skipped {count:,} pair{'s' * (count != 1)} with a blank side." if count else ""
