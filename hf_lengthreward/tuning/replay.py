"""A decoded development set, and the settings that can be replayed over it.

One search serves every scorer. A `Replay` holds that search's candidates, and scores what any scorer would pick from
them. A `Setting` is one replay with one scorer: the thing that tuning compares and recommends. No model is needed here.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from hf_lengthreward.core.candidates import Candidate, Candidates
from hf_lengthreward.core.config.data import changed_options
from hf_lengthreward.core.config.in_force import with_plain_search
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.declarations import Real, Several
from hf_lengthreward.core.options import CAP_MARGIN, CAP_RATIO, Task, stored_values
from hf_lengthreward.core.scorers import (
    BeamScorer,
    LengthNormalizationScorer,
    LogProbScorer,
    scorer_from_dict,
    scorer_to_dict,
)
from hf_lengthreward.errors import InputError, whole_number
from hf_lengthreward.text.readers.pairs import Pairs

from .candidate_file import CandidateFile
from .metrics.significance import Gain, paired_bootstrap
from .metrics.statistics import References, Tokenization, corpus_value

Lines = np.ndarray | slice  # some of the sentences: a mask or a slice
ALL = slice(None)
# A trial decodes the set again with one of these on, in this order.
TRIED = ("split_sentences", "copy_guard", "fast", "learned_rewards")
UNSPLIT = "learned_rewards_unsplit"  # the last trial again with whole lines, which are all that generate() can take
REPAIRED = "faithful"  # names the file of `Replay.repaired`
_SCORER_NAMES = {
    "word_reward": "word reward {reward:.3f}",
    "average": "length_penalty {alpha:.4g}",
    "gnmt": "GNMT alpha {alpha:.4g}",
    "bounded_reward": "reward {reward:.3f} up to ratio {ratio:.3g}",
    "brevity_penalty": "brevity penalty at ratio {ratio:.3g}",
}


@dataclass(frozen=True)
class Origin:
    """The model that made a decode, and the settings that are not in its config."""

    model: str | None = None
    revision: str | None = None
    own_scorer: BeamScorer = field(default_factory=LengthNormalizationScorer)  # the model's length_penalty
    skipped: int = 0  # pairs with a blank side
    own_cap: bool = False  # whether its generation config sets a length; if not, generate() stops at 20 tokens
    positions: int | None = None  # the longest output that the model can give
    max_new_tokens: int | None = None  # the caller's cap
    int8: bool = False
    weights: str | None = None  # "dtype:checksum"
    sketch: tuple[float, ...] | None = None
    splits: bool = True  # whether `Translator` splits this task's lines by default
    summarises: bool = False

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"own_scorer": scorer_to_dict(self.own_scorer)}

    @classmethod
    def from_dict(cls, meta: Mapping[str, Any]) -> "Origin":
        known: dict[str, Any] = {name: value for name in vars(cls()) if (value := meta.get(name)) is not None}
        for name in known.keys() & {"skipped", "positions", "max_new_tokens"}:
            whole_number(name, known[name], 0)
        if not all(isinstance(known.get(name, ""), str) for name in ("model", "revision", "weights")):
            raise InputError("model, revision and weights must be texts")
        if "sketch" in known:
            known["sketch"] = Several(Real()).check("sketch", known["sketch"])
        known["own_scorer"] = scorer_from_dict(meta.get("own_scorer")) or LengthNormalizationScorer()
        return cls(**known)

    @property
    def dtype(self) -> str | None:
        return self.weights and self.weights.partition(":")[0]

    @property
    def cap(self) -> str | None:
        """Python code for the `max_new_tokens` that gives plain generate() the length cap that tuning used."""
        if self.max_new_tokens:
            return str(self.max_new_tokens)
        if self.own_cap:
            return None
        ours = f'{CAP_RATIO} * batch["input_ids"].shape[1] + {CAP_MARGIN}'
        return f"min({ours}, {self.positions - 1})" if self.positions else ours


@dataclass(eq=False)
class Replay:
    """One decode of a development set. The scorer None always stands for plain `generate()` at the same beam."""

    pairs: Pairs
    config: LengthConfig  # the search, the prefix and the languages
    candidates: Candidates
    origin: Origin = field(default_factory=Origin)
    decodes: int = 0  # how often the whole set went through the model
    seconds: float | None = None  # the decode's time; None if some of it came from a file
    # With beam_style="competing" the scorer steers the search, so each scorer needs a decode of its own.
    decode_again: Callable[[BeamScorer], Candidates] | None = None
    trials: dict[str, "Replay"] = field(default_factory=dict)  # an option → the same lines, decoded with it
    repaired: "Replay | None" = None  # if no line needs splitting: the same lines, with the default's repairs
    extra_lines: int = 0  # lines decoded by trials that did not decode the whole set
    seconds_without: float | None = None  # for a timed trial: the time of the same decode without its option
    _outputs: dict[BeamScorer | None, list[Candidate]] = field(default_factory=dict, init=False)
    _statistics: dict[tuple[str, BeamScorer | None], np.ndarray] = field(default_factory=dict, init=False)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Replay":
        """Read a candidate file and the trial files next to it. A trial left over from another decode is ignored."""
        stored = CandidateFile.load(path)
        replay = cls._of(stored)
        for option in (*TRIED, UNSPLIT, REPAIRED):
            if (beside := trial_file(path, option)).is_file():
                trial = CandidateFile.load(beside)
                if _task_of(trial) == _task_of(stored) and _switched_on(stored) < _switched_on(trial):
                    replay.trials[option] = cls._of(trial)
        replay.repaired = replay.trials.pop(REPAIRED, None)
        return replay

    @classmethod
    def _of(cls, stored: CandidateFile) -> "Replay":
        path, candidates = stored.path, stored.candidates()
        texts = (c and c.text for sentence in candidates for c in (*sentence.candidates, sentence.plain))
        if not len(candidates) or None in texts:
            raise InputError(f"{path} lacks texts that tuning needs: write it with `tune --candidate-file`")
        try:
            origin = Origin.from_dict(stored.meta)
        except InputError as error:
            raise InputError(f"{path}, line 1: {error}") from None
        return cls(stored.pairs, replace(stored.config, **stored_values(stored.search)), candidates, origin)

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def metric(self) -> str:
        """What its outputs are judged by, unless a method names another."""
        return "rouge" if self.origin.summarises else "bleu"

    @property
    def is_plain(self) -> bool:
        """Whether the scores and the search were Transformers' own, except perhaps for `search_ratio`."""
        return set(self.config.search().own_rules) <= {"search_ratio"} and not self.config.rewards

    @property
    def has_own_search(self) -> bool:
        """Whether the search differs from Transformers', so that it may gain something even with no tuned scorer."""
        return not self.is_plain and not self.decode_again

    @property
    def default(self) -> "Replay | None":
        """The trial that decodes as `Translator` does by default, with sentences split and losses repaired."""
        return self.trials.get("split_sentences") if self.origin.splits else None

    def outputs(self, scorer: BeamScorer | None) -> list[Candidate]:
        if scorer not in self._outputs:
            if scorer is None:
                self._outputs[scorer] = [sentence.plain for sentence in self.candidates if sentence.plain]
            elif self.decode_again and scorer != self.candidates.searched_with:
                self._outputs[scorer] = self.decode_again(scorer).best(scorer)
                self.decodes += 1
            else:
                self._outputs[scorer] = self.candidates.best(scorer)
        return self._outputs[scorer]

    def statistics(self, metric: str, scorer: BeamScorer | None) -> np.ndarray:
        """[sentences, statistics]. Those of "length_ratio" are the output's length and the reference's."""
        if (metric, scorer) not in self._statistics:
            texts = texts_of(self.outputs(scorer))
            if self.pairs.references:
                self._statistics[metric, scorer] = self.references.statistics(metric, texts)
            else:
                lengths = [self.language.length(text) for text in texts]
                self._statistics[metric, scorer] = np.column_stack([lengths, self._source_lengths])
        return self._statistics[metric, scorer]

    def value(self, metric: str, scorer: BeamScorer | None, lines: Lines = ALL) -> float:
        return float(corpus_value(metric, self.statistics(metric, scorer)[lines].sum(0)))

    def scores(self, outputs: Sequence[Candidate], metric: str | None = None) -> dict[str, float]:
        """One row of a table. With no references, the length ratio is to the sources."""
        texts = texts_of(outputs)
        if self.pairs.references:
            scores = self.references.rouge_scores(texts) if "rouge" in (metric, self.metric) else {}
            scores |= self.references.scores(texts)
        else:
            ratio = sum(map(self.language.length, texts)) / max(sum(self._source_lengths), 1)
            scores = {"length_ratio": ratio, "empty": sum(not text.strip() for text in texts)}
        return scores | {"cut": sum(candidate.cut for candidate in outputs)}

    def generate_call(self, *options: str) -> str:
        """Plain generate() at this beam, as code."""
        cap = [f"max_new_tokens={self.origin.cap}"] if self.origin.cap else []
        options = (f"num_beams={self.config.num_beams}", *options, *cap)
        return f"model.generate(**batch, {', '.join(options)})"

    @cached_property
    def references(self) -> References:
        return References(self.pairs.references, self.config.target_lang)

    @cached_property
    def language(self) -> Tokenization:
        if self.pairs.references:
            return self.references.language
        return Tokenization.of(self.config.target_lang, texts_of(self._last_to_finish))

    @cached_property
    def unit_size(self) -> float:
        """The perceptron's weight for one unit of length: 1 for a word, and a token's share for a character.

        If a character weighed 1, the updates would be too large for the perceptron ever to stop.
        """
        if self.language.unit == "words":
            return 1.0
        characters = sum(map(self.language.length, texts_of(self._last_to_finish)))
        return sum(len(c.tokens) - 1 for c in self._last_to_finish) / characters if characters else 1.0

    @property
    def _last_to_finish(self) -> list[Candidate]:
        return [sentence.candidates[-1] for sentence in self.candidates]

    @cached_property
    def _source_lengths(self) -> list[int]:
        return list(map(Tokenization.of(self.config.source_lang, self.pairs.sources).length, self.pairs.sources))


