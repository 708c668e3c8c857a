"""`LanguagePairs`: the languages that a server offers, under the codes that its clients use."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..language import Language
from ..tokenizer.codes import best_code

AUTO = "auto"
_OF_LIBRETRANSLATE = {"zt": "zh-Hant", "pb": "pt-BR"}  # its own codes, which no standard has


class LanguagePairs:
    """Each source goes with each target. The languages are given as the `Translator` spells them."""

    def __init__(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        self.sources, self.targets = _by_tag(sources), _by_tag(targets)

    def targets_of(self, source: str) -> list[str]:
        """A model that rewrites one language, such as a corrector, has that as its only pair."""
        others = [target for target in self.targets if target != source or len(self.sources) == len(self.targets) == 1]
        return others if source in self.sources else []

    def find(self, source: str, target: str) -> tuple[str, str]:
        """The offered codes that a request means."""
        if source == AUTO and len(self.sources) > 1:
            raise InputError("this server does not detect languages, and its model has several: name the source")
        source = next(iter(self.sources)) if source == AUTO else _found("source", source, self.sources)
        target = _found("target", target, self.targets)
        if target not in self.targets_of(source):
            raise InputError(f"this server does not translate from {source} into {target}")
        return source, target

    def listing(self) -> list[dict[str, Any]]:
        """Also the languages that are only targets: clients look up both sides in this list."""
        codes = dict.fromkeys([*self.sources, *self.targets])
        return [{"code": code, "name": name_of(code), "targets": self.targets_of(code)} for code in codes]


def name_of(code: str) -> str:
    import langcodes

    return langcodes.get(language.tag).display_name() if (language := Language.of(code)) else code


def _by_tag(codes: Sequence[str]) -> dict[str, str]:
    """A tag has a region only where that tells two codes apart: mBART's de_DE is "de"."""
    languages = dict.fromkeys(map(Language.of, codes))
    varieties = Counter(replace(language, region="") for language in languages)
    tags = (
        (whole if varieties[whole := replace(language, region="")] == 1 else language).tag
        for language in languages
        if language
    )
    return {tag: code for tag in tags if (code := best_code(tag, codes))} or {code: code for code in codes}


def _found(side: str, code: str, offered: dict[str, str]) -> str:
    if code in offered:
        return code
    if found := best_code(_OF_LIBRETRANSLATE.get(code, code), offered.values()):
        return next(tag for tag, own in offered.items() if own == found)
    raise InputError(f"{code!a} is not a {side} language of this server: see /languages")
