"""Each of our systems against its peers, with 95% intervals."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hf_lengthreward.tuning.metrics.significance import paired_bootstrap
from hf_lengthreward.tuning.metrics.statistics import References

from .workloads import Entry

_PEERS = {"ours": ("transformers", "ctranslate2"), "ours-int8": ("ctranslate2-int8",)}
_PEERS["ours-fast"] = "transformers", "ours", "ctranslate2-int8"
_LEAST_ROUNDS = 3


def comparisons(results: Mapping[Entry, dict[str, Any]], references: list[str] | None) -> Iterator[str]:
    known = references and References([references])
    for (system, beam), ours in results.items():
        for (peer, peers_beam), theirs in results.items():
            if peer in _PEERS.get(system, ()) and (peers_beam == beam or system == "ours-fast"):
                line = f"{system} at beam {beam} against {peer} at beam {peers_beam}: {_speed(ours, theirs)}"
                if known:
                    statistics = (known.statistics("bleu", each["outputs"]) for each in (ours, theirs))
                    line += f", {paired_bootstrap('bleu', *statistics)}"
                yield line


def _speed(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    """The interval comes from resampling the rounds in which the two took turns."""
    ratio = f"{theirs['seconds'] / ours['seconds']:.2f} times as fast"
    if "by_sentence" not in ours:
        return ratio
    starts = np.arange(0, len(ours["outputs"]), max(ours["batch"], theirs["batch"]))
    slow, fast = (np.add.reduceat(each["by_sentence"], starts, axis=1).ravel() for each in (theirs, ours))
    if len(fast) < _LEAST_ROUNDS:
        return ratio
    drawn = np.random.default_rng(0).integers(len(fast), size=(2000, len(fast)))
    return "{} ({:.2f} to {:.2f})".format(ratio, *np.quantile(slow[drawn].sum(1) / fast[drawn].sum(1), [0.025, 0.975]))
