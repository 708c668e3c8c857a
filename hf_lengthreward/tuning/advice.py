"""What to ship, and why. `tune`, the callback, the report and the model card all have their advice from here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..candidates import Candidate
from ..config import LengthConfig, changed_options
from ..config.in_force import with_plain_search
from ..metrics import Gain, corpus_value, paired_bootstrap
from ..scorers import BeamScorer
from .descriptions import describe
from .methods import Method
from .replay import Replay, texts_of
from .selection import Selection, deciding_metric, has_own_search, is_plain, select


@dataclass(frozen=True, eq=False)
class Setting:
    """One way to decode, with what it gives for each line when it is tuned on other lines."""

    replay: Replay
    scorer: BeamScorer | None  # None: plain generate()
    held_out: Sequence[Candidate]

    @classmethod
    def untuned(cls, replay: Replay, *, plain: bool = False) -> "Setting":
        """The model's own scorer: on the search of `replay`, or with `plain` on Transformers'."""
        scorer = replay.origin.own_scorer if has_own_search(replay) and not plain else None
        return cls(replay, scorer, replay.outputs(scorer))

    @property
    def config(self) -> LengthConfig:
        config = self.replay.config
        return replace(config, scorer=self.scorer) if self.scorer else with_plain_search(config)

    @property
    def name(self) -> str:
        options = changed_options(self.config, "search_ratio").replace("=True", "")
        scorer = self.scorer not in (None, self.replay.origin.own_scorer) or not options
        return " and ".join(filter(None, [options, describe(self.scorer) * scorer]))


@dataclass(frozen=True)
class Weighed:
    """What one more option did on held-out lines, against the best setting without it."""

    gain: Gain
    kept: bool
    seconds: tuple[float, float] | None = None  # to decode without it and with it


@dataclass(frozen=True, eq=False)
class Advice:
    tuned: Setting  # what the tuner found, for the options as they were given
    best: Setting
    unsplit: Setting | None = None  # if `best` splits lines unasked: the best that does not
    gain: Gain | None = None  # of `best` over plain generate()
    weighed: Mapping[str, Weighed] = field(default_factory=dict)
    verdicts: Mapping[Setting, str] = field(default_factory=dict)  # for each of the three


def advise(replay: Replay, method: Method, selection: Selection) -> Advice:
    """The setting that did best on held-out lines. It is plain generate() if every other did worse than that."""
    tuned, beam = Setting(replay, selection.found.scorer, selection.held_out), replay.candidates.search.num_beams
    if not method.is_judged(replay):
        if method.length_ratio is None:
            plain = Setting.untuned(replay, plain=True)
            verdict = f"Keep plain generate() at beam {beam}: one line cannot show a gain."
            return Advice(tuned, plain, verdicts={tuned: "One line cannot show a gain.", plain: verdict})
        ratio = replay.value("length_ratio", tuned.scorer)
        verdict = f"Ship beam {beam} with {tuned.name}: the length ratio is {ratio:.2f}, for {method.length_ratio:g}"
        return Advice(tuned, tuned, None, selection.gain, {}, {tuned: f"{verdict} asked, which no score overrules."})

    judge = _Judge(replay, method, tuned)
    best = unsplit = judge.best_of(tuned)
    weighed = {}
    for option, trial in replay.trials.items():
        found = select(trial, method)
        rival = judge.best_of(Setting(trial, found.found.scorer, found.held_out))
        gain = judge.gain(rival, best)
        kept = gain.reliable if method.name == "auto" else gain.value > 0
        kept |= option == "fast" and gain.value >= 0  # it need only do no harm
        seconds = (trial.seconds_without, trial.seconds) if trial.seconds_without and trial.seconds else None
        weighed[option] = Weighed(gain, kept, seconds)
        best = rival if kept else best
        unsplit = unsplit if best.config.split_sentences else best
    verdicts = {tuned: judge.warning(), unsplit: judge.verdict(unsplit), best: judge.verdict(best, unsplit)}
    total = selection.gain if best is tuned and method.name == "auto" else judge.gain(best)
    return Advice(
        tuned, best, None if unsplit is best or replay.config.split_sentences else unsplit, total, weighed, verdicts
    )


class _Judge:
    def __init__(self, base: Replay, method: Method, tuned: Setting) -> None:
        self._base, self._auto, self._tuned = base, method.name == "auto", tuned
        self._metric, self._plain = deciding_metric(base, method), Setting.untuned(base, plain=True)
        self._beam = base.candidates.search.num_beams
        self._baseline = "plain generate()" + " of each sentence" * base.config.split_sentences

    def best_of(self, tuned: Setting) -> Setting:
        """Within one decode. A tuned scorer must hold its own on held-out lines, and on those that it was tuned on."""
        replay = tuned.replay
        if self._auto:  # it has asked for a reliable gain already
            return tuned if tuned.scorer or replay is self._base else Setting.untuned(replay)
        rivals = [Setting.untuned(replay), *[self._plain] * (replay is self._base)]
        untuned = max(rivals, key=self._value)
        own = min(self._value(tuned), replay.value(self._metric, tuned.scorer))
        return tuned if own >= self._value(untuned) else untuned

    def gain(self, setting: Setting, over: Setting | None = None) -> Gain:
        both = (setting, over or self._plain)
        statistics = (self._base.references.statistics(self._metric, texts_of(each.held_out)) for each in both)
        return paired_bootstrap(self._metric, *statistics)

    def verdict(self, best: Setting, unsplit: Setting | None = None) -> str:
        if best.replay is self._base and best.scorer is None:
            return f"Keep {self._baseline} at beam {self._beam}: {self._why_plain()}"
        gain = self.gain(best)
        verdict = f"Ship beam {self._beam} with {best.name}: {gain} over {self._baseline} on held-out lines"
        if not gain.reliable:
            return f"{verdict}. That is no measured loss, but no reliable gain either."
        without = {}
        if unsplit and unsplit.config.split_sentences != best.config.split_sentences:
            without["splitting"] = unsplit
        untuned = Setting.untuned(best.replay)
        if best.scorer != untuned.scorer and (without or not is_plain(best.replay.config)):
            without["the tuned scorer" if best.config.word_reward is None else "the reward"] = untuned
        shares = [f"{self._value(other) - self._value(self._plain):+.2f} without {n}" for n, other in without.items()]
        return f"{verdict}, a reliable gain." + f" The gain is {' and '.join(shares)}." * bool(shares)

    def warning(self) -> str:
        """For the tuned setting, where another is better."""
        return (
            f"Beam {self._beam} with {self._tuned.name} is not the best setting that was found: "
            f"{self.gain(self._tuned)} over {self._baseline} on held-out lines."
        )

    def _why_plain(self) -> str:
        if self._auto:
            return "no reliable gain was found."
        if (gain := self.gain(self._tuned)).value < 0:
            return f"{self._tuned.name} would give {gain} on held-out lines, so it is not applied."
        return f"{self._tuned.name} scores lower even on the lines that it was tuned on, so it is not applied."

    def _value(self, setting: Setting) -> float:
        statistics = self._base.references.statistics(self._metric, texts_of(setting.held_out))
        return float(corpus_value(self._metric, statistics.sum(0)))
