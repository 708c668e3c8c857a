"""What a server does with texts and files, and in which languages. It knows no HTTP."""

import os
import tempfile
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hf_lengthreward.core.config.in_force import config_for
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.documents.formats.document import DocumentOptions, Format
from hf_lengthreward.documents.formats.file_text import FileText
from hf_lengthreward.documents.formats.html import Fragment
from hf_lengthreward.documents.formats.suffixes import FORMATS, named_format
from hf_lengthreward.documents.journal import queries_of, translation_of
from hf_lengthreward.documents.run import translate_file
from hf_lengthreward.errors import DecodingError, InputError
from hf_lengthreward.text.language.language import Language, Languages
from hf_lengthreward.text.language.sentences import is_blank
from hf_lengthreward.text.markup.rewrite import Answer
from hf_lengthreward.text.readers.lines import binary_file
from hf_lengthreward.text.tokenizer.codes import best_code, offered_codes
from hf_lengthreward.text.translation import FLAGS, Translation
from hf_lengthreward.text.translator import Translator

Pair = tuple[str, str]  # a source and a target, under the codes that the server offers

AUTO = "auto"
PLAIN_SUFFIX = "txt"
_OF_LIBRETRANSLATE = {"zt": "zh-Hant", "pb": "pt-BR"}  # its own codes, which no standard has
_ALSO_LISTED_AS = {"zh": "zh-Hans"}  # LibreTranslate renamed it, and a client looks for one name or the other


class LanguagePairs:
    """The languages that a server offers, under the codes that its clients use.

    Each of `sources` goes with each of `targets`, and `more` are single pairs. All are as the `Translator` spells them.
    """

    def __init__(self, sources: Sequence[str], targets: Sequence[str], more: Collection[Pair] = ()) -> None:
        self.sources = _by_tag([*sources, *(source for source, _ in more)])
        self.targets = _by_tag([*targets, *(target for _, target in more)])
        self._open, self._more = (set(sources), set(targets)), more

    def targets_of(self, source: str) -> list[str]:
        """A model that rewrites one language, such as a corrector, has that as its only pair."""
        others = [target for target in self.targets if target != source or len(self.sources) == len(self.targets) == 1]
        return [target for target in others if source in self.sources and self._has(source, target)]

    def _has(self, source: str, target: str) -> bool:
        pair = self.sources[source], self.targets[target]
        return pair in self._more or (pair[0] in self._open[0] and pair[1] in self._open[1])

    def find(self, source: str, target: str) -> Pair:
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
        return [
            {"code": name, "name": name_of(name), "targets": _all_names(self.targets_of(code))}
            for code in dict.fromkeys([*self.sources, *self.targets])
            for name in _all_names([code])
        ]


def name_of(code: str) -> str:
    import langcodes

    return langcodes.get(code).display_name() if Language.of(code) else code


def _all_names(codes: Sequence[str]) -> list[str]:
    return [name for code in codes for name in (code, _ALSO_LISTED_AS.get(code)) if name]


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


