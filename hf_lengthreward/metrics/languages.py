"""How a language's text is split for BLEU, and how its length is counted."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import islice

from sacrebleu.metrics import BLEU

logger = logging.getLogger(__name__)

# The first part of the codes that mBART, M2M100, NLLB and opus-mt use.
_CODES = {
    "zh": {"zh", "zho", "cmn", "yue", "wuu", "lzh"},
    "ja-mecab": {"ja", "jpn"},
    "ko-mecab": {"ko", "kor"},
    "char": {"th", "tha", "lo", "lao", "km", "khm", "my", "mya", "bo", "bod", "dz", "dzo"},
}
_SCRIPTS = {
    "zh": re.compile("[\u3040-\u30ff\u3400-\u9fff]"),  # with kana, which tell Japanese from Chinese below
    "ko-mecab": re.compile("[\uac00-\ud7a3]"),
    "char": re.compile("[\u0e00-\u109f\u1780-\u17ff]"),  # Thai, Lao, Tibetan, Burmese, Khmer
}
_KANA = re.compile("[\u3040-\u30ff]")


@dataclass(frozen=True)
class Language:
    tokenizer: str = "13a"  # sacreBLEU's name; none of those used here needs the network

    @classmethod
    def of(cls, code: str | None, texts: Iterable[str] = ()) -> "Language":
        """Go by the code, or else by the script of `texts`: a model for one language pair has no codes."""
        first_part = re.split("[-_]", (code or "").strip("<>_ ").lower())[0]
        for tokenizer, codes in _CODES.items():
            if first_part in codes:
                return cls(tokenizer)
        sample = "".join(islice(texts, 1000))
        counts = {tokenizer: len(script.findall(sample)) for tokenizer, script in _SCRIPTS.items()}
        commonest = max(counts, key=counts.__getitem__)
        if counts[commonest] <= 0.3 * sum(map(str.isalpha, sample)):
            return cls()
        japanese = commonest == "zh" and len(_KANA.findall(sample)) > 0.1 * counts["zh"]
        return cls("ja-mecab" if japanese else commonest)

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

    def bleu(self) -> BLEU:
        return _shared_bleu(self.tokenizer)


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
