"""Which setting to use, and why. `tune`, the callback, the report and the model card all take their advice from here.

The settings are lined up from the simplest, plain generate(), to the most involved. A later one replaces the best so
far only if it is reliably better on held-out lines. Where `Translator` would split the lines by default, that default
comes first instead, and `generate()`, which cannot split, gets a choice of its own. No model is needed here.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hf_lengthreward.core.config.data import TuningRecord, search_options, with_tuning
from hf_lengthreward.core.scorers import LengthNormalizationScorer, LogProbScorer

from .learning.summary import summarize
from .methods import Method
from .metrics.significance import Gain, largest_changes
from .replay import TRIED, UNSPLIT, Replay, Setting, describe, texts_of
from .result import TuneResult, Weighed

WORTHWHILE_GAIN = 0.5  # in the metric's points: a set that could hide a gain of this size is too small
FEWEST_LINES = 200  # a smaller set may hold none of the rare lines, such as copies, that a setting would mend
_TIME_SAVERS = ("fast", "beam_margin", "merge_suffix")


def recommend(replay: Replay, method: Method) -> tuple[TuneResult, Setting]:
    """Tune on every line and choose a setting. The result describes it; the setting has its held-out outputs."""
    best = tuned = method.tune(replay)
    gain, weighed, needed, learned = tuned.gain, {}, None, None
    if method.length_ratio is not None:
        found = recommended = _record(tuned, tuned, method, _verdict_as_asked(tuned, method.length_ratio))
        if replay.default:  # the ratio must hold for sentences that are split, too
            best = method.tune(replay.default)
            recommended = replace(
                _record(best, tuned, method, _verdict_as_asked(best, method.length_ratio)), unsplit=found
            )
    else:
        settings, metric = _settings_to_compare(tuned, method), method.deciding_metric(replay)
        best, recommended, needed = _choose(settings, tuned, method, metric)
        whole_lines = [each for each in settings if not each.config.split_sentences]
        if best.config.split_sentences and whole_lines:
            recommended = replace(recommended, unsplit=_choose(whole_lines, tuned, method, metric)[1])
        found = recommended
        if best is not tuned:
            found = _record(tuned, tuned, method, _verdict_only_tuned(tuned, settings[0], metric))
        weighed = {option: _weighed(option, settings, best, metric) for option in TRIED if option in replay.trials}
        if "learned_rewards" in weighed:
            learned = summarize(
                *_without_and_with("learned_rewards", settings, best, metric), best.config.learned_rewards
            )
        if gain and (best is not tuned or method.name != "auto"):  # "auto" has a wider interval of its own
            gain = best.gain_over(settings[0], metric)
    asked = method.keep_reward and best is not tuned and method.length_ratio is None
    splits = replay.default if best.config.split_sentences else None
    if asked and (kept := best.replay if best.config.rewards else splits):
        best, metric = method.tune(kept), method.deciding_metric(replay)
        verdict, gain = _verdict_only_tuned(best, settings[0], metric), best.gain_over(settings[0], metric)
        whole = method.tune(replay.trials[UNSPLIT]) if best.config.rewards and UNSPLIT in replay.trials else tuned
        unsplit = _record(whole, tuned, method, _verdict_only_tuned(whole, settings[0], metric))
        recommended = replace(_record(best, tuned, method, verdict), unsplit=unsplit if splits else None)
    elif asked:
        best, gain, recommended = tuned, tuned.gain, found
    skipped = replay.origin.skipped
    notes = [
        # With "auto", a method may win on a trial's decode, such as split lines, though none won on the first decode.
        (method.name == "auto" and best.note) or tuned.note,
        _note_on_length_penalty(tuned),
        skipped and f"Skipped {skipped:,} pair{'s' * (skipped != 1)} with a blank side.",
    ]
    result = TuneResult(
        config=with_tuning(replay.config, found),
        method=method.name_for(replay),
        scores=recommended.scores,
        own_scorer=replay.origin.own_scorer,
        sentences=len(replay),
        skipped=skipped,
        converged=tuned.converged,
        passes=tuned.passes,
        decodes=replay.decodes,
        reachable=tuned.reachable,
        gain=tuned.gain,
        compared=tuned.compared,
        notes=tuple(str(note) for note in notes if note),
        signature=recommended.signature,
        recommended=with_tuning(replay.config, recommended),
        verdict=recommended.verdict + " It is applied because you asked to keep the reward." * asked,
        recommended_gain=gain,
        weighed=weighed,
        extra_lines=replay.extra_lines,
        example=_example(replay, best),
        lines_needed=needed,
        learned=learned,
    )
    return result, best


def _settings_to_compare(tuned: Setting, method: Method) -> list[Setting]:
    """Simplest first: plain generate(), then each decode with the model's own scorer and with a tuned one."""
    base = tuned.replay
    settings = [Setting(base, None) if tuned.scorer else tuned]  # "auto" may end with plain generate() itself
    if not method.is_judged(base):
        return settings
    for each in [tuned, *map(method.tune, base.trials.values())]:
        untuned = Setting.untuned(each.replay)
        if each is not tuned or (untuned.scorer and method.name != "auto"):  # "auto" has already compared this one
            settings.append(untuned)
        # A scorer must earn its own place on top of learned rewards. Else one that drops content can ride on them.
        if each.scorer and (not each.config.rewards or each.gain_over(untuned, method.deciding_metric(base)).reliable):
            settings.append(each)
    return settings


