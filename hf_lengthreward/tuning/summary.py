"""From a decode to a `TuneResult`, with its tuned config and its recommended one. No model is needed here."""

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np

from hf_lengthreward.core.config.data import TuningRecord, search_options, with_tuning
from hf_lengthreward.core.scorers import LengthNormalizationScorer, LogProbScorer

from . import advice
from .advice import best_of, settings_to_compare
from .methods import Method
from .metrics.significance import largest_changes
from .replay import Replay, texts_of
from .result import TuneResult, Weighed
from .setting import Setting


def fit(replay: Replay, method: Method) -> TuneResult:
    return result_and_setting(replay, method)[0]


def result_and_setting(replay: Replay, method: Method) -> tuple[TuneResult, Setting]:
    """Tune on every line, and recommend a setting. The report needs that setting's held-out outputs too."""
    best = tuned = method.tune(replay)
    gain, weighed, needed = tuned.gain, {}, None
    if method.length_ratio is not None:
        found = shipped = _record(tuned, tuned, method, advice.as_asked(tuned, method.length_ratio))
    else:
        settings, metric = settings_to_compare(tuned, method), method.deciding_metric(replay)
        plain, whole_lines = settings[0], [each for each in settings if not each.config.split_sentences]

        def advise(among: list[Setting]) -> tuple[Setting, TuningRecord, int | None]:
            best = best_of(among, metric)
            if best is not plain:
                return best, _record(best, tuned, method, advice.use(best, plain, metric)), None
            verdict, needed = advice.keep(among, metric)
            return plain, _record(plain, tuned, method, verdict), needed

        best, shipped, needed = advise(settings)
        if best.config.split_sentences and whole_lines:  # for generate(), which cannot split
            shipped = replace(shipped, unsplit=advise(whole_lines)[1])
        found = shipped if best is tuned else _record(tuned, tuned, method, advice.only_tuned(tuned, plain, metric))
        weighed = {option: _weighed(option, settings, best, metric) for option in replay.trials}
        if gain and (best is not tuned or method.name != "auto"):  # "auto" has a wider interval of its own
            gain = best.gain_over(plain, metric)
    asked = method.keep_reward and best is not tuned
    if asked:
        best, gain, shipped = tuned, tuned.gain, found
    # With "auto", a method may win on the decode of a trial, such as split lines, though none won without it.
    notes = [
        (method.name == "auto" and best.note) or tuned.note,
        _without_plugin(tuned),
        _skipped(replay.origin.skipped),
    ]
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


def _record(setting: Setting, tuned: Setting, method: Method, verdict: str) -> TuningRecord:
    replay = tuned.replay
    rows = {"none": Setting(replay, LogProbScorer()), "plain": Setting(replay, None)}
    rows |= {"search": Setting.untuned(replay)} if replay.has_own_search else {}
    rows |= {"tuned": tuned} if setting is tuned else {"tuned": tuned, "recommended": setting}
    return TuningRecord(
        num_beams=replay.candidates.search.num_beams,
        scorer=setting.scorer,
        method=method.name,
        model=replay.origin.model,
        revision=replay.origin.revision,
        weights=replay.origin.weights,
        data_fingerprint=hashlib.sha256(json.dumps(vars(replay.pairs)).encode()).hexdigest()[:16],
        sentences=len(replay),
        scores={name: replay.scores(row.replay.outputs(row.scorer)) for name, row in rows.items()},
        signature=replay.references.signature() if replay.pairs.references else "",
        tuned_scorer=tuned.scorer,
        verdict=verdict,
        **search_options(setting.config),
    )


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
