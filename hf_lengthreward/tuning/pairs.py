"""The tuning pairs: read from any form that `tune` and the callback take, and checked for signs of a mix-up."""

import logging
import math
import random
from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import islice
from os import fspath
from typing import Any

import numpy as np

from hf_lengthreward.errors import InputError
from hf_lengthreward.text.language.language import Languages
from hf_lengthreward.text.readers.lines import PathName
from hf_lengthreward.text.readers.pairs import Pairs, file_pairs, pairs_from_dataset

from .metrics.statistics import References, corpus_value, reference_lists
from .replay import Replay, texts_of

logger = logging.getLogger(__name__)

_WINDOW, _FARTHEST_SHIFT = 30, 5  # in lines, for `shift_warning`
_MOST_TASKS = 10  # a large set is sampled for enough rows to give this many tasks their limit
_SAMPLE = 100  # the lines that `swap_warning` looks at


def tuning_pairs(
    data: Any, references: Any = None, *, length_ratio: float | None = None, tokenizer: Any = None, **columns: Any
) -> Pairs:
    """The pairs, blank ones included, of texts, tuples of texts, or a dataset's rows.

    With a `length_ratio`, only references that the caller names are taken; with none, the ratio is to the sources.
    With a `tokenizer`, rows may be tokenised. `columns` are the column names and languages of `pairs_from_dataset`.
    """
    if isinstance(data, Pairs):
        data, references = data.sources, data.references or None
    rows = read_rows(data)
    with_references = length_ratio is None or references is not None or columns.get("reference_column") is not None
    if not rows or not isinstance(rows[0], Mapping):
        if columns.get("source_column") or columns.get("reference_column"):
            raise InputError("source_column and reference_column need a dataset, not a list of texts")
        pairs = _from_texts(rows, references)
    elif references is not None:
        raise InputError("a dataset holds its own references: name their column with reference_column")
    elif tokenizer is not None and are_tokenised(rows, columns):
        pairs = _from_tokens(rows, tokenizer)
    else:
        pairs = pairs_from_dataset(rows, with_references=with_references, **columns)
    pairs = Pairs(pairs.sources, pairs.references if with_references else [])
    if not pairs.filled():
        raise InputError("there is nothing to tune on: " + ("every pair has a blank side" if pairs else "no sources"))
    return pairs


def pairs_of_memory(path: PathName, languages: Languages, encoding: str | None = None) -> Pairs:
    """The finished translations of a PO, TMX or XLIFF file. A plural's forms are left out: they have no one source."""
    found = file_pairs(fspath(path), languages, encoding)
    rows = [[source, text] for source, context, text in found if "\0" not in (context or "") and text.strip()]
    if not rows:
        raise InputError(f"{path} has no finished translations")
    return Pairs.from_rows(rows, fspath(path))


def are_tokenised(rows: Sequence[Any], columns: Mapping[str, Any]) -> bool:
    return isinstance(rows[0], Mapping) and "input_ids" in rows[0] and not columns.get("source_column")


def is_indexed(data: Any) -> bool:
    """False for a stream, which may have no end."""
    return isinstance(data, Sized) and hasattr(data, "__getitem__")


def read_rows(data: Any, limit: int | None = None) -> list[Any]:
    """With a `limit`, the start of a stream or a sample of a large set. Even steps could miss one of its tasks."""
    if isinstance(data, Mapping):
        raise InputError(f"give one split of the dataset, not all of {', '.join(map(str, data))}")
    if isinstance(data, str | bytes) or not (isinstance(data, Iterable) or is_indexed(data)):
        raise InputError(f"sources must be a list of texts or a dataset, not {data!r:.60}")
    if isinstance(data, Iterable) and (limit is None or not is_indexed(data)):
        return list(islice(data, limit))
    count = min(len(data), _MOST_TASKS * (limit or len(data)))
    return [data[i] for i in sorted(random.Random(0).sample(range(len(data)), count))]


