"""How each family of multilingual models is told its languages."""

import difflib
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import langcodes

from ..config import LengthConfig
from ..errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Languages:
    source: str | None
    target: str | None
    token_ids: Mapping[str, int] = field(default_factory=dict)  # code → token, for mBART, M2M100 and NLLB
    target_option: str = "forced_bos_token_id"  # the argument of generate() that takes the target's token
    tags: tuple[str, ...] = ()  # opus-mt's, such as >>fra<<

    @property
    def generate_kwargs(self) -> dict[str, int]:
        return {self.target_option: self.token_ids[self.target]} if self.token_ids and self.target else {}

    @property
    def tag(self) -> str:
        """What a source must begin with."""
        return f">>{self.target}<<" if self.tags and self.target else ""


def resolve_languages(config: LengthConfig, tokenizer: Any, generation_config: Any) -> Languages:
    """Check the config's languages against the model's, and fill in those that the model itself names.

    A model with no language codes takes any: they then only guide sentence splitting and the metrics.
    """
    if tags := tuple(getattr(tokenizer, "supported_language_codes", ())):
        return _tagged(config, tags)
    token_ids = _language_tokens(tokenizer)
    if not token_ids:
        return Languages(config.source_lang, config.target_lang)
    option = "decoder_start_token_id" if _is_a(tokenizer, "MBartTokenizer") else "forced_bos_token_id"
    source = _known("source", config.source_lang or tokenizer.src_lang, token_ids)
    own_target = {token: code for code, token in token_ids.items()}.get(getattr(generation_config, option, None) or -1)
    if own_target is None and tokenizer.tgt_lang != tokenizer.src_lang:  # equal if labels were made with none set
        own_target = tokenizer.tgt_lang
    target = _known("target", config.target_lang or own_target, token_ids)
    if config.source_lang is None and base_language(source) == "en":  # these tokenizers' default
        logger.warning("no source language was given: taking the source to be %s", source)
    return Languages(source, target, token_ids, option)


def base_language(code: str | None) -> str | None:
    """The shortest standard code: "fr" for fra_Latn, fr_XX and fra. None if `code` names no language."""
    try:
        return langcodes.Language.get((code or "").strip("<>").split("_")[0]).prefer_macrolanguage().language
    except ValueError:
        return None


def _tagged(config: LengthConfig, tags: tuple[str, ...]) -> Languages:
    codes = [tag.strip("<>") for tag in tags]
    target = config.target_lang and config.target_lang.strip("<>")
    if config.prefix.startswith(">>"):
        in_prefix = config.prefix[2:].partition("<<")[0]
        if target not in (None, in_prefix):
            raise InputError(f"the prefix {config.prefix!r} and the target language {target!r} contradict each other")
        target = in_prefix
    if target is None and len(codes) == 1:
        return Languages(config.source_lang, None)
    return Languages(config.source_lang, _known("target", target, codes), tags=tags)


def _language_tokens(tokenizer: Any) -> dict[str, int]:
    if _is_a(tokenizer, "M2M100Tokenizer"):
        return dict(tokenizer.lang_code_to_id)
    if not _is_a(tokenizer, "MBartTokenizer", "MBart50Tokenizer", "NllbTokenizer"):
        return {}
    # The special tokens too, since people add languages of their own when they fine-tune.
    codes = [*getattr(tokenizer, "lang_code_to_id", ()), *tokenizer.all_special_tokens]
    token_ids = {code: tokenizer.convert_tokens_to_ids(code) for code in codes if code[:1].isalpha()}
    return {code: token for code, token in token_ids.items() if token != tokenizer.unk_token_id}


def _is_a(tokenizer: Any, *class_names: str) -> bool:
    return any(kind.__name__ in class_names for kind in type(tokenizer).__mro__)


def _known(side: str, code: str | None, codes: Collection[str]) -> str:
    if code is not None and code in codes:
        return code
    some = ", ".join(sorted(codes)[:8]) + (f" and {len(codes) - 8} more" if len(codes) > 8 else "")
    if code is None:
        raise InputError(f"this model needs a {side} language ({side}_lang, or --{side}-lang): it has {some}")
    near = _near_matches(code, codes)
    advice = f"did you mean {' or '.join(near)}?" if near else f"it has {some}"
    raise InputError(f"this model has no {side} language {code!r}: {advice}")


def _near_matches(code: str, codes: Collection[str]) -> list[str]:
    """The codes of the same language, or else those that are spelled most alike."""
    language = base_language(code)
    if same := [known for known in codes if language and base_language(known) == language]:
        return sorted(same)
    lowered = {known.lower(): known for known in codes}
    return [lowered[match] for match in difflib.get_close_matches(code.lower(), lowered, n=3, cutoff=0.5)]
