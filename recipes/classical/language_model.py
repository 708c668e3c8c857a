"""A back-off n-gram model, read from an ARPA file by the `arpa` library."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from arpa.exceptions import ParseException
from arpa.models.simple import ARPAModelSimple
from arpa.parsers.quick import ARPAParserQuick

from recipes.classical.files import ModelFileError, read_lines, read_number

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
_DECIMAL = re.compile(r"-?[0-9]{1,9}(?:\.[0-9]+)?")
_ODD_SPACE = re.compile(r"[^\S \t]")  # toolkits keep these inside words, which no translation here can match
_NEVER = -100.0  # log10 probability of an unknown word in a model without <unk>, as in KenLM


class _Entries(ARPAModelSimple):
    """The library's model, which also lists its n-grams."""

    def __init__(self) -> None:
        super().__init__()
        self.backoffs: dict[tuple[str, ...], float] = {}

    def add_entry(self, ngram: tuple[str, ...], p: float, bo: float | None = None, order: int | None = None) -> None:
        super().add_entry(ngram, p, bo, order)
        self.backoffs[ngram] = bo or 0.0


class LanguageModel:
    """The n-grams of up to `order` words as arrays, shortest first. N-gram 0 is the empty one."""

    def __init__(self, path: Path, order: int = 3) -> None:
        self._entries = entries = _parse(path)
        self.order = min(order, entries.order())
        ngrams: list[tuple[str, ...]] = [(), *sorted((g for g in entries.backoffs if len(g) <= order), key=len)]
        ids = {ngram: at for at, ngram in enumerate(ngrams)}
        self._unigrams = {ngram[0]: at for ngram, at in ids.items() if len(ngram) == 1}
        self.length = np.array([len(ngram) for ngram in ngrams])
        self.context = np.array([ids[ngram[:-1]] for ngram in ngrams])
        self.word = np.array([ids[ngram[-1:]] for ngram in ngrams])  # the last word's unigram
        self.suffix = np.array([_longest_suffix(ngram, ids) for ngram in ngrams])
        self.log_probability = np.array([0.0, *map(entries.log_p_raw, ngrams[1:])])
        self.backoff = np.array([0.0, *map(entries.backoffs.get, ngrams[1:])]) * (self.length < self.order)
        self.start, self.end = self._unigrams[START], self._unigrams[END]

    def unigram(self, word: str) -> int:
        return self._unigrams[self._known(word)]

    def score(self, words: Sequence[str]) -> float:
        """A sentence's log10 probability, by the library's own back-off."""
        padded = (START, *map(self._known, words), END)
        return sum(self._entries.log_p_raw(padded[max(0, n - self.order) : n]) for n in range(2, len(padded) + 1))

    def _known(self, word: str) -> str:
        return word if word in self._unigrams and word not in (START, END) else UNKNOWN


def _longest_suffix(ngram: tuple[str, ...], ids: dict[tuple[str, ...], int]) -> int:
    while (ngram := ngram[1:]) not in ids:
        pass
    return ids[ngram]


def _parse(path: Path) -> _Entries:
    lines = _Lines(path)
    try:
        models = ARPAParserQuick(_Entries).parse(lines)
    except ParseException as error:
        problem = "the file stops before \\end\\" if lines.finished else f"{str(error)!r} is not a line of an ARPA file"
        raise ModelFileError(path, lines.number, problem) from error
    if len(models) != 1 or not models[0].counts():
        raise ModelFileError(path, 1, "expected one ARPA model, which starts with \\data\\ and its n-gram counts")
    entries = models[0]
    found = lines.counts
    for order, count in (dict.fromkeys(found, 0) | dict(entries.counts())).items():
        if found[order] != count:
            problem = f"the header promises {count} {order}-grams, but there are {found[order]}"
            raise ModelFileError(path, lines.sections.get(order, lines.number), problem)
    for word in (START, END):
        if (word,) not in entries.backoffs:
            raise ModelFileError(path, lines.sections.get(1, 1), f"the 1-grams lack {word}")
    if (UNKNOWN,) not in entries.backoffs:
        entries.add_entry((UNKNOWN,), _NEVER)
    for ngram in list(entries.backoffs):
        # Pruning can leave an n-gram without its context, which the search needs as a state.
        while (ngram := ngram[:-1]) and ngram not in entries.backoffs:
            entries.add_entry(ngram, entries.log_p_raw(ngram))
    return entries


class _Lines:
    """Feeds the parser the one spelling that it reads correctly, and remembers the line number for errors.

    It needs tabs, and a blank line before each heading and nowhere else. It would drop a back-off weight's exponent.
    """

    def __init__(self, path: Path) -> None:
        self.number, self.finished = 1, False
        self.sections: dict[int, int] = {}  # the line at which each order starts
        self.counts: Counter[int] = Counter()
        self._path = path
        self._vocabulary: set[str] = set()
        self._seen: set[str] = set()

    def __iter__(self) -> Iterator[str]:
        order = 0
        for number, line in read_lines(self._path):
            self.number = number
            if line.startswith("\\"):
                heading = ARPAParserQuick.re_header.match(line)
                order = int(heading[1]) if heading else 0
                self.sections[order] = self.number
                yield from ("", line)
            elif line:
                yield self._entry(line, order) if order else " ".join(line.split()).replace("= ", "=")
        self.finished = True

    def _entry(self, line: str, order: int) -> str:
        fields = _ODD_SPACE.sub("\ufffd", line).split()
        words, numbers = fields[1 : order + 1], (fields[0], *fields[order + 1 :])
        if len(words) != order or len(numbers) > 2:
            problem = f"expected a log10 probability, {order} word(s) and perhaps a back-off weight"
            raise ModelFileError(self._path, self.number, problem)
        self.counts[order] += 1
        if order == 1:
            self._vocabulary.update(words)
        elif not self._vocabulary.issuperset(words):
            raise ModelFileError(self._path, self.number, f"{min(set(words) - self._vocabulary)!r} is not a 1-gram")
        probability, *backoff = map(self._decimal, numbers)
        if float(probability) > 0:
            raise ModelFileError(self._path, self.number, f"the log10 probability {fields[0]} is above 0")
        if (ngram := " ".join(words)) in self._seen and "\ufffd" not in ngram:  # odd spaces all read alike
            raise ModelFileError(self._path, self.number, f"a second entry for {ngram!r}")
        self._seen.add(ngram)
        return "\t".join((probability, ngram, *backoff))

    def _decimal(self, text: str) -> str:
        if _DECIMAL.fullmatch(text):
            return text
        return f"{_NEVER if text == '-inf' else read_number(self._path, self.number, text):.12f}"
