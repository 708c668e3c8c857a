"""Tasks, which are prefixes and language pairs: the tokens that show each, and those that a mixed set holds."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from hf_lengthreward.core.config.data import LANGUAGE_TAG, TaskCue
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.text.tokenizer import codec_for
from hf_lengthreward.text.tokenizer.codes import offered_codes, resolve_codes
from hf_lengthreward.text.tokenizer.prompts import PromptCodec

from .pairs import are_tokenised, read_rows, tuning_pairs

_PROBES = ("", "a", "The end.", "1")  # texts that have no token in common at either end
# T5's kind of prefix. One in capitals, such as "Note: " or a speaker's name, is more likely to be part of the text.
_PREFIX = re.compile(r"(?:Translate|[a-z])[^:.,!?\n]{1,60}: ")

TaskOptions = tuple[tuple[str, str], ...]  # the options of `tune` that name a task


def cue_of(model: Any, tokenizer: Any, config: LengthConfig) -> TaskCue:
    """What all the inputs of the config's task have in common."""
    codes = resolve_codes(config, tokenizer, model.generation_config)
    if not (config.prefix or config.prompt_template or codes.tag or codes.token_ids):
        return TaskCue()
    codec = codec_for(model, tokenizer, codes, config)
    inputs = codec.encode(_PROBES)
    inputs = codec.contexts(inputs) if isinstance(codec, PromptCodec) else inputs
    start, end = _common_start(inputs), _common_start([ids[::-1] for ids in inputs])[::-1]
    return TaskCue(start, () if end == (codec.end_id,) else end, tuple(codes.generate_kwargs.values()))


def _common_start(inputs: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    return tuple(column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*inputs, strict=False)))


def with_cues(config: LengthConfig, model: Any, tokenizer: Any) -> LengthConfig:
    """Formats 1 and 2 have no cues, and a task needs one before it can stand beside another."""

    def completed(task: LengthConfig) -> LengthConfig:
        try:
            return replace(task, cue=cue_of(model, tokenizer, task)) if task.tunings and task.cue is None else task
        except InputError:  # it is for another kind of model
            return task

    return replace(completed(config), others=tuple(map(completed, config.others)))


def pairs_by_task(
    data: Any, references: Any, limit: int | None, tokenizer: Any, generation_config: Any, prefix: str, **more: Any
) -> dict[TaskOptions, Pairs]:
    """At most `limit` pairs for each prefix or language pair that `data` mixes. `more` is for `tuning_pairs`.

    A source loses its prefix, because tuning adds it again. The key () stands for the caller's own task and `prefix`.
    """
    rows: Any = data if isinstance(data, Pairs) else read_rows(data, limit if references is None else None)
    pairs = tuning_pairs(rows, references, tokenizer=tokenizer, **more)
    tokenised = not isinstance(rows, Pairs) and are_tokenised(rows, more)
    languages = _languages_in(rows, tokenizer, generation_config) if tokenised else [()] * len(pairs)
    if len(set(languages)) == 1 and more.get("target_lang"):  # a tokenizer's default may have put them there
        languages = [()] * len(pairs)
    prefixes = _prefixes_in(pairs.sources, prefix)
    if prefix and not tokenised and prefix.strip() not in prefixes:  # these texts are yet to get their prefix
        prefixes = [each if LANGUAGE_TAG.match(each) else "" for each in prefixes]
    sources = [
        text.removeprefix(own).strip() if own else text for text, own in zip(pairs.sources, prefixes, strict=True)
    ]
    pairs, places = Pairs(sources, pairs.references), dict[TaskOptions, list[int]]()
    for place in pairs.filled():
        own = prefixes[place].strip()
        named = (("prefix", f"{own} "),) if own not in ("", prefix.strip()) else ()
        places.setdefault(named + languages[place], []).append(place)
    return {task: pairs.subset([own[i] for i in _spread(len(own), limit)]) for task, own in places.items()}


def _spread(count: int, limit: int | None) -> list[int]:
    """Evenly spaced indices: a set that is sorted by length or by topic is still represented fairly."""
    kept = min(count, limit or count)
    return [i * count // kept for i in range(kept)]


def _languages_in(rows: Sequence[Mapping[str, Any]], tokenizer: Any, generation_config: Any) -> list[TaskOptions]:
    """The languages of each tokenised row, if the tokenizer gives them as tokens, as NLLB's does."""
    codes = offered_codes(tokenizer, generation_config)[0] if hasattr(tokenizer, "src_lang") else []
    by_token = getattr(tokenizer, "lang_code_to_id", {})
    known = {by_token.get(code) or tokenizer.convert_tokens_to_ids(code): code for code in codes}

    def of_row(row: Mapping[str, Any]) -> TaskOptions:
        source, target = (
            next((known[t] for t in map(int, row[name]) if t in known), None) for name in ("input_ids", "labels")
        )
        found = {"source_lang": source, "target_lang": target}
        return tuple((side, code) for side, code in found.items() if code)

    return list(map(of_row, rows)) if known else [()] * len(rows)


def _prefixes_in(sources: Sequence[str], own: str = "") -> list[str]:
    """The prefix or the language tag that each source begins with, or "". The prefix `own` is always recognised.

    Other words before a colon count only if most sources begin so, and in more than one way.
    """
    own = own.strip()
    certain = [
        own if own and text.startswith(own) else (tag[0] if (tag := LANGUAGE_TAG.match(text)) else "")
        for text in sources
    ]
    likely = [
        known or (found[0] if (found := _PREFIX.match(text)) else "")
        for known, text in zip(certain, sources, strict=True)
    ]
    repeated = {prefix: count for prefix, count in Counter(likely).items() if prefix and count > 1}
    if len(repeated) < 2 or sum(repeated.values()) <= len(sources) / 2:
        return certain
    return [known or (prefix if prefix in repeated else "") for known, prefix in zip(certain, likely, strict=True)]
