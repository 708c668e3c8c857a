"""`Service`: what a server does with texts and files. It knows no HTTP."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..config import LengthConfig, config_for
from ..errors import DecodingError, InputError
from ..files.lines import binary_file
from ..flags import FLAGS
from ..formats import FORMATS, DocumentOptions, Format, named_format
from ..formats.file_text import FileText
from ..formats.html import Fragment
from ..jobs import translate_file
from ..jobs.queries import queries_of, translation_of
from ..language import Languages
from ..language.sentences import is_blank
from ..markup.rewrite import Answer
from ..results import Translation
from ..tokenizer.codes import offered_codes
from ..translate import Translator
from .pairs import LanguagePairs

Pair = tuple[str, str]  # as `LanguagePairs.find` gives it
PLAIN_SUFFIX = "txt"


@dataclass(frozen=True)
class Service:
    translator: Translator
    pairs: LanguagePairs
    call: Mapping[str, Any] = field(default_factory=dict)  # keywords for each call, such as a length budget
    documents: Mapping[str, Any] = field(default_factory=dict)  # options, each for the formats that take it

    @classmethod
    def of(cls, model: Any, tokenizer: Any, config: LengthConfig | None, **options: Any) -> "Service":
        """The options are a Translator's, but `source_lang` and `target_lang` may be lists with commas.

        A side that neither they nor the config name is open to all the languages that the model has codes for.
        """
        stored, sides = config_for(model, config), ("source_lang", "target_lang")
        named = Languages.of(prefix=options.get("prefix", stored.prefix))
        given = [_listed(options.pop(side, None) or getattr(stored, side)) for side in sides]
        of_model = offered_codes(tokenizer, model.generation_config)
        offered = [
            own or ([] if in_prefix else all_) for own, in_prefix, all_ in zip(given, named, of_model, strict=True)
        ]
        first = {side: codes[0] for side, codes in zip(sides, offered, strict=True) if codes}
        translator = Translator(model, tokenizer, config, **{"faithful": True} | options | first)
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
        return cls(translator, LanguagePairs(*offered))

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
        return self.translator.variant(source_lang=self.pairs.sources[pair[0]], target_lang=self.pairs.targets[pair[1]])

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