@dataclass(frozen=True)
class Service:
    translator: Translator
    pairs: LanguagePairs
    call: Mapping[str, Any] = field(default_factory=dict)  # keywords for each call, such as a length budget
    documents: Mapping[str, Any] = field(default_factory=dict)  # options, each for the formats that take it
    prefixes: Mapping[Pair, str] = field(default_factory=dict)  # of the config's other pairs

    @classmethod
    def of(cls, model: Any, tokenizer: Any, config: LengthConfig | None, **options: Any) -> "Service":
        """The options are a Translator's, but `source_lang` and `target_lang` may be lists with commas.

        A side that neither they nor the config name is open to all the languages that the model has codes for.
        If the options name no prefix and no language, every pair that the config was tuned for is offered.
        """
        stored, sides = config_for(model, config), ("source_lang", "target_lang")
        others = () if any(options.get(name) for name in ("prefix", *sides, "glossary", "memory")) else stored.others
        named = Languages.of(prefix=options.get("prefix", stored.prefix))
        given = [_listed(options.pop(side, None) or getattr(stored, side)) for side in sides]
        of_model = offered_codes(tokenizer, model.generation_config)
        offered = [
            own or ([] if in_prefix else all_) for own, in_prefix, all_ in zip(given, named, of_model, strict=True)
        ]
        first = {side: codes[0] for side, codes in zip(sides, offered, strict=True) if codes}
        translator = Translator(model, tokenizer, config, **options | first)
        for side, codes, language in zip(sides, offered, translator.languages, strict=True):
            if not codes and not language:
                flag = side.replace("_", "-")
                raise InputError(
                    f"clients ask for languages by name, and the model does not tell its own: give --{flag}"
                )
            codes += [] if codes else [language.tag]
        for side, codes in zip(sides, given, strict=True):
            for code in codes:
                translator.variant(**{side: code})  # so a language that the model lacks is refused at the start
        if (translator.glossary or translator.memory) and max(map(len, offered)) > 1:
            raise InputError("a glossary or a memory is for one pair of languages: give one source and one target")
        prefixes = {}
        for task in others:
            variant = translator.variant(prefix=task.prefix, **{side: getattr(task, side) for side in sides})
            source, target = variant.languages
            if all(variant.languages) and variant.languages != translator.languages:
                prefixes[task.source_lang or source.tag, task.target_lang or target.tag] = task.prefix
        return cls(translator, LanguagePairs(offered[0], offered[1], prefixes), prefixes=prefixes)

    @property
    def suffixes(self) -> list[str]:
        return [PLAIN_SUFFIX, *(suffix for kind in FORMATS.values() for suffix in kind.suffixes)]

    def warm_up(self) -> None:
        """The first call prepares the weights, and finds out whether the options suit the model."""
        self.translator.translate(["Hello."], **self.call)

    def texts(self, texts: Sequence[str], pair: Pair, alternatives: int = 0) -> list[Translation]:
        translator = self._translator_for(pair)
        n_best = 1 if translator.search.certify else min(1 + alternatives, translator.search.num_beams)
        return self._translated(translator, texts, n_best=n_best)

    def fragments(self, fragments: Sequence[str], pair: Pair) -> list[Answer]:
        """Of HTML. The texts of all of them are translated in one call."""
        translator = self._translator_for(pair)
        reading = DocumentOptions(languages=translator.languages)
        written = (fragment for fragment in fragments if not is_blank(fragment))
        pages = {fragment: Fragment(FileText.of(fragment, "q"), reading) for fragment in written}
        queries = [query for page in pages.values() for query in queries_of(page, page.units, None)]
        found = self._translated(translator, [query.text for query in queries], faithful=True)
        answers = {q.id: Answer(each.text, each.flags, each.confidence) for q, each in zip(queries, found, strict=True)}
        return [_filled(pages[each], answers) if each in pages else Answer(each, (), 1.0) for each in fragments]

    def file(self, name: str, content: bytes, pair: Pair) -> tuple[bytes, dict[str, tuple[str, ...]]]:
        """The translated file, and the flags. Only the suffix of `name` reaches the disk, and nothing stays there."""
        if (suffix := name.rpartition(".")[2].lower()) not in self.suffixes:
            raise InputError(f"the file's name must end in one of .{', .'.join(self.suffixes)}")
        kind = named_format(f"upload.{suffix}")
        own = {name: value for name, value in self.documents.items() if kind and name in FORMATS[kind].takes}
        with tempfile.TemporaryDirectory(prefix="hf-lengthreward-") as folder:
            source, target = (Path(folder, f"{stem}.{suffix}") for stem in ("upload", "translation"))
            source.write_bytes(content)
            try:
                with binary_file(source) as unpacked:  # it could be a thousand times the limit on a request
                    if unpacked.read(len(content) + 1) != content:
                        raise InputError("the file is compressed: unpack it first")
                flags = translate_file(
                    self._translator_for(pair), source, target, format=kind or "lines", **own, **self.call
                )
            except (InputError, DecodingError) as error:
                raise type(error)(str(error).replace(folder + os.sep, "")) from None
            return target.read_bytes(), flags

    def _translator_for(self, pair: Pair) -> Translator:
        source, target = self.pairs.sources[pair[0]], self.pairs.targets[pair[1]]
        prefix = self.prefixes.get((source, target))
        return self.translator.variant(source_lang=source, target_lang=target, prefix=prefix)

    def _translated(self, translator: Translator, texts: Sequence[str], **options: Any) -> list[Translation]:
        found = translator.translate(texts, **options, **self.call)
        # Most clients read no flags, and would take an empty text for the translation.
        if any("failed" in each.flags for each in found) and not any(each.text.strip() for each in found):
            raise DecodingError("the model could not decode this text")
        return found


def _listed(codes: str | None) -> list[str]:
    return [code.strip() for code in (codes or "").split(",") if code.strip()]


def _filled(page: Format, answers: Mapping[str, Answer]) -> Answer:
    results = [translation_of(page, unit, answers, None) for unit in page.units]
    flags = tuple(flag for flag in FLAGS if any(flag in result.flags for result in results))
    confidences = (result.confidence for result in results if result.confidence is not None)
    return Answer(page.write(results), flags, min(confidences, default=1.0))
