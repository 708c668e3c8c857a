"""From a decode to a tuned config. No model is needed here."""

import hashlib
import json
from dataclasses import replace

from ..config import LengthConfig, TuningRecord, changed_options, search_options
from ..config.retuning import with_tuning
from ..metrics import Gain
from ..scorers import LengthNormalizationScorer, LogProbScorer
from .methods import Method
from .replay import Replay
from .result import TuneResult
from .selection import Selection, has_own_search, is_plain, select, with_plain_search


def fit(replay: Replay, method: Method) -> TuneResult:
    """Tune on every sentence, and say by cross-validation what that is worth."""
    return summarise(replay, method, select(replay, method))


def summarise(replay: Replay, method: Method, selection: Selection) -> TuneResult:
    found, scorer, config = selection.found, selection.found.scorer, replay.config
    systems = {"none": LogProbScorer(), "plain": None, "search": replay.origin.own_scorer, "tuned": scorer}
    if not has_own_search(replay):
        del systems["search"]
    search = config if scorer else with_plain_search(config)
    scores = {name: replay.scores(replay.outputs(system)) for name, system in systems.items()}
    record = TuningRecord(
        num_beams=replay.candidates.search.num_beams,
        scorer=scorer,
        method=method.name,
        model=replay.origin.model,
        revision=replay.origin.revision,
        weights=replay.origin.weights,
        data_fingerprint=hashlib.sha256(json.dumps(vars(replay.pairs)).encode()).hexdigest()[:16],
        sentences=len(replay),
        scores=scores,
        signature=replay.references.signature() if replay.pairs.references else "",
        **search_options(search),
    )
    config = with_tuning(config, record)
    notes = [
        found.note,
        _credit(replay, selection),
        _advice(replay, config, selection.gain),
        _skipped(replay.origin.skipped),
    ]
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
        notes=tuple(filter(None, notes)),
        signature=record.signature,
    )


def _credit(replay: Replay, selection: Selection) -> str:
    """A scorer gets no credit for what the copy guard did."""
    if (gain := selection.over_search) is None:
        return ""
    search = changed_options(replay.config, "search_ratio")
    return f"That includes what {search} does. Against the search alone, held out: {gain}: {gain.verdict}."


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