def _choose(
    settings: Sequence[Setting], tuned: Setting, method: Method, metric: str
) -> tuple[Setting, TuningRecord, int | None]:
    """The best setting, its record for the config, and the lines needed if there are too few to tell."""
    order, plain, needed = default_first(settings), settings[0], None
    best = best_of(order, metric)
    if (repaired := best.replay.repaired) and (
        loss := repaired.value(metric, None) - repaired.value(metric, best.scorer)
    ) > 0:
        verdict = f"Keep the default. {_verdict_only_tuned(best, plain, metric)}"
        verdict += f" But the default's repairs gain more without it: on the tuning lines, it costs them {loss:.2f}."
        best = plain
    elif best is order[0] and best is plain:
        verdict, needed = _verdict_keep(settings, metric)
    else:
        verdict = _verdict_use(best, plain, order[0], metric)
    return best, _record(best, tuned, method, verdict), needed


def default_first(settings: Sequence[Setting]) -> list[Setting]:
    """The order for `best_of`. What `Translator` does with no config comes first, so nothing that is worse can win."""
    default = settings[0].replay.default
    first = [each for each in settings if each.replay is default][:1]
    return [*first, *(each for each in settings if each not in first)]


def best_of(settings: Sequence[Setting], metric: str) -> Setting:
    """Go through the settings in order. A later one wins if it reliably beats both the first and the best so far.

    A setting that saves time need not be better. It must only score no lower.
    """
    best = settings[0]
    for setting in settings[1:]:
        gain = setting.gain_over(best, metric)
        wins = gain.reliable and setting.gain_over(settings[0], metric).reliable
        wins |= gain.value >= 0 and _saves_time(setting) and not _saves_time(best)
        # `gain` was measured with each fold's own scorer. The one that is saved must also not lose on the whole set.
        if wins and setting.replay.value(metric, setting.scorer) >= best.replay.value(metric, best.scorer):
            best = setting
    return best


def _saves_time(setting: Setting) -> bool:
    return any(getattr(setting.config, option) for option in _TIME_SAVERS)


def lines_needed(gain: Gain, lines: int) -> int | None:
    """About how many lines would settle a gain that is not reliable on `lines`. None if it is settled already.

    An interval's width falls with the square root of the lines. At the size returned, a true gain as large as the
    measured one, or as WORTHWHILE_GAIN if that is larger, is found reliable four times in five.
    """
    if lines >= FEWEST_LINES and gain.high < WORTHWHILE_GAIN:
        return None
    # A power of 80% needs 2.8 standard errors, and the interval is 2 · 1.96 of them wide.
    estimate = lines * (2.8 / 3.92 * (gain.high - gain.low) / max(gain.value, WORTHWHILE_GAIN)) ** 2
    needed = max(estimate, 2 * lines, FEWEST_LINES)
    unit = 10 ** math.floor(math.log10(needed))
    return math.ceil(needed / unit) * unit


def _verdict_use(best: Setting, plain: Setting, default: Setting, metric: str) -> str:
    """What `best` gains over plain generate(), and how much of that it would gain with no tuned scorer."""
    beam, gain = f"Use beam {best.config.num_beams}", best.gain_over(default, metric)
    if default is not plain and not best.config.split_sentences and gain.reliable:
        verdict = f"{beam} with whole lines{f' and {best.name}' * (best is not plain)}."
        verdict += f" On held-out lines, it scores {gain} against the default, which splits them into sentences."
        return verdict if best is plain else f"{verdict} {_measured(best, plain, metric)}"
    verdict = f"{beam} with {best.name}{', which is the default' * (best is default)}. {_measured(best, plain, metric)}"
    if best is default:
        return f"{verdict} No other setting is reliably better."
    if not gain.reliable:
        return f"{verdict} It is recommended because it decodes faster and scores no lower."
    if best.config.rewards and default is not plain:
        return f"{verdict} Against the default, which splits and repairs lines, it scores {gain}."
    untuned = Setting.untuned(best.replay)
    if best.scorer == untuned.scorer or untuned.name == plain.name:
        return verdict
    share = untuned.gain_over(plain, metric)
    return f"{verdict} Without the {describe(best.scorer)}, the gain is {share.value:.2f} {share.metric_name}."


