"""What a `Translator` returns for each text, and the flags that it may have."""

import math
from dataclasses import dataclass
from typing import Any

from hf_lengthreward.core.candidates import Certificate

from .markup.kinds import KINDS, Flag


@dataclass(frozen=True)
class Alternative:
    """One entry of an n-best list."""

    text: str
    score: float
    log_prob: float
    cut: bool = False  # the length cap ended it, so it is a fragment


@dataclass(frozen=True)
class Translation:
    """One text's translation. Where the text was split, the scores are sums over its segments."""

    text: str
    score: float  # corrected; −∞ if the decode failed
    log_prob: float
    flags: tuple[str, ...] = ()
    n_best: tuple[Alternative, ...] = ()  # only if more than one was asked for; the first is this translation
    certificate: Certificate | None = None  # under a total budget, it is the whole document's
    confidence: float = 1.0  # from 0 to 1. It orders translations for review, and is no probability.
    from_memory: bool = False  # then nothing was decoded, and the scores are 0
    reward_strength: float | None = None  # with learned rewards: how much of them it got, from 0 to 1

    def to_dict(self) -> dict[str, Any]:
        """A form for strict JSON, in which a number that is not finite is None."""
        record = _finite({"text": self.text, "score": self.score, "log_prob": self.log_prob, "flags": list(self.flags)})
        record["confidence"] = self.confidence
        if self.from_memory:
            record["from_memory"] = True
        if self.reward_strength is not None:
            record["reward_strength"] = self.reward_strength
        if self.n_best:
            record["n_best"] = [_finite(vars(alternative)) for alternative in self.n_best]
        if self.certificate is not None:
            record["certificate"] = _finite(vars(self.certificate))
        return record


@dataclass(frozen=True)
class PairScore:
    """A target's likelihood, given its source."""

    log_prob: float  # −∞ if it failed
    score: float  # corrected, as a translation's is
    tokens: tuple[int, ...] = ()  # as the search would generate them, with the end token or the stop string
    token_log_probs: tuple[float, ...] = ()  # a forced first token, such as a language code, has 0
    flags: tuple[str, ...] = ()  # "failed", "unknown_token"

    def to_dict(self) -> dict[str, Any]:
        """A form for strict JSON, in which a number that is not finite is None."""
        return _finite({name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()})


def confidence_of(log_prob: float, tokens: int, flagged: bool) -> float:
    """Half the mean token's probability, and another half if there is no flag. So flagged translations come first."""
    return (math.exp(min(log_prob, 0) / max(tokens, 1)) + (not flagged)) / 2


def _finite(fields: dict[str, Any]) -> dict[str, Any]:
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in fields.items()}


SPLIT_ADVICE = "The model drops sentences from paragraphs: add --split-sentences (split_sentences=True in Python)."
_COPY_ADVICE = "If the model copies its source, check the prefix and the languages. At a wide beam, try --copy-guard."

FLAGS = {  # in the order of a summary
    flag.name: flag
    for flag in (
        Flag("failed", "could not be decoded, in whole or in part"),
        Flag("empty", "empty output"),
        Flag("cut", "cut at the length cap"),
        Flag("looping", "output repeats itself"),
        Flag("short", "under half the size of the source"),
        Flag("long", "over twice the size of the source"),
        Flag("dropped_sentences", "sentences of a paragraph seem to be missing", SPLIT_ADVICE),
        Flag("copy", "untranslated copy of the source", _COPY_ADVICE),
        *(kind.flag for kind in KINDS),
        Flag("split", "longer than the model takes, so translated in pieces"),
        Flag("long_source", "longer than the model was trained on", "To cut such texts, add --truncation."),
        Flag("truncated", "longer than the model takes, so only its beginning was summarised"),
        Flag("under_target", "the model has too little to say for the target length"),
        Flag("over_target", "no whole sentence is as short as the target length"),
        Flag("over_budget", "no sound translation fits the length budget"),
    )
}
