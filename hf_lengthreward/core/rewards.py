"""Learned rewards as data: what they hold, which sources get them, and their file. This needs no torch.

At a decoder state `h`, the input of the model's output layer, the logit of each chosen token `v` gets

    strength · table[v] · [z, BIAS_FEATURE],    z = unit((h − mean) @ whitening)

before the softmax. `strength` is what the `Gate` gives the source. After Michel and Neubig 2018, "Extreme Adaptation
for Personalized Neural Machine Translation", who learn the bias alone. `decoders/rewarded.py` computes the term.
"""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import safetensors.numpy

from hf_lengthreward.errors import InputError

FORMAT_VERSION = 1
FOLDER = "learned_rewards"  # some tools take every safetensors file in a model's own folder for its weights
MAX_BYTES = 2**30
BIAS_FEATURE = 0.3
_NAME = re.compile(rf"{FOLDER}/[0-9a-f]{{16}}\.safetensors")

_GENERAL_SHARE = 0.03  # of the tuning text's distribution that is left to tokens which it lacks
_FADE_PERCENTILES = 2, 8  # of the tuning sources' own scores: no rewards below the first, and all above the second
# Many very short sources share no token with the others. Their scores would put the percentiles below that of any text.
_LOWEST_FADE = -1.0, -0.6
_SCORED_SOURCES = 2000

Find = Callable[[str], Path | None]  # a file's name in a folder or repo → a local copy, if it is there


@dataclass(frozen=True, eq=False)
class Gate:
    """How much of the rewards a source gets: all if its tokens are like the tuning text's, and none if they are not.

    A source's score is the mean over its distinct tokens of log(P(token | tuning text) / P(token | any text)).
    """

    frame: np.ndarray  # the tokens of the prefix, prompt and languages. They must be there, and do not count.
    known: np.ndarray  # the other tokens of the tuning sources, ascending
    log_ratios: np.ndarray
    fade: np.ndarray  # the scores at which the strength leaves 0, and reaches 1

    @classmethod
    def fit(cls, sources: Sequence[Any], frame: Iterable[int]) -> "Gate":
        """`sources` must be in random order and free of duplicates, which would vouch for each other."""
        start = sources[0][: min(map(len, sources)) - 1] if len(sources) > 1 else ()  # the texts may have a prefix
        start = [token for at, token in enumerate(start) if all(each[at] == token for each in sources)]
        always = np.array([t for t in sorted({*frame, *start}) if all(t in each for each in sources)], np.int64)
        distinct = [own for source in sources if len(own := np.setdiff1d(source, always))] or [np.zeros(1, np.int64)]
        counts = np.bincount(np.concatenate(distinct))
        total, known = counts.sum(), np.flatnonzero(counts)
        left_out = [_log_ratios(each, (counts[each] - 1) / total).mean() for each in distinct[:_SCORED_SOURCES]]
        low, high = np.maximum(np.percentile(left_out, _FADE_PERCENTILES), _LOWEST_FADE)
        log_ratios = _log_ratios(known, counts[known] / total).astype(np.float32)
        return cls(always, known, log_ratios, np.array([low, max(high, low + 0.1)]))

    def __call__(self, source: Iterable[int]) -> float:
        """The strength, from 0 to 1. `source` is all that the model reads before it writes, with no padding."""
        own, frame = set(source), set(self.frame.tolist())
        if not own > frame:  # such as a line with the tag of another language
            return 0.0
        tokens = np.array(sorted(own - frame))
        places = np.searchsorted(self.known, tokens).clip(max=len(self.known) - 1)
        score = np.where(self.known[places] == tokens, self.log_ratios[places], math.log(_GENERAL_SHARE)).mean()
        return float(np.interp(score, self.fade, (0, 1)))


def _log_ratios(tokens: np.ndarray, shares: np.ndarray) -> np.ndarray:
    # Vocabularies list their tokens roughly by frequency, so Zipf's law on the id stands in for general text.
    general = 0.11 / (tokens + 10)
    return np.log(_GENERAL_SHARE + (1 - _GENERAL_SHARE) * shares / general)


