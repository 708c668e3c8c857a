"""What the rewards have learned, as it shows on the held-out lines. No model is needed here."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import regex

from ..metrics.significance import largest_changes
from ..replay import Setting, texts_of

WORDS_SHOWN = 10
_WORD = regex.compile(r"\w+|[^\w\s]")
_CHARACTERS = regex.compile(r"(?=(\w\w))")  # where a script has no spaces, pairs of characters stand for words


def summarize(without: Setting, rewarded: Setting, kept: bool) -> dict[str, Any]:
    """Ready for JSON. "gained" and "lost" have words, each with its count in the outputs before and after."""
    replay, before, after = rewarded.replay, texts_of(without.outputs), texts_of(rewarded.outputs)
    assert replay.config.rewards is not None
    facts, pattern = replay.config.rewards.arrays, _WORD if replay.language.unit == "words" else _CHARACTERS
    old, new = (Counter(word for text in texts for word in pattern.findall(text)) for texts in (before, after))
    # A change counts in standard deviations, or the commonest words would fill the lists by chance.
    ranked = sorted(old | new, key=lambda word: ((new[word] - old[word]) / (new[word] + old[word]) ** 0.5, word))
    changes = sorted(largest_changes(replay.references, before, after), key=lambda change: -change.chrf_change)
    better, worse = ([change for change in changes if sign * change.chrf_change > 0] for sign in (1, -1))
    shown = [*_spread(better, 2), *_spread(worse, 1)]
    return {
        "kept": kept,
        "pairs": int(facts["pairs"]),
        "held_out": len(replay),
        "words": len(facts["tokens"]),
        "share": float(facts["share"]),
        "gained": [[word, old[word], new[word]] for word in ranked[::-1][:WORDS_SHOWN] if new[word] > old[word] + 1],
        "lost": [[word, old[word], new[word]] for word in ranked[:WORDS_SHOWN] if new[word] < old[word] - 1],
        "better": len(better),
        "worse": len(worse),
        "examples": [{"source": replay.pairs.sources[change.index], **vars(change)} for change in shown],
    }


def _spread(items: Sequence[Any], count: int) -> list[Any]:
    """Typical ones, at even steps: the extremes would mislead."""
    return [items[i] for i in sorted({len(items) * (n + 1) // (count + 1) for n in range(count)})] if items else []


def sentences_about(summary: Mapping[str, Any]) -> list[str]:
    """For `tune`'s table and the report."""
    lines = [
        "Rewards for {words:,} tokens were learned from {pairs:,} pairs, and judged on {held_out:,} held-out lines. "
        "{share:.0%} of those lines get them: a sentence that is unlike the tuning text gets none.".format(**summary)
    ]
    if not summary["kept"]:
        more = " To judge the other settings on all the pairs, turn learned_rewards off."
        return [f"{lines[0]} They are not recommended.{more * (summary['pairs'] > summary['held_out'])}"]
    for name, label in (("gained", "More often"), ("lost", "Less often")):
        if summary[name]:
            lines.append(f"{label}: {', '.join(f'{word} ({old} → {new})' for word, old, new in summary[name])}")
    return [*lines, "By chrF, they make {better:,} lines better and {worse:,} worse.".format(**summary)]
