"""The sentences that say what is recommended and why. `plain` is the setting that stands for plain generate()."""

from collections.abc import Sequence

from .advice import FEWEST_LINES, WORTHWHILE_GAIN, lines_needed
from .descriptions import describe
from .setting import Setting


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
