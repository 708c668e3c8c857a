"""From a decode to a `TuneResult`, with its tuned config and its recommended one. No model is needed here."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..config import TuningRecord, search_options
from ..config.tuned_beams import with_tuning
from ..metrics import largest_changes
from ..scorers import LengthNormalizationScorer, LogProbScorer
from . import verdicts
from .advice import best_of, settings_to_compare
from .methods import Method
from .replay import Replay, texts_of
from .result import TuneResult, Weighed
from .setting import Setting


def fit(replay: Replay, method: Method) -> TuneResult:
    return result_and_setting(replay, method)[0]


def result_and_setting(replay: Replay, method: Method) -> tuple[TuneResult, Setting]:
    """Tune on every line, and recommend a setting. The report needs that setting's held-out outputs too."""
    tuned = method.tune(replay)
    systems = {"none": LogProbScorer(), "plain": None, "search": replay.origin.own_scorer, "tuned": tuned.scorer}
    if not replay.has_own_search:
        del systems["search"]
    scores = {name: replay.scores(replay.outputs(system)) for name, system in systems.items()}

    def record(setting: Setting, verdict: str) -> TuningRecord:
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
            tuned_scorer=tuned.scorer,
            verdict=verdict,
            **search_options(setting.config),
        )

    best, gain, weighed, needed = tuned, tuned.gain, {}, None
    if method.length_ratio is not None:
        found = shipped = record(tuned, verdicts.as_asked(tuned, method.length_ratio))
    else:
        settings, metric = settings_to_compare(tuned, method), method.deciding_metric(replay)
        plain = settings[0]

        def advise(among: Sequence[Setting]) -> tuple[Setting, TuningRecord, int | None]:
            best = best_of(among, metric)
            if best is not plain:
                return best, record(best, verdicts.use(best, plain, metric)), None
            verdict, needed = verdicts.keep(among, tuned, metric)
            best = plain if tuned.scorer else tuned  # "auto" may have ended with plain generate() itself
            return best, record(best, verdict), needed

        best, shipped, needed = advise(settings)
        if best.config.split_sentences and not plain.config.split_sentences:  # generate() cannot split
            shipped = replace(shipped, unsplit=advise([s for s in settings if not s.config.split_sentences])[1])
        found = shipped if best is tuned else record(tuned, verdicts.not_recommended(tuned, plain, metric))
        weighed = {option: _weighed(option, settings, best, metric) for option in replay.trials}
        if gain and (best is not tuned or method.name != "auto"):  # "auto" has a wider interval of its own
            gain = best.gain_over(plain, metric)
    asked = method.keep_reward and best is not tuned
    if asked:
        best, gain, shipped = tuned, tuned.gain, found
    notes = [tuned.note, _without_plugin(tuned), _skipped(replay.origin.skipped)]
    result = TuneResult(
        config=with_tuning(replay.config, found),
        method=method.name,
        scores=shipped.scores,
        own_scorer=replay.origin.own_scorer,
        sentences=len(replay),
        skipped=replay.origin.skipped,
        converged=tuned.converged,
        passes=tuned.passes,
        decodes=replay.decodes,
        reachable=tuned.reachable,
        gain=tuned.gain,
        compared=tuned.compared,
        notes=tuple(filter(None, notes)),
        signature=shipped.signature,
        recommended=with_tuning(replay.config, shipped),
        verdict=shipped.verdict + " It is applied because you asked to keep the reward." * asked,
        recommended_gain=gain,
        weighed=weighed,
        extra_lines=replay.extra_lines,
        example=_example(replay, best),
        lines_needed=needed,
    )
    return result, best


def _weighed(option: str, settings: list[Setting], best: Setting, metric: str) -> Weighed:
    trial = settings[0].replay.trials[option]
    own = [setting for setting in settings if setting.replay is trial]
    without = best_of(settings[: settings.index(own[0])], metric)
    gain = (best if best in own else best_of(own, metric)).gain_over(without, metric)
    seconds = (trial.seconds_without, trial.seconds) if trial.seconds_without and trial.seconds else None
    return Weighed(gain, getattr(best.config, option), seconds)


def _example(replay: Replay, applied: Setting) -> dict[str, Any] | None:
    """A typical changed line: the median change in chrF, where a larger change has more weight."""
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


def _without_plugin(tuned: Setting) -> str:
    """A tuned length_penalty works in Transformers' own search too."""
    replay, scorer = tuned.replay, tuned.scorer
    if not isinstance(scorer, LengthNormalizationScorer) or not replay.is_plain or replay.config.search_ratio:
        return ""
    call = replay.generate_call(f"length_penalty={scorer.alpha:g}", "early_stopping=True")
    note = f"To use the tuned length_penalty without this plugin, call {call}."
    theirs = replace(replay.candidates, plain_rule=True).choose(scorer)
    if differing := int((theirs != replay.candidates.choose(scorer)).sum()):
        note += f" On {differing:,} of these lines, that call returns an output that was cut off at the length cap."
    return note


def _skipped(count: int) -> str:
    return f"Skipped {count:,} pair{'s' * (count != 1)} with a blank side." if count else ""
