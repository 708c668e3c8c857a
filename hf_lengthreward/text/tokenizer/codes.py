"""How each family of multilingual models is told its languages."""

import difflib
import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from hf_lengthreward.core.config.data import warn_once
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.options import Task
from hf_lengthreward.errors import InputError

from ..language.language import Language, Languages

logger = logging.getLogger(__name__)

MOST_LISTED = 60  # codes in a message
NO_TAG = "none"  # as the target language of a model that has tags: put none before the sources
_TAG = re.compile(r">>([^<>\s]+)<<|<2([^<>\s]+)>")
_LIKE_A_CODE = re.compile(r"[a-z]{2,3}_[A-Z][A-Za-z]{1,3}(?:_\w+)?")  # gsw_Latn, de_CH
# A language, and the variety of it that models have, where that is not the one that CLDR takes for the language.
_VARIETIES = ({"ps", "pbt"}, {"qu", "quy"}, {"ff", "fuv"}, {"tmh", "taq"}, {"ak", "tw"})


@dataclass(frozen=True)
class ModelCodes:
    """The languages as this model spells them, and how they reach it."""

    source: str | None
    target: str | None
    token_ids: Mapping[str, int] = field(default_factory=dict)  # code → token, for mBART, M2M100 and NLLB
    target_option: str = "forced_bos_token_id"  # the argument of generate() that takes the target's token
    tags: Mapping[str, str] = field(default_factory=dict)  # code → opus-mt's >>fra<<, or MADLAD-400's <2fr>

    @property
    def generate_kwargs(self) -> dict[str, int]:
        return {self.target_option: self.token_ids[self.target]} if self.token_ids and self.target else {}

    @property
    def tag(self) -> str:
        """What a source must begin with."""
        return self.tags.get(self.target or "", "")

    def tag_of(self, text: str) -> str:
        """The model's language tag that `text` begins with, if any."""
        return found[0] if (found := _TAG.match(text)) and self.tags.get(_code(found[0])) == found[0] else ""


def resolve_codes(config: Task | LengthConfig, tokenizer: Any, generation_config: Any) -> ModelCodes:
    """Check the config's languages against the model's, and fill in those that the model itself names.

    Any code or name of a language stands for the model's own code. A model that has no codes takes any language.
    """
    if tags := _tags(tokenizer):
        return _tagged(config, tags)
    token_ids = _language_tokens(tokenizer, config.source_lang, config.target_lang)
    if not token_ids:
        _check_reaches_model(config, tokenizer)
        return ModelCodes(config.source_lang, config.target_lang)
    source = _known("source", config.source_lang or tokenizer.src_lang, token_ids)
    target = _known("target", config.target_lang or _own_target(tokenizer, generation_config, token_ids), token_ids)
    if config.source_lang is None and Language.of(source).code == "en":  # these tokenizers' default
        logger.warning("no source language was given: taking the source to be %s", source)
    return ModelCodes(source, target, token_ids, _target_option(tokenizer))


def offered_codes(tokenizer: Any, generation_config: Any) -> tuple[list[str], list[str]]:
    """The sources and the targets that the model has codes for. One that was saved with a target has only that."""
    if len(tags := _tags(tokenizer)) > 1:
        return [code for code, tag in tags.items() if not tag.startswith(">>")], list(tags)  # MADLAD-400 reads all
    token_ids = _language_tokens(tokenizer)
    own = token_ids and _own_target(tokenizer, generation_config, token_ids)
    return list(token_ids), [own] if own else list(token_ids)


def _target_option(tokenizer: Any) -> str:
    return "decoder_start_token_id" if _is_a(tokenizer, "MBartTokenizer") else "forced_bos_token_id"


def _own_target(tokenizer: Any, generation_config: Any, token_ids: Mapping[str, int]) -> str | None:
    forced = getattr(generation_config, _target_option(tokenizer), None) or -1
    if own := {token: code for code, token in token_ids.items()}.get(forced):
        return own
    return tokenizer.tgt_lang if tokenizer.tgt_lang != tokenizer.src_lang else None  # equal if labels had none set


def languages_of(codes: ModelCodes, prefix: str, tokenizer: Any) -> Languages:
    """Those that were given, or else those that the prefix names, or else those that the tokenizer was made for."""
    made_for = (getattr(tokenizer, name, None) for name in ("source_lang", "target_lang"))
    return Languages.of(codes.source, codes.target, prefix).or_else(Languages.of_model(*made_for))


def _tags(tokenizer: Any) -> dict[str, str]:
    # opus-mt's are in the source's vocabulary. Its tokenizer lists none if the target has a vocabulary of its own.
    tags: Any = [
        token for token in getattr(tokenizer, "encoder", ()) if token.startswith(">>") and _TAG.fullmatch(token)
    ]
    if not tags and tokenizer.convert_tokens_to_ids("<2en>") not in (None, tokenizer.unk_token_id):
        tags = filter(_TAG.fullmatch, tokenizer.get_vocab())
    return {_code(tag): tag for tag in tags}