def _from_texts(rows: Sequence[Any], references: Any) -> Pairs:
    """Each row is a source. With no `references`, it may also be a source followed by its references."""
    if rows and references is None and all(_is_texts(row) and len(row) == len(rows[0]) for row in rows):
        rows, *others = zip(*rows, strict=True)
        references = others or None
    if not all(text is None or isinstance(text, str) for text in rows):
        raise InputError("the data must be texts, pairs of texts, or rows with named columns")
    lists = [] if references is None else reference_lists(references, len(rows), "sources")
    return Pairs([text or "" for text in rows], lists)


def _is_texts(row: Any) -> bool:
    return isinstance(row, list | tuple) and bool(row) and all(isinstance(text, str) for text in row)


def _from_tokens(rows: Sequence[Mapping[str, Any]], tokenizer: Any) -> Pairs:
    if "labels" not in rows[0]:
        raise InputError(f"a tokenised dataset needs `labels` to tune on; its columns are {', '.join(rows[0])}")
    control = {*tokenizer.all_special_ids, *getattr(tokenizer, "lang_code_to_id", {}).values()}
    control.discard(tokenizer.unk_token_id)

    def content(ids: Iterable[Any]) -> list[int]:
        return [token for token in map(int, ids) if token >= 0 and token not in control]

    # Marian has one SentencePiece model for each side; other tokenizers ignore the option.
    given = [content(row["input_ids"]) for row in rows]
    sources = [tokenizer.decode(ids, use_source_tokenizer=True, clean_up_tokenization_spaces=False) for ids in given]
    changed = sum(content(tokenizer.encode(text)) != ids for text, ids in zip(sources, given, strict=True))
    if changed > len(rows) / 4:
        logger.warning(
            "%d of %d tokenised sources change when turned back into text: give WordRewardCallback the raw texts",
            changed,
            len(rows),
        )
    references = [tokenizer.decode(content(row["labels"]), skip_special_tokens=True) for row in rows]
    return Pairs([text.strip() for text in sources], [references])


def shift_warning(pairs: Pairs, skipped: int = 0) -> str | None:
    """A translation's length follows its source's. Look for a run of lines where it follows a neighbour's instead."""
    if not pairs.references:
        return None
    sources, references = (np.log([len(t) + 10 for t in texts]) for texts in (pairs.sources, pairs.references[0]))
    count = len(sources)
    for start in range(0, max(count - _WINDOW // 2, 1), _WINDOW // 2):
        lines = np.arange(start, min(start + _WINDOW, count))
        in_place = _correlation(sources[lines], references[lines])
        for shift in sorted(range(-_FARTHEST_SHIFT, _FARTHEST_SHIFT + 1), key=abs):
            inside = lines[(lines + shift >= 0) & (lines + shift < count)]
            shifted = _correlation(sources[inside], references[inside + shift])
            # Fisher's z-test. Unrelated lengths exceed 5 about once in three million tries.
            if in_place < 0.6 * shifted and math.atanh(shifted) * math.sqrt(max(len(inside) - 3, 0)) > 5:
                line = f"{start + 1:,}" + (f", not counting {skipped:,} with a blank side" if skipped else "")
                return (
                    f"The files look shifted from about line {line}: judging by their lengths, source line n is "
                    f"translated by reference line n {'+' if shift > 0 else '-'} {abs(shift)}."
                )
    return None


def swap_warning(replay: Replay) -> str | None:
    """Given text that is already in its target language, a model copies it, and matches no reference."""
    if not replay.pairs.references:
        return None
    sources = replay.pairs.sources[:_SAMPLE]
    if sources == replay.pairs.references[0][:_SAMPLE]:
        return "The references are the same texts as the sources."
    outputs = texts_of(replay.outputs(None)[:_SAMPLE])
    like_sources = float(corpus_value("chrf", References([sources]).statistics("chrf", outputs).sum(0)))
    like_references = replay.value("chrf", None, slice(_SAMPLE))
    if like_references < 35 and like_sources > 1.5 * like_references + 5:
        return (
            f"The outputs resemble the sources (chrF {like_sources:.0f}) more than the references "
            f"({like_references:.0f}): are the files swapped, or is the prefix or a language wrong?"
        )
    return None


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    if len(a) < 2 or not np.ptp(a) or not np.ptp(b):
        return 0.0
    return float(np.clip(np.corrcoef(a, b)[0, 1], -0.9999, 0.9999))
