"""How a language's text is split for BLEU, and how its length is counted."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import islice

from sacrebleu.metrics import BLEU

from ..language import NEUTRAL, Language

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tokenization:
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
