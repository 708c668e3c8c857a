"""Which setting to recommend. `tune`, the callback, the report and the model card all take their advice from here."""

import math
from collections.abc import Sequence

from .methods import Method
from .metrics.significance import Gain
from .setting import Setting, describe

WORTHWHILE_GAIN = 0.5  # in BLEU or chrF: a set that could hide a gain of this size is too small
FEWEST_LINES = 200  # a smaller set may hold none of the rare lines, such as copies, that a setting would mend
_TIME_SAVERS = ("fast", "beam_margin", "merge_suffix")


def settings_to_compare(tuned: Setting, method: Method) -> list[Setting]:
    """Simplest first: plain generate(), then each decode with the model's own scorer and with a tuned one."""
    base = tuned.replay
    settings = [Setting(base, None) if tuned.scorer else tuned]  # "auto" may end with plain generate() itself
    if not method.is_judged(base):
        return settings
    for each in [tuned, *map(method.tune, base.trials.values())]:
        untuned = Setting.untuned(each.replay)
        if each is not tuned or (untuned.scorer and method.name != "auto"):  # "auto" has already compared this one
            settings.append(untuned)
        if each.scorer:
            settings.append(each)
    return settings


def best_of(settings: Sequence[Setting], metric: str) -> Setting:
    """Go through the settings in order. A later one wins if it reliably beats both the first and the best so far.

    A setting that saves time need not be better. It must only score no lower.
    """
    best = settings[0]
    for setting in settings[1:]:
        gain = setting.gain_over(best, metric)
        wins = gain.reliable and setting.gain_over(settings[0], metric).reliable
        wins |= gain.value >= 0 and _saves_time(setting) and not _saves_time(best)
        # `gain` is that of the folds' scorers. The scorer that would be saved must not lose on the tuning lines.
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


# The sentences that say what is recommended and why. `plain` is the setting that stands for plain generate().


def use(best: Setting, plain: Setting, metric: str) -> str:
    verdict = f"Use beam {best.config.num_beams} with {best.name}. {_measured(best, plain, metric)}"
    if not best.gain_over(plain, metric).reliable:
        return f"{verdict} It is recommended because it decodes faster and scores no lower."
    untuned = Setting.untuned(best.replay)
    if best.scorer == untuned.scorer or untuned.name == plain.name:
        return verdict
    share = untuned.gain_over(plain, metric)
    return f"{verdict} Without the {describe(best.scorer)}, the gain is {share.value:.2f} {share.metric_name}."


def keep(settings: Sequence[Setting], metric: str) -> tuple[str, int | None]:
    """Why the first setting, plain generate(), stays. Also how many lines would do, if these are too few to tell."""
    plain, *others = settings
    verdict, count = f"Keep {_baseline(plain)} at beam {plain.config.num_beams}.", len(plain.replay)
    if count == 1:
        return f"{verdict} One line cannot show a gain. Tune on at least {FEWEST_LINES} lines.", FEWEST_LINES
    gains = {other.name: other.gain_over(plain, metric) for other in others}
    gains |= {f"the method {name!r}": gain for name, gain in plain.compared.items()}
    name, gain = max(gains.items(), key=lambda item: item[1].high)
    verdict += f" No setting is reliably better. The runner-up is {name}. On held-out lines, it scores {gain}."
    if needed := lines_needed(gain, count):
        size = f"{max(gain.value, WORTHWHILE_GAIN):.1f} {gain.metric_name}"
        verdict += f" {count:,} lines are too few to tell. About {needed:,} lines are enough to show a gain of {size}."
    return verdict, needed


def only_tuned(tuned: Setting, plain: Setting, metric: str) -> str:
    verdict = f"Tuning at beam {tuned.config.num_beams} gave {tuned.name}."
    return f"{verdict} {_measured(tuned, plain, metric) if tuned.held_out else 'One line cannot show a gain.'}"


def as_asked(tuned: Setting, length_ratio: float) -> str:
    return (
        f"Use beam {tuned.config.num_beams} with {tuned.name}. It gives a length ratio of "
        f"{tuned.replay.value('length_ratio', tuned.scorer):.2f}, and you asked for {length_ratio:g}."
    )


def _measured(setting: Setting, plain: Setting, metric: str) -> str:
    gain = setting.gain_over(plain, metric)
    return f"On held-out lines, it scores {gain} against {_baseline(plain)}. That is {gain.verdict}."


def _baseline(plain: Setting) -> str:
    return "plain generate()" + " of each sentence" * plain.config.split_sentences