def _code(tag: str) -> str:
    return found[1] or found[2] if (found := _TAG.fullmatch(tag)) else tag.strip("<>")


def _tagged(config: Task | LengthConfig, tags: dict[str, str]) -> ModelCodes:
    target = config.target_lang and _code(config.target_lang)
    if found := _TAG.match(config.prefix):
        if target not in (None, NO_TAG, _code(found[0])) and best_code(target, tags) != _code(found[0]):
            raise InputError(f"the prefix {config.prefix!r} and the target language {target!r} contradict each other")
        target = _code(found[0])
    if target is None and len(tags) == 1:
        return ModelCodes(config.source_lang, None)
    if target is None and not next(iter(tags.values())).startswith(">>"):
        warn_once("no target language was given, so each text must begin with a tag of its own, such as <2de>")
    elif target != NO_TAG:
        target = _known("target", target, tags, f"; or give {NO_TAG!r} as the target language to run it with no tag")
    return ModelCodes(config.source_lang, target, tags=tags)


def _check_reaches_model(config: Task | LengthConfig, tokenizer: Any) -> None:
    """A model with no language codes learns its target from its training, or from the prefix."""
    wanted, own = Language.of(config.target_lang).code, getattr(tokenizer, "target_lang", None)
    if (
        config.target_lang
        and not (config.prefix or config.prompt_template)
        and (own is None or Language.of(own).code != wanted)
    ):
        does = f"it was made for {own!r}" if own else "if it knows several languages, name the target in the prefix"
        warn_once(f"the target language {config.target_lang!r} cannot reach this model, which has no codes: {does}")


def _language_tokens(tokenizer: Any, *named: str | None) -> dict[str, int]:
    if _is_a(tokenizer, "M2M100Tokenizer"):
        return dict(tokenizer.lang_code_to_id)
    if not _is_a(tokenizer, "MBartTokenizer", "MBart50Tokenizer", "NllbTokenizer"):
        return {}
    # People add languages of their own when they fine-tune, as special tokens or as plain ones. They add words too.
    named, codes = (*named, tokenizer.src_lang, tokenizer.tgt_lang), list(getattr(tokenizer, "lang_code_to_id", ()))
    for token in tokenizer.added_tokens_decoder.values():
        is_named = token.content in named and token.content not in tokenizer.special_tokens_map.values()
        if is_named or _LIKE_A_CODE.fullmatch(token.content) or (token.special and token.content[:1].isalpha()):
            codes.append(token.content)
    token_ids = {code: tokenizer.convert_tokens_to_ids(code) for code in codes}
    return {code: token for code, token in token_ids.items() if token != tokenizer.unk_token_id}


def _is_a(tokenizer: Any, *class_names: str) -> bool:
    return any(kind.__name__ in class_names for kind in type(tokenizer).__mro__)


def _known(side: str, code: str | None, codes: Collection[str], way_out: str = "") -> str:
    if code is not None and (found := best_code(code, codes)):
        return found
    some = ", ".join(sorted(codes)[:MOST_LISTED]) + f" and {len(codes) - MOST_LISTED} more" * (len(codes) > MOST_LISTED)
    if code is None:
        raise InputError(f"this model needs a {side} language ({side}_lang, or --{side}-lang): it has {some}{way_out}")
    near = _near_matches(code, codes)
    advice = f"did you mean {' or '.join(near)}? It" if near else "it"
    raise InputError(f"this model has no {side} language {code!r}: {advice} has {some}")


def best_code(code: str, codes: Collection[str]) -> str | None:
    """The model's code of that language and script: for the same region if it has one, and else for no region."""
    if code in codes or not (wanted := Language.of(code)):
        return code if code in codes else None
    known = {each: Language.of(each) for each in sorted(codes)}
    like = {each: own for each, own in known.items() if own.is_like(wanted)}
    like = like or {each: own for each, own in known.items() if {own.code, wanted.code} in _VARIETIES}
    same = {each: own for each, own in like.items() if _written(own) == _written(wanted)}
    if not same and len(like) == 1 and (code.isalpha() or code.lower() == wanted.name.lower()):
        return next(iter(like))  # no script was asked for, and the model has just one
    for region in (wanted.region, ""):
        if found := [each for each, own in same.items() if own.region == region]:
            # cmn_Hans says more than cmn.
            return max(found, key=lambda each: (same[each].code == wanted.code, wanted.script in each))
    return next(iter(same)) if len(same) == 1 and not wanted.region else None


def _written(language: Language) -> str:
    """NLLB has Hangul for Korean, and CLDR its mixture with Chinese characters."""
    return "Kore" if language.script == "Hang" else language.script


def _near_matches(code: str, codes: Collection[str]) -> list[str]:
    """The codes of the same language, or else those that are spelled most alike."""
    wanted = Language.of(code).code
    if same := sorted(each for each in codes if wanted and Language.of(each).code == wanted):
        return same
    lowered = {known.lower(): known for known in codes}
    return [lowered[match] for match in difflib.get_close_matches(code.lower(), lowered, n=3, cutoff=0.5)]
