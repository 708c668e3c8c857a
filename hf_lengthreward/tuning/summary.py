"""From a decode to a tuned config and a recommended one. No model is needed here."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np

from ..config import LengthConfig, TuningRecord, changed_options, search_options
from ..config.tuned_beams import with_tuning
from ..metrics import largest_changes
from ..scorers import LengthNormalizationScorer, LogProbScorer
from .advice import Advice, Setting, advise
from .methods import Method
from .replay import Replay, texts_of
from .result import TuneResult
from .selection import Selection, has_own_search, is_plain, select


def fit(replay: Replay, method: Method) -> TuneResult:
    """Tune on every sentence, and say by cross-validation what that is worth."""
    selection = select(replay, method)
    return summarise(replay, method, selection, advise(replay, method, selection))


def summarise(replay: Replay, method: Method, selection: Selection, advice: Advice) -> TuneResult:
    found, tuned, best = selection.found, advice.tuned, advice.best
    systems = {"none": LogProbScorer(), "plain": None, "search": replay.origin.own_scorer, "tuned": found.scorer}
    if not has_own_search(replay):
        del systems["search"]
    scores = {name: replay.scores(replay.outputs(system)) for name, system in systems.items()}

    def record(setting: Setting) -> TuningRecord:
        own = {} if setting is tuned else {"recommended": replay.scores(setting.replay.outputs(setting.scorer))}
        return TuningRecord(
            num_beams=replay.candidates.search.num_beams,
            scorer=setting.scorer,
            method=method.name,
            model=replay.origin.model,
            revision=replay.origin.revision,
            weights=replay.origin.weights,
            data_fingerprint=hashlib.sha256(json.dumps(vars(replay.pairs)).encode()).hexdigest()[:16],
            sentences=len(replay),
            scores=scores | own,
            signature=replay.references.signature() if replay.pairs.references else "",
            tuned_scorer=found.scorer,
            verdict=advice.verdicts[setting],
            unsplit=record(advice.unsplit) if setting is best and advice.unsplit else None,
            **search_options(setting.config),
        )

    applied = tuned if method.keep_reward else best
    config, shipped = with_tuning(replay.config, record(tuned)), record(applied)
    verdict = shipped.verdict + " It is applied, as asked." * (applied is not best)
    notes = [found.note, _credit(replay, selection), _without_plugin(replay, config), _skipped(replay.origin.skipped)]
    return TuneResult(
        config=config,
        method=method.name,
        scores=shipped.scores,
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
        signature=shipped.signature,
        recommended=with_tuning(replay.config, shipped),
        verdict=verdict,
        recommended_gain=advice.gain if applied is best else selection.gain,
        weighed=advice.weighed,
        extra_lines=replay.extra_lines,
        example=_example(replay, applied),
    )


def _example(replay: Replay, applied: Setting) -> dict[str, Any] | None:
    """The median of the changes, each weighed by its size: a line of the kind that moves the scores, up or down."""
    if not replay.pairs.references:
        return None
    before, after = texts_of(replay.outputs(None)), texts_of(applied.replay.outputs(applied.scorer))
    if not (changes := sorted(largest_changes(replay.references, before, after), key=lambda each: each.chrf_change)):
        return None
    sizes = np.cumsum([abs(change.chrf_change) for change in changes])
    median = changes[np.searchsorted(sizes, sizes[-1] / 2)]
    texts = {"source": replay.pairs.sources[median.index], "before": median.before, "after": median.after}
    better, worse = (sum(sign * change.chrf_change > 0 for change in changes) for sign in (1, -1))
    return texts | {"changed_lines": len(changes), "better": better, "worse": worse}


def _credit(replay: Replay, selection: Selection) -> str:
    """A scorer gets no credit for what the copy guard did."""
    if (gain := selection.over_search) is None:
        return ""
    search = changed_options(replay.config, "search_ratio", "split_sentences")
    return f"That includes what {search} does. Against the search alone, held out: {gain}: {gain.verdict}."


def _without_plugin(replay: Replay, config: LengthConfig) -> str:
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