@dataclass(frozen=True, eq=False)
class Setting:
    """A scorer, on the search that made `replay`. The other fields are filled in if a tuner chose the scorer."""

    replay: Replay
    scorer: BeamScorer | None  # None: plain generate()
    converged: bool = True
    passes: int = 0  # of the perceptron
    reachable: tuple[float, float] | None = None  # the length ratios that rewards give, if none gives the one wanted
    note: str = ""
    held_out: Sequence[Candidate] = ()  # each line's output when the tuner sees only the other folds
    gain: Gain | None = None  # of `held_out` over plain generate()
    compared: Mapping[str, Gain] = field(default_factory=dict)  # for the method "auto": each tuner's gain

    @classmethod
    def untuned(cls, replay: Replay) -> "Setting":
        """The search of `replay` with the model's own length_penalty. That may be plain generate() itself."""
        return cls(replay, replay.origin.own_scorer if replay.has_own_search else None)

    @property
    def config(self) -> LengthConfig:
        config = self.replay.config
        return replace(config, scorer=self.scorer) if self.scorer else with_plain_search(replace(config, rewards=None))

    @property
    def name(self) -> str:
        return describe_config(self.config, self.replay.origin.own_scorer)

    @property
    def outputs(self) -> Sequence[Candidate]:
        """One for each line. None of them comes from a scorer that was tuned on its own line."""
        return self.held_out or self.replay.outputs(self.scorer)

    def gain_over(self, other: "Setting", metric: str, confidence: float = 0.95) -> Gain:
        both = (other.replay.references.statistics(metric, texts_of(each.outputs)) for each in (self, other))
        return paired_bootstrap(metric, *both, confidence=confidence)


