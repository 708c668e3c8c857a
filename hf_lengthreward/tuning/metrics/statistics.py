"""Each sentence's sufficient statistics, and the corpus scores that their sums give.

Tuners and the bootstrap score thousands of sums, so the two formulas are here in vector form. The counting is
sacreBLEU's, through the three hooks that each of its metrics implements: its public API gives no chrF statistics.
"""

import logging
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.language.language import NEUTRAL, Language

from .rouge import KINDS, rouge

logger = logging.getLogger(__name__)

_WIDTHS = {"length_ratio": 2, "bleu": 10, "chrf": 18, "rouge": 4}  # the number of statistics for one sentence


@dataclass(frozen=True)
class Tokenization:
    """How a language's text is split for BLEU, and how its length is counted."""

    tokenizer: str = "13a"  # sacreBLEU's name; none of those used here needs the network

    @classmethod
    def of(cls, code: str | None, texts: Iterable[str] = ()) -> "Tokenization":
        """Go by the code, or else by the script of `texts`: a model for one language pair has no codes."""
        language = Language.of(code)
        if language.has_spaces and language.code != "ko":
            language = NEUTRAL.or_by_script("".join(islice(texts, 1000)))
        by_script = "13a" if language.has_spaces else "zh" if language.is_ideographic else "char"
        return cls({"ja": "ja-mecab", "ko": "ko-mecab"}.get(language.code, by_script))

    @property
    def unit(self) -> str:
        return "characters" if self.tokenizer in ("zh", "ja-mecab", "char") else "words"

    def length(self, text: str) -> int:
        """Words as BLEU counts them (punctuation too), or characters where the language has no spaces."""
        if self.unit == "characters":
            return sum(map(len, text.split()))
        bleu = _shared_bleu(self.tokenizer)
        if bleu.tokenizer_signature == "char":  # Korean without MeCab still has its spaces
            bleu = _shared_bleu("13a")
        return len(bleu.tokenizer(text.rstrip()).split())


@cache
def _shared_bleu(tokenizer: str) -> BLEU:
    try:
        return BLEU(tokenize=tokenizer)
    except RuntimeError:
        logger.warning(
            "BLEU is computed on characters, because MeCab is missing. For the usual figures: "
            "pip install 'sacrebleu[%s]'",
            tokenizer[:2],
        )
        return BLEU(tokenize="char")


def reference_lists(references: Any, count: int, of: str = "outputs") -> list[list[str]]:
    """Bring references to one list per reference, each of `count` texts.

    A plain list of texts is one reference. One list per sentence is taken too, where its shape shows it.
    """
    if isinstance(references, str) or not isinstance(references, Iterable):
        raise InputError("references must be a list of texts, or one such list for each reference")
    items = list(references)
    if all(item is None or isinstance(item, str) for item in items):
        lists = [items]
    elif any(isinstance(item, str) or not isinstance(item, Iterable) for item in items):
        raise InputError("references must be a list of texts, or one such list for each reference")
    else:
        lists = [list(item) for item in items]
        if len(lists) == count and any(len(texts) != count for texts in lists):
            lists = [[row[i] if i < len(row) else "" for row in lists] for i in range(max(1, *map(len, lists)))]
    for texts in lists:
        if len(texts) != count:
            raise InputError(f"there are {count:,} {of} but {len(texts):,} references")
        if not all(text is None or isinstance(text, str) for text in texts):
            raise InputError("each reference must be a text")
    return [[text or "" for text in texts] for texts in lists]


