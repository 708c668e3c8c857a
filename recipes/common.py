"""What the recipes share: pairs of lines, their scores, results that outlast a run, and tables."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hf_lengthreward.text.readers.pairs import read_parallel
from hf_lengthreward.tuning.metrics.significance import Gain, paired_bootstrap
from hf_lengthreward.tuning.metrics.statistics import References


class Pair(NamedTuple):
    source: str
    reference: str


def read_pairs(source: str | Path, reference: str | Path, lines: slice = slice(None)) -> list[Pair]:
    """Those of the files' `lines` that have text on both sides."""
    pairs = list(map(Pair, *read_parallel([source, reference])))[lines]
    return [pair for pair in pairs if pair.source.strip() and pair.reference.strip()]


def sides(pairs: Sequence[Pair]) -> tuple[list[str], list[str]]:
    return [pair.source for pair in pairs], [pair.reference for pair in pairs]


def scores(references: Sequence[str], outputs: Sequence[str], language: str | None = None) -> dict[str, float]:
    return References([list(references)], language).scores(outputs) | {"empty": outputs.count("")}


def gain(references: Sequence[str], outputs: Sequence[str], baseline: Sequence[str], metric: str = "bleu") -> Gain:
    scorer = References([list(references)])
    return paired_bootstrap(metric, scorer.statistics(metric, outputs), scorer.statistics(metric, baseline))


def find_phrases(phrases: Iterable[str], text: str) -> list[str]:
    """Each occurrence, as whole words in any letter case. Of two that start together, the longer one counts."""
    spelled = {phrase.lower(): phrase for phrase in phrases}
    pattern = "|".join(map(re.escape, sorted(spelled, key=len, reverse=True)))
    return [spelled[found] for found in re.findall(rf"(?<!\w)(?:{pattern})(?!\w)", text.lower()) if found]


def kept(path: Path, job: Callable[[], Any]) -> Any:
    """The job's result, from the JSON file if an earlier run left it there."""
    if not path.exists():
        unfinished = path.with_suffix(".partial")
        unfinished.write_text(json.dumps(job(), indent=1), encoding="utf-8")
        unfinished.replace(path)
    return json.loads(path.read_text(encoding="utf-8"))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])