def describe(scorer: BeamScorer | None) -> str:
    if scorer is None:
        return "the model's own setting"
    if scorer == LogProbScorer():
        return "no correction"
    return _SCORER_NAMES[scorer.name].format(**vars(scorer)) if scorer.name in _SCORER_NAMES else repr(scorer)


def describe_config(config: LengthConfig, own_scorer: BeamScorer) -> str:
    """What it changes about the model's own beam search, as in "copy_guard and word reward 0.400"."""
    options = changed_options(replace(config, split_sentences=config.split_sentences or None), "search_ratio")
    options = ", ".join(filter(None, [options.replace("=True", ""), "learned_rewards" * config.learned_rewards]))
    if options and config.scorer in (None, own_scorer):
        return options
    return " and ".join(filter(None, [options, describe(config.scorer)]))


def trial_file(candidate_file: str | PathLike[str], option: str) -> Path:
    return Path(f"{fspath(candidate_file)}.{option}")


def _task_of(stored: CandidateFile) -> tuple[Any, ...]:
    """The texts, the model and the settings that a decode must share with its trials."""
    settings = stored_values(stored.config, Task) | stored_values(stored.search)
    return stored.pairs, stored.meta, {name: value for name, value in settings.items() if name not in TRIED}


def _switched_on(stored: CandidateFile) -> set[str]:
    return {option for option in TRIED if getattr(stored.config, option)}


def texts_of(candidates: Sequence[Candidate]) -> list[str]:
    return [candidate.text or "" for candidate in candidates]
