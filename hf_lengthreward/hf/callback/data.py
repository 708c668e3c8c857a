"""The callback's tuning data, as text, from whatever form the user or the Trainer has it in."""

import logging
from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import islice
from typing import Any

from ...errors import InputError
from ...files import Pairs
from ...tuning.api import as_pairs

logger = logging.getLogger(__name__)

DEFAULT_SLICE = 1000  # the rows taken from an evaluation set, or from a stream, which may have no end


def tuning_pairs(data: Any, references: Any, tokenizer: Any, limit: int | None, prefix: str, **columns: Any) -> Pairs:
    """At most `limit` pairs from texts, from a dataset of texts, or from a tokenised dataset.

    `prefix` is taken off tokenised sources, because tuning adds it again. `columns` go to `pairs_from_dataset`.
    """
    if isinstance(data, Mapping):
        raise InputError(f"give WordRewardCallback one dataset, not all of {', '.join(map(str, data))}")
    if isinstance(data, str):
        raise InputError(f"WordRewardCallback takes a list of texts or a dataset, not the string {data[:60]!r}")
    if references is not None:
        pairs = as_pairs(data, references, **columns)
        return pairs.subset(_spread(len(pairs), limit))
    rows = _some_rows(data, limit)
    if not rows:
        raise InputError("WordRewardCallback's data is empty")
    if not isinstance(rows[0], str | Mapping):
        if not all(isinstance(row, Sequence) and [*map(type, row)] == [str] * len(rows[0]) for row in rows):
            raise InputError("WordRewardCallback's data must be texts, pairs of texts, or rows with named columns")
        sources, *others = zip(*rows, strict=True)
        return as_pairs(sources, others or None, **columns)
    if isinstance(rows[0], Mapping) and "input_ids" in rows[0] and not columns.get("source_column"):
        return _detokenised(rows, tokenizer, prefix)
    return as_pairs(rows, None, **columns)


def _spread(count: int, limit: int | None) -> list[int]:
    """Evenly spaced indices: a set that is sorted by length or by topic is still represented fairly."""
    kept = min(count, limit or count)
    return [i * count // kept for i in range(kept)]


def _some_rows(data: Any, limit: int | None) -> list[Any]:
    from datasets import IterableDataset  # its __getitem__ takes a column's name

    if isinstance(data, Sized) and hasattr(data, "__getitem__") and not isinstance(data, IterableDataset):
        return [data[i] for i in _spread(len(data), limit)]
    return list(islice(data, limit or DEFAULT_SLICE))


def _detokenised(rows: Sequence[Mapping[str, Any]], tokenizer: Any, prefix: str) -> Pairs:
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
    return Pairs([text.lstrip().removeprefix(prefix.strip()).strip() for text in sources], [references])