def _verdict_keep(settings: Sequence[Setting], metric: str) -> tuple[str, int | None]:
    """Why the first setting, plain generate(), stays. Also how many lines would do, if these are too few to tell."""
    plain, *others = settings
    verdict, count = f"Keep {_baseline(plain)} at beam {plain.config.num_beams}.", len(plain.replay)
    if count == 1:
        return f"{verdict} One line cannot show a gain. Tune on at least {FEWEST_LINES} lines.", FEWEST_LINES
    gains = {other.name: other.gain_over(plain, metric) for other in others}
    gains |= {f"the method {name!r}": gain for name, gain in plain.compared.items()}
    name, gain = max(gains.items(), key=lambda item: (item[1].reliable, item[1].high))
    if gain.reliable:  # its folds each had a scorer of their own
        verdict += f" On held-out lines, {name} scores {gain}. But once it is tuned on all lines, it loses on them."
        return verdict, None
    verdict += f" No setting is reliably better. The runner-up is {name}. On held-out lines, it scores {gain}."
    if gain.low > 0:
        verdict += f" That is {gain.verdict}."
    if needed := lines_needed(gain, count):
        size = f"{max(gain.value, WORTHWHILE_GAIN):.1f} {gain.metric_name}"
        verdict += f" {count:,} lines are too few to tell. About {needed:,} lines are enough to show a gain of {size}."
    return verdict, needed


def _verdict_only_tuned(tuned: Setting, plain: Setting, metric: str) -> str:
    verdict = f"Tuning at beam {tuned.config.num_beams} gave {tuned.name}."
    return f"{verdict} {_measured(tuned, plain, metric) if tuned.held_out else 'One line cannot show a gain.'}"


def _verdict_as_asked(tuned: Setting, length_ratio: float) -> str:
    return (
        f"Use beam {tuned.config.num_beams} with {tuned.name}. It gives a length ratio of "
        f"{tuned.replay.value('length_ratio', tuned.scorer):.2f}, and you asked for {length_ratio:g}."
    )


def _measured(setting: Setting, plain: Setting, metric: str) -> str:
    gain = setting.gain_over(plain, metric)
    return f"On held-out lines, it scores {gain} against {_baseline(plain)}. That is {gain.verdict}."


def _baseline(plain: Setting) -> str:
    return "plain generate()" + " of each sentence" * bool(plain.config.split_sentences)


def _record(setting: Setting, tuned: Setting, method: Method, verdict: str) -> TuningRecord:
    """What a config stores about `setting`, with the scores of the settings that it was compared with."""
    replay = tuned.replay
    rows = {"none": Setting(replay, LogProbScorer()), "plain": Setting(replay, None)}
    rows |= {"search": Setting.untuned(replay)} if replay.has_own_search else {}
    rows |= {"tuned": tuned} if setting is tuned else {"tuned": tuned, "recommended": setting}
    # A config decides about splitting only if the two ways were compared, or if the user chose one.
    was_tried = "split_sentences" in replay.trials
    compared: dict[str, Any] = {"split_sentences": bool(setting.config.split_sentences)} if was_tried else {}
    return TuningRecord(
        num_beams=replay.candidates.search.num_beams,
        scorer=setting.scorer,
        method=method.name_for(replay),
        model=replay.origin.model,
        revision=replay.origin.revision,
        weights=replay.origin.weights,
        sketch=replay.origin.sketch,
        data_fingerprint=hashlib.sha256(json.dumps(vars(replay.pairs)).encode()).hexdigest()[:16],
        sentences=len(replay),
        scores={name: replay.scores(row.replay.outputs(row.scorer), method.name) for name, row in rows.items()},
        signature=replay.references.signature() if replay.pairs.references else "",
        tuned_scorer=tuned.scorer,
        verdict=verdict,
        **search_options(setting.config) | compared,
    )


def _without_and_with(option: str, settings: list[Setting], best: Setting, metric: str) -> tuple[Setting, Setting]:
    """The best of the settings that come before an option's trial, and the best of that trial."""
    own = [setting for setting in settings if setting.replay is settings[0].replay.trials[option]]
    without = best_of(default_first(settings[: settings.index(own[0])]), metric)
    return without, best if best in own else best_of(own, metric)


def _weighed(option: str, settings: list[Setting], best: Setting, metric: str) -> Weighed:
    without, with_it = _without_and_with(option, settings, best, metric)
    trial, gain = with_it.replay, with_it.gain_over(without, metric)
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


def _note_on_length_penalty(tuned: Setting) -> str:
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
