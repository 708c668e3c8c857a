"""Synchronous grammars and feature weights, in the formats and with the signs of Apache Joshua."""

import graphlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hf_lengthreward.errors import InputError
from recipes.classical.files import ModelFileError, read_fields, read_lines, read_number
from recipes.classical.language_model import END, START

_LABEL = re.compile(r"\[([^\s\[\]]+)\]")
_GAP = re.compile(r"\[([^\s\[\]]+),(\d+)\]")
_PER_WORD = -1 / math.log(10)  # the WordPenalty feature's value
_PER_UNKNOWN = -100.0  # the OOVPenalty feature's
_ESCAPES = {"[": "-lsb-", "]": "-rsb-"}  # in a grammar, square brackets mark gaps


class Rule(NamedTuple):
    """`target` holds words, and for each gap its place among the source side's gaps. `score` has all but the LM."""

    label: str
    target: tuple[str | int, ...]
    score: float


@dataclass
class Node:
    """A trie over source sides."""

    words: dict[str, "Node"] = field(default_factory=dict)
    gaps: dict[str, "Node"] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)


def escape(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(_ESCAPES.get(word, word) for word in words)


def unescape(words: Iterable[str], source: Sequence[str]) -> tuple[str, ...]:
    """Give the brackets back, unless the source itself spells them only by their names."""
    brackets = {name: bracket for bracket, name in _ESCAPES.items() if bracket in source or name not in source}
    return tuple(brackets.get(word, word) for word in words)


def read_weights(path: Path) -> dict[str, float]:
    """Read `name value` lines. Settings, `key = value`, are skipped, so a whole Joshua configuration will do."""
    weights = {}
    for line, text in read_lines(path):
        fields = text.partition("#")[0].split()
        if not fields or any("=" in field for field in fields):
            continue
        if len(fields) != 2:
            raise ModelFileError(path, line, "expected 'name weight'")
        if fields[0] in weights:
            raise ModelFileError(path, line, f"a second weight for {fields[0]}")
        weights[fields[0]] = read_number(path, line, fields[1])
    for name in ("lm_0", "WordPenalty", "OOVPenalty"):
        if name not in weights:
            raise InputError(f"{path} has no line '{name} weight'")
    return weights


class Grammar:
    """The translation rules, and the glue rules that join their spans into a `[GOAL]` from `<s>` to `</s>`.

    A rule's n-th feature is a cost: it is negated, then weighted by `tm_pt_n` or `tm_glue_n`.
    """

    def __init__(self, rules: Path, glue: Path, weights: Mapping[str, float]) -> None:
        self.weights = weights
        self._needs: dict[str, set[str]] = {"X": set()}  # through rules whose source side is one gap
        self.rules, self.glue = self._read(rules, "pt"), self._read(glue, "glue")
        if "GOAL" not in self._needs:
            raise InputError(f"{glue} has no rule for [GOAL]")
        self.labels = tuple(graphlib.TopologicalSorter(self._needs).static_order())

    def pass_through(self, word: str) -> Rule:
        return Rule("X", (word,), _PER_UNKNOWN * self.weights["OOVPenalty"] + _PER_WORD * self.weights["WordPenalty"])

    def _read(self, path: Path, owner: str) -> Node:
        root = Node()
        for line, (head, source, target, values) in read_fields(path, "[label] ||| source ||| target ||| features"):
            features = [read_number(path, line, value) for value in values]
            try:
                self._add(root, " ".join(head), source, target, self._weigh(owner, features))
            except InputError as error:
                raise ModelFileError(path, line, str(error)) from error
        return root

    def _weigh(self, owner: str, features: list[float]) -> float:
        try:
            score = -sum(self.weights[f"tm_{owner}_{at}"] * value for at, value in enumerate(features))
        except KeyError as error:
            raise InputError(f"the rule has {len(features)} features, but {error.args[0]} has no weight") from error
        if f"tm_{owner}_{len(features)}" in self.weights:
            raise InputError(f"the rule has {len(features)} features, but there are weights for more")
        return score

    def _add(self, node: Node, head: str, source: tuple[str, ...], target: tuple[str, ...], score: float) -> None:
        if not (label := _LABEL.fullmatch(head)):
            raise InputError(f"expected a label such as [X], not {head!r}")
        if not source:
            raise InputError("the source side is empty")
        gaps = [symbol for symbol in source if _GAP.fullmatch(symbol)]
        if len(set(gaps)) < len(gaps) or sorted(gaps) != sorted(filter(_GAP.fullmatch, target)):
            raise InputError("each gap, such as [X,1], must appear once on each side")
        for symbol in source:
            gap = _GAP.fullmatch(symbol)
            node = node.gaps.setdefault(gap[1], Node()) if gap else node.words.setdefault(symbol, Node())
        self._note_label(label[1], gap[1] if gap and len(source) == 1 else None)
        symbols = tuple(gaps.index(s) if s in gaps else s for s in target if s not in (START, END))
        score += _PER_WORD * self.weights["WordPenalty"] * (len(target) - len(gaps))
        node.rules.append(Rule(label[1], symbols, score))

    def _note_label(self, label: str, only_child: str | None) -> None:
        needs = self._needs.setdefault(label, set())
        if only_child is not None and only_child not in needs:
            needs.add(only_child)
            try:
                graphlib.TopologicalSorter(self._needs).prepare()
            except graphlib.CycleError as error:
                raise InputError(f"with this rule, [{label}] can be rewritten as itself for ever") from error
