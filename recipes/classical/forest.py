"""Parse a sentence with the source sides of a synchronous grammar, into a translation forest."""

from collections.abc import Sequence
from typing import NamedTuple

from hf_lengthreward.errors import InputError
from recipes.classical.grammar import Grammar, Node, Rule
from recipes.classical.language_model import END, START


class Branch(NamedTuple):
    """One use of a rule. `target` holds words and the numbers of child nodes, in the translation's order."""

    target: tuple[str | int, ...]
    score: float


Forest = list[list[Branch]]  # each node's branches; children come before parents, and the root is last
_Span = tuple[int, int]
_Match = tuple[Node, tuple[int, ...]]  # the start of a source side, and the forest nodes in its gaps


def parse(grammar: Grammar, source: Sequence[str], max_span: int) -> Forest:
    """CKY over the rule tries. Any word may also stand for itself, at the price of `OOVPenalty`."""
    words = [START, *(None if word in (START, END) else word for word in source), END]
    forest: Forest = []
    cells: dict[_Span, dict[str, int]] = {}
    tries: list[tuple[Node, int, dict[_Span, list[_Match]]]] = [
        (grammar.rules, max_span, {}),
        (grammar.glue, len(words), {}),
    ]
    for width in range(1, len(words) + 1):
        for start in range(len(words) - width + 1):
            span = (start, start + width)
            usable = [(root, matches) for root, limit, matches in tries if width <= limit]
            found: dict[str, list[Branch]] = {}
            if width == 1 and 0 < start <= len(source):
                _apply([grammar.pass_through(source[start - 1])], (), found)
            for root, matches in usable:
                matches[start, start] = [(root, ())]
                matches[span] = _extend(matches, cells, span, words[start + width - 1])
                for node, children in matches[span]:
                    _apply(node.rules, children, found)
            cells[span] = {}
            for label in filter(found.__contains__, grammar.labels):
                cells[span][label] = len(forest)
                for root, matches in usable:
                    if label in root.gaps:
                        matches[span].append((root.gaps[label], (len(forest),)))
                        _apply(root.gaps[label].rules, (len(forest),), found)
                forest.append(found[label])
    if "GOAL" not in cells[0, len(words)]:
        raise InputError("the glue rules build no [GOAL] from <s>, the sentence's [X] spans and </s>")
    return _trim(forest, cells[0, len(words)]["GOAL"])


def _extend(
    matches: dict[_Span, list[_Match]], cells: dict[_Span, dict[str, int]], span: _Span, word: str | None
) -> list[_Match]:
    """The matches over `span` that end with its last word, or with a gap that starts inside it."""
    start, stop = span
    longer = [(node.words[word], children) for node, children in matches[start, stop - 1] if word in node.words]
    for middle in range(start + 1, stop):
        for label, child in cells[middle, stop].items():
            longer += [
                (node.gaps[label], (*rest, child)) for node, rest in matches[start, middle] if label in node.gaps
            ]
    return longer


def _apply(rules: list[Rule], children: tuple[int, ...], found: dict[str, list[Branch]]) -> None:
    for label, target, score in rules:
        filled = tuple(children[symbol] if isinstance(symbol, int) else symbol for symbol in target)
        found.setdefault(label, []).append(Branch(filled, score))


def _trim(forest: Forest, root: int) -> Forest:
    needed = {root}
    for node in range(root, -1, -1):
        if node in needed:
            needed.update(symbol for branch in forest[node] for symbol in branch.target if isinstance(symbol, int))
    numbers: dict[str | int, int] = {node: number for number, node in enumerate(sorted(needed))}
    return [
        [Branch(tuple(numbers.get(symbol, symbol) for symbol in target), score) for target, score in forest[node]]
        for node in sorted(needed)
    ]
