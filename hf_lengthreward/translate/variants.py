"""The options that one call may have of its own, and what they mean beside those of its `Translator`."""

from collections.abc import Mapping
from typing import Any

from ..config import LengthConfig
from ..errors import InputError
from ..language import Language, Languages
from ..options import OPTIONS, given_options, taken_by
from ..tokenizer import ModelCodes

SIDES = ("source_lang", "target_lang")


def call_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are given, checked."""
    given = {name: value for name, value in options.items() if value is not None or name not in OPTIONS}
    if fixed := sorted(given.keys() & OPTIONS.keys() - taken_by("translate").keys()):
        raise InputError(
            f"{fixed[0]} cannot change from call to call: give it to a Translator. Several may share one model."
        )
    return {name: OPTIONS[name].kind.check(name, value) for name, value in given_options("translate", given).items()}


def task_of_call(given: Mapping[str, Any], config: LengthConfig, codes: ModelCodes, own: Languages) -> dict[str, Any]:
    """The call's prefix and languages, so that they agree. Where a prefix names a language, each follows the other."""
    if "prefix" in given:
        named = zip(SIDES, Languages.of(prefix=given["prefix"]), strict=True)
        kept = {side: None if language else getattr(config, side) for side, language in named}
        return kept | {name: given[name] for name in ("prefix", *SIDES) if name in given}
    wanted, prefix = Languages.of(given.get("source_lang"), given.get("target_lang")), config.prefix
    if codes.tags:
        prefix = prefix.removeprefix(codes.tag).lstrip() if "target_lang" in given and codes.tag else prefix
    elif Languages.of(prefix=prefix).target:
        for side, language in zip(SIDES, wanted, strict=True):
            if side in given and not language.name:
                raise InputError(f"{side}={given[side]!r} is no language that is known by name: give a prefix too")
        prefix = wanted.named_in(prefix)
    elif not codes.token_ids and "target_lang" in given and own.target and not _is_same(own.target, wanted.target):
        raise InputError(
            f"this model translates into {own.target.name or own.target.tag}, and has no language codes with which "
            f"to ask it for {given['target_lang']!r}"
        )
    return {"prefix": prefix} | {side: given.get(side, getattr(config, side)) for side in SIDES}


def is_other_pair(own: Languages, wanted: Languages) -> bool:
    """A side that is not known may be any language."""
    return any(ours and not _is_same(ours, theirs) for ours, theirs in zip(own, wanted, strict=True))


def _is_same(a: Language, b: Language) -> bool:
    return (a.code, a.script) == (b.code, b.script)