@dataclass(frozen=True)
class LearnedRewards:
    """A safetensors file, which is named for the hash of its content. So equal names mean equal rewards."""

    name: str  # within the config's folder
    data: bytes | None = field(default=None, compare=False, repr=False)  # None: the file was not found

    @classmethod
    def of(cls, gate: Gate, **arrays: Any) -> "LearnedRewards":
        """`arrays` are the others that `_shapes` lists."""
        named = {"format_version": FORMAT_VERSION, **vars(gate), **arrays}
        data = safetensors.numpy.save({name: np.array(array, order="C") for name, array in named.items()})
        return cls(_name_of(data), data)

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        try:
            arrays = safetensors.numpy.load(self.content())
        except (safetensors.SafetensorError, KeyError) as error:
            raise InputError(f"{self.name} is no file of learned rewards: {error}") from None
        if np.any(arrays.get("format_version", 0) > FORMAT_VERSION):
            raise InputError(f"{self.name} is from a later release: upgrade hf_lengthreward")
        if not _is_sound(arrays):
            raise InputError(f"{self.name} is no file of learned rewards: its arrays do not fit together")
        return arrays

    @cached_property
    def gate(self) -> Gate:
        return Gate(*(self.arrays[name] for name in ("frame", "known", "log_ratios", "fade")))

    def are_for(self, checksums: np.ndarray) -> bool:
        """Whether these are the `checksums_of` the weights that they were learned for, in any order."""
        own = self.arrays["weights"]
        same = (own[:, :1] == checksums[:, 0]) | (own[:, 1:] == checksums[:, 1])
        return bool(same.any(0).all() and same.any(1).all())

    def content(self) -> bytes:
        if self.data is None:
            raise InputError(
                f"this config's learned rewards are in the file {self.name}, which was not found. Keep that file with "
                "the config, and give their folder or Hub repo as the config"
            )
        return self.data

    def stored(self) -> str:
        """What a config's JSON has for them."""
        name = _Name(self.name)
        name.rewards = self
        return name

    @classmethod
    def from_stored(cls, name: Any, find: Find | None = None) -> "LearnedRewards | None":
        """Undo `stored`. If there is no file, the error comes when they are used."""
        if name is None:
            return None
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(f"rewards must name a file of learned rewards, not {name!r}")
        if isinstance(name, _Name) and name.rewards.data is not None:
            return name.rewards
        if not (path := find and find(name)):
            return cls(str(name))
        with open(path, "rb") as file:
            data = file.read(min(path.stat().st_size, MAX_BYTES))
        if _name_of(data) != name:
            cure = "fetch it with Git LFS" if data.startswith(b"version https://git-lfs") else "copy it again"
            raise InputError(f"the learned rewards in {path} are damaged: {cure}, or delete the file and tune again")
        return _in_memory.setdefault(str(name), cls(str(name), data))

    def __deepcopy__(self, memo: Any) -> "LearnedRewards":
        return self  # Transformers copies a generation config in every call

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.data)


class _Name(str):
    """A file's name that brings its rewards along, for as long as the config's dict is not written as JSON."""

    rewards: LearnedRewards


_in_memory: WeakValueDictionary[str, LearnedRewards] = WeakValueDictionary()  # many tunings may name one file


def _name_of(data: bytes) -> str:
    return f"{FOLDER}/{hashlib.sha256(data).hexdigest()[:16]}.safetensors"


def _shapes(rows: int, width: int, known: int, tensors: int) -> dict[str, tuple[int, ...] | None]:
    """Each array of a file. None stands for a list of any length."""
    return {
        "format_version": (),
        "tokens": (rows,),  # the chosen ones
        "mean": (width,),
        "whitening": (width, width),
        "table": (rows, width + 1),  # in float16
        "frame": None,
        "known": (known,),
        "log_ratios": (known,),
        "fade": (2,),
        "vocabulary": (),  # the model's size ...
        "weights": (tensors, 2),  # ... and the `checksums_of` its weights
        "pairs": (),  # how many they were learned from ...
        "fingerprint": None,  # ... and a hash of those
        "share": (),  # of the held-out lines that got them
    }


def _is_sound(arrays: dict[str, np.ndarray]) -> bool:
    if arrays.keys() != _shapes(0, 0, 0, 0).keys():
        return False
    sizes = [len(np.atleast_1d(arrays[name])) for name in ("tokens", "mean", "known", "weights")]
    for name, shape in _shapes(*sizes).items():
        array = arrays[name]
        if array.shape != ((array.size,) if shape is None else shape) or not np.isfinite(array).all():
            return False
    tokens = arrays["tokens"]
    return all(sizes) and tokens.dtype == np.int64 and 0 <= tokens.min() <= tokens.max() < arrays["vocabulary"]
