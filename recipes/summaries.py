"""How often summaries have the length that was asked for, and at what cost, for docs/measurements.md.

    python -m recipes.summaries --source news.en --documents documents.tsv --lines 1000: --prefix "summarize: "

Each article is summarised with `target_words`, and by a plain search whose `min_new_tokens` and `max_new_tokens` are
10% under and over the tokens that so many words take. Both ban repeated trigrams.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

import hf_lengthreward as hlr
from hf_lengthreward.text.language.sentences import has_final_mark
from hf_lengthreward.text.segment import Line
from hf_lengthreward.text.summaries import count_words, within_reach

from .common import kept, markdown_table

CHUNK = 4  # articles; the two searches take turns, so that both meet the same load
HEADER = ("words", "articles", "plain hits", "our hits", "time", "log-probability per token: plain", "ours", "gain")


def articles_of(source: Path, documents: Path, lines: slice) -> list[str]:
    """Those that lie wholly within the lines."""
    texts, names = (path.read_text(encoding="utf-8-sig").splitlines() for path in (source, documents))
    wanted, groups = range(len(texts))[lines], groupby(range(len(texts)), names.__getitem__)
    rows = (list(group) for _, group in groups)
    return [" ".join(texts[i] for i in row) for row in rows if row[0] in wanted and row[-1] in wanted]


def compare(make: Callable[..., hlr.Translator], articles: list[str], words: int, tokens: float) -> dict[str, Any]:
    """Both searches' summaries, with their seconds and the model's log-probability of each."""
    sides = {
        "plain": make(faithful=False, min_new_tokens=round(0.9 * tokens), max_new_tokens=round(1.1 * tokens)),
        "ours": make(target_words=words),
    }
    found: dict[str, Any] = {"articles": articles}
    for name, translator in sides.items():
        began = time.process_time()
        results = translator.translate(articles)
        seconds, texts = time.process_time() - began, [result.text for result in results]
        found[name] = {"seconds": seconds, "texts": texts, "flags": [result.flags for result in results]}
        # A cut summary is not charged for its end token, so neither is ours.
        found[name]["log_probs"] = [np.mean(each.token_log_probs[:-1]) for each in translator.score(articles, texts)]
    return found


def hits(texts: Sequence[str], words: int) -> str:
    """Those within 20% of the length that end a sentence, with Wilson's 95% interval."""
    count = sum(abs(count_words(text) - words) <= 0.2 * words and has_final_mark(text) for text in texts)
    n, z = len(texts), 1.96
    middle, half = count + z**2 / 2, z * np.sqrt(count * (n - count) / n + z**2 / 4)
    return f"{count} ({(middle - half) / (n + z**2):.0%} to {(middle + half) / (n + z**2):.0%})"


def ratio(above: Any, below: Any, form: str) -> str:
    """Of the two sums, with a 95% bootstrap interval."""
    draws = np.random.default_rng(0).integers(len(above), size=(2000, len(above)))
    low, high = np.quantile(np.array(above)[draws].sum(1) / np.array(below)[draws].sum(1), [0.025, 0.975])
    return f"{sum(above) / sum(below):{form}} ({low:{form}} to {high:{form}})"


def row_of(chunks: list[dict[str, Any]], words: int) -> list[Any]:
    def joined(key: str) -> list[list[Any]]:
        return [[item for chunk in chunks for item in chunk[side][key]] for side in ("plain", "ours")]

    texts, (plain, ours) = joined("texts"), np.array(joined("log_probs"))
    seconds = {side: [chunk[side]["seconds"] for chunk in chunks] for side in ("plain", "ours")}
    times = ratio(seconds["ours"], seconds["plain"], ".2f")
    gain = ratio(ours - plain, np.ones(len(ours)), "+.2f")
    return [
        words,
        len(ours),
        *(hits(each, words) for each in texts),
        times,
        f"{plain.mean():.2f}",
        f"{ours.mean():.2f}",
        gain,
    ]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--source", type=Path, required=True, help="sentences, one a line")
    add("--documents", type=Path, required=True, help="each line's article")
    add("--lines", type=lambda text: slice(*(int(n) if n else None for n in text.split(":"))), default=slice(None))
    add("--articles", type=int, help="only the first N")
    add("--words", type=int, nargs="+", default=[25, 50, 100])
    add("--model", default="google-t5/t5-small")
    add("--prefix", default="")
    add("--int8", action="store_true")
    add("--output", type=Path, required=True, help="a folder for the summaries; a run goes on from what is there")
    args = parser.parse_args(argv)
    model, tokenizer = hlr.load_model(args.model)
    tokenizer.clean_up_tokenization_spaces = False  # so that a text is scored in the tokens that the model wrote
    common = {"prefix": args.prefix, "int8": args.int8, "truncation": True, "no_repeat_ngram_size": 3, "num_beams": 4}
    make = partial(hlr.Translator, model, tokenizer, **common)
    reader = make(target_words=1)
    reader(["A first call prepares the decoder."])
    articles = articles_of(args.source, args.documents, args.lines)
    per_word = sum(reader.token_lengths(articles, target=True)) / sum(map(count_words, articles))
    # Cut here, so that the summaries are scored against the text that the model read.
    articles = [within_reach(Line(1, text), reader._codec, True, True).text for text in articles[: args.articles]]
    args.output.mkdir(parents=True, exist_ok=True)
    chunks: dict[int, list[Any]] = {words: [] for words in args.words}
    for start in range(0, len(articles), CHUNK):
        for words in args.words:
            job = partial(compare, make, articles[start : start + CHUNK], words, words * per_word)
            chunks[words].append(kept(args.output / f"{words}-{start}.json", job))
    print(markdown_table(HEADER, [row_of(each, words) for words, each in chunks.items()]))


if __name__ == "__main__":
    main()
