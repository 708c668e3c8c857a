"""The options of one call of a `Translator`. All its methods take them, and check them here.

Those that `core.options` marks as `per_call`, such as `num_beams`, pick a variant of the Translator. `CallOptions`
declares the others.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from hf_lengthreward.core.config.data import SIDES
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.declarations import (
    TEXT,
    Instance,
    OneOf,
    Real,
    ValueType,
    Whole,
    check_options,
    option,
    options_of,
)
from hf_lengthreward.core.options import OPTIONS, taken_by
from hf_lengthreward.errors import InputError

from .language.language import Language, Languages

if TYPE_CHECKING:
    from .tokenizer.codes import ModelCodes

Method = TypeVar("Method", bound=Callable[..., Any])

_ITEMS = {"max_chars": "limits", "glossary": "glossaries", "line_numbers": "line numbers", "target_words": "lengths"}
_NO_SEARCH = ("score", "token_lengths")  # the methods that write no text ...
_NO_CHOICE = ("candidates", *_NO_SEARCH)  # ... and those that pick no translation


@dataclass(frozen=True)
class PerText:
    """A list, tuple or array with a value for each text. It is kept as a tuple."""

    kind: ValueType
    or_none: bool = True  # a text's value may be None
    or_one: bool = False  # one value may serve all texts

    def check(self, name: str, value: Any) -> Any:
        if isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", None) != 0:
            return tuple(None if each is None and self.or_none else self.kind.check(name, each) for each in value)
        if not self.or_one:
            raise InputError(f"{name} must be a list with an item for each text, not {value!r}")
        return self.kind.check(name, value)


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    """An option's `not_in` names the methods in which it could have no effect, and which therefore refuse it."""

    n_best: int = option(1, Whole(), "how many distinct translations to list, at most num_beams", not_in=_NO_CHOICE)
    faithful: bool | None = option(None, OPTIONS["faithful"].kind, "in place of the Translator's")
    protect: Any = option(None, OPTIONS["protect"].kind, "patterns, beside the Translator's", not_in=_NO_SEARCH)
    glossary: Any = option(
        None, OPTIONS["glossary"].kind, "one, or one for each text; it wins over the Translator's", not_in=_NO_SEARCH
    )
    memory: Any = option(
        None, OPTIONS["memory"].kind, "files or mappings; they win over the Translator's", not_in=_NO_CHOICE
    )
    contexts: Any = option(None, PerText(TEXT), "each text's context in a memory, as msgctxt is", not_in=_NO_CHOICE)
    target_words: Any = option(
        None, PerText(Whole(), or_one=True), "a summary's length: one for all texts, or one for each", not_in=_NO_SEARCH
    )
    truncation: bool | None = option(
        None, OPTIONS["truncation"].kind, "in place of the Translator's", not_in=_NO_SEARCH
    )
    max_chars: Any = option(
        None,
        PerText(Whole(), or_one=True),
        "the most characters: one for all texts, or one for each",
        not_in=_NO_CHOICE,
    )
    max_ratio: float | None = option(None, Real(above=0), "the same, as a multiple of the source's", not_in=_NO_CHOICE)
    total_budget: int | None = option(None, Whole(), "a limit on all the translations together", not_in=_NO_CHOICE)
    budget_unit: str = option(
        "words", OneOf(("words", "tokens", "chars")), "what total_budget counts", not_in=_NO_CHOICE
    )
    line_numbers: Any = option(
        None, PerText(Whole(0), or_none=False), "the texts' numbers in messages; else 1, 2, 3..."
    )
    on_progress: Any = option(None, Instance(Callable, "a function"), "is told how many more texts are finished")

    def __post_init__(self) -> None:
        check_options(self)

    @property
    def has_budget(self) -> bool:
        return any(each is not None for each in (self.max_chars, self.max_ratio, self.total_budget))


_DECLARED = options_of(CallOptions)


def read_options(method: str, options: Mapping[str, Any]) -> tuple[CallOptions, dict[str, Any]]:
    """A call's own options, and those that pick its variant. All are checked, and None counts as not given."""
    own = CallOptions(**{name: value for name, value in options.items() if name in _DECLARED and value is not None})
    for name, declared in _DECLARED.items():
        if method in declared.not_in and getattr(own, name) != declared.default:
            raise InputError(f"{name} would have no effect on {method}(): give it to translate()")
    return own, variant_options(method, {name: value for name, value in options.items() if name not in _DECLARED})


def variant_options(method: str, options: Mapping[str, Any]) -> dict[str, Any]:
    given = {}
    for name, value in options.items():
        if name not in OPTIONS:
            raise TypeError(f"{method}() got an unexpected keyword argument {name!r}")
        if value is None:
            continue
        if not OPTIONS[name].per_call:
            raise InputError(
                f"{name} cannot change from call to call: give it to a Translator. Several may share one model."
            )
        given[name] = OPTIONS[name].kind.check(name, value)
    return given


def for_each_text(name: str, value: Any, count: int) -> list[Any]:
    """An option's value for each of `count` texts, whether it is a list of them or one for all."""
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise InputError(f"{name}: there are {len(value)} {_ITEMS.get(name, name)} for {count} texts")
    return list(value)


def shows_call_options(method: Method) -> Method:
    """List the options that a method can use in its signature, in place of `**options`."""
    signature = inspect.signature(method)
    *own, rest = signature.parameters.values()
    defaults = {name: each.default for name, each in _DECLARED.items() if method.__name__ not in each.not_in}
    defaults |= dict.fromkeys(taken_by("translate"))
    added = [inspect.Parameter(name, rest.KEYWORD_ONLY, default=default) for name, default in defaults.items()]
    method.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    return method


def task_of_call(given: Mapping[str, Any], config: LengthConfig, codes: "ModelCodes", own: Languages) -> dict[str, Any]:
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
    """Whether `wanted` differs on a side whose language `own` knows."""
    return any(ours and not _is_same(ours, theirs) for ours, theirs in zip(own, wanted, strict=True))


def _is_same(a: Language, b: Language) -> bool:
    return (a.code, a.script) == (b.code, b.script)