class References:
    """A corpus's references. An output's statistics are computed when first asked for, and once."""

    def __init__(self, references: Sequence[Sequence[str]], target_lang: str | None = None) -> None:
        # A blank cell beside other references is a missing reference, not a translation of length 0.
        self.by_sentence = [[text for text in row if text.strip()] or [""] for row in zip(*references, strict=True)]
        self.language = Tokenization.of(target_lang, (row[0] for row in self.by_sentence))
        self._metrics: dict[str, Any] = {"bleu": _shared_bleu(self.language.tokenizer), "chrf": CHRF()}
        self._known: dict[tuple[str, int, str], Sequence[float]] = {}
        self._ngrams = lru_cache(maxsize=4096)(self._reference_ngrams)  # about 50 kB a sentence for chrF

    def statistics(self, metric: str, outputs: Iterable[str], sentences: Iterable[int] | None = None) -> np.ndarray:
        """One row for each output. `sentences` says which sentence each one answers; by default all, in order."""
        rows, sentences = [], range(len(self.by_sentence)) if sentences is None else sentences
        for sentence, output in zip(sentences, outputs, strict=True):
            key = (metric, sentence, output)
            if key not in self._known:
                self._known[key] = self._count(*key)
            rows.append(self._known[key])
        return np.array(rows, dtype=np.float64).reshape(-1, _WIDTHS[metric])

    def scores(self, outputs: Sequence[str]) -> dict[str, float]:
        """BLEU, chrF, the length ratio and the number of empty outputs, given one output for each sentence."""
        names = ("bleu", "chrf", "length_ratio")
        scores = {name: float(corpus_value(name, self.statistics(name, outputs).sum(0))) for name in names}
        return scores | {"empty": sum(not output.strip() for output in outputs)}

    def rouge_scores(self, outputs: Sequence[str]) -> dict[str, float]:
        """Each kind's mean over the sentences, from 0 to 100. `rouge` is the mean of the three."""
        means = self.statistics("rouge", outputs).mean(0)
        return dict(zip(("rouge", *KINDS), map(float, (corpus_value("rouge", means), *100 * means[:-1])), strict=True))

    def too_short_for_bleu(self, outputs: Sequence[str]) -> bool:
        """Whether no output has four words in a row, though some match. BLEU is then 0 however good they are."""
        sums = self.statistics("bleu", outputs).sum(0)
        return bool(sums[2] and not sums[-1])

    def signature(self, metric: str = "bleu") -> str:
        counts = {len(row) for row in self.by_sentence}
        described = copy(self._metrics[metric])
        described.num_refs = counts.pop() if len(counts) == 1 else -1
        return str(described.get_signature())

    def _count(self, metric: str, sentence: int, output: str) -> Sequence[float]:
        if metric == "rouge":
            return [*rouge(output, self.by_sentence[sentence]), 1]
        if metric == "length_ratio":
            length = self.language.length(output)
            lengths = map(self.language.length, self.by_sentence[sentence])
            return [length, min(lengths, key=lambda other: (abs(other - length), other))]  # the closest, as in BLEU
        counter = self._metrics[metric]
        return counter._compute_segment_statistics(counter._preprocess_segment(output), self._ngrams(metric, sentence))

    def _reference_ngrams(self, metric: str, sentence: int) -> Any:
        counter = self._metrics[metric]
        return counter._extract_reference_info([counter._preprocess_segment(t) for t in self.by_sentence[sentence]])


def corpus_value(metric: str, sums: np.ndarray) -> np.ndarray:
    """The score for each row of summed statistics: [..., statistics] → [...]."""
    if metric == "length_ratio":
        return _ratio(sums[..., 0], sums[..., 1])
    if metric == "rouge":
        return 100 * _ratio(sums[..., :-1].mean(-1), sums[..., -1])
    return {"bleu": _bleu, "chrf": _chrf}[metric](sums)


def _bleu(sums: np.ndarray) -> np.ndarray:
    length, reference_length, matched, total = sums[..., 0], sums[..., 1], sums[..., 2:6], sums[..., 6:]
    smoothed = np.where(matched > 0, matched, 0.5 ** np.cumsum(matched == 0, axis=-1))  # sacreBLEU's "exp"
    brevity = np.exp(np.minimum(1 - _ratio(reference_length, length), 0))
    return 100 * brevity * _ratio(smoothed, total).prod(-1) ** 0.25 * matched.any(-1)


def _chrf(sums: np.ndarray) -> np.ndarray:
    output, reference, matched = sums[..., 0::3], sums[..., 1::3], sums[..., 2::3]
    orders = ((output > 0) & (reference > 0)).sum(-1)
    precision, recall = (_ratio(_ratio(matched, side).sum(-1), orders) for side in (output, reference))
    return 100 * _ratio(5 * precision * recall, 4 * precision + recall)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(np.shape(above)), where=below > 0)
