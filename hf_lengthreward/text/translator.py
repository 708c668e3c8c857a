"""`Translator`: texts to translations, or to candidates for a tuner."""

import copy
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from typing import Any

import torch

from hf_lengthreward.core import engine
from hf_lengthreward.core.candidates import Candidates
from hf_lengthreward.core.checkpoints import settings_identity, weights_identity
from hf_lengthreward.core.config.in_force import (
    check_reward,
    config_for,
    lay_over,
    warn_of_no_beam_search,
    with_plain_search,
)
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.options import (
    OPTIONS,
    Search,
    Task,
    given_options,
    part_for,
    shows_options,
    stored_values,
    taken_by,
)
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.core.wrappers import check_generates, uncompiled
from hf_lengthreward.errors import DecodingError, InputError, whole_number

from .budgets import Budget
from .call import Call, Searcher
from .dispatcher import Caller, in_thread
from .language.language import Language, Languages
from .language.scripts import without_invisibles
from .memory import TranslationMemory
from .outcomes import DecodedLine, decoded_lines
from .pair_scores import PairScore, score_pairs
from .readers.glossaries import Glossaries, for_each_text, load_glossaries
from .readers.memories import load_memory
from .rounds import LineProgress, decode_lines
from .splitting import Line, numbered_texts, prepare_lines, remembered_lines
from .terms import Glossary
from .tokenizer import codec_for
from .tokenizer.codes import ModelCodes, languages_of, resolve_codes
from .translation import SPLIT_ADVICE, Translation

logger = logging.getLogger(__name__)


# The options that one call may have of its own, and what they mean beside those of its `Translator`.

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


_NOT_SETTINGS = ("tunings", "format_version")
MOST_VARIANTS = 32  # that are kept for the next call with the same options
PREPARED_AT_ONCE = 128  # texts, before a look at whether their caller still waits

Progress = Callable[[int], object]


class Translator:
    """Translates lists of texts with a seq2seq or decoder-only model. Item n of a result always answers text n.

    A result depends only on the call's texts and the settings. Several threads may share a Translator or a model, and
    their calls then share batches. The model's mode and the tokenizer are left as they were. With an `accelerator`,
    every rank must make the same call; the ranks share its batches, and each gets the whole result.

    `config` is a `LengthConfig`, a folder or a Hub id; by default, the one that the model carries. The other options
    are laid over it, and the outcome is `.config`.
    """

    @shows_options("Translator")
    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        config: LengthConfig | str | PathLike[str] | None = None,
        *,
        accelerator: Any = None,
        **options: Any,
    ) -> None:
        self.model = _unwrapped(model)
        check_generates(uncompiled(self.model))
        self.ranks = Ranks(accelerator)
        self._is_carried = config is None
        self._set_up(tokenizer, given_options("Translator", options), config_for(self.model, config))
        self.glossary = self._glossaries(self.task.glossary)
        self.memory = self._memory(self.task.memory)

    def _set_up(self, tokenizer: Any, given: dict[str, Any], config: LengthConfig) -> None:
        model, own = self.model, self.model.generation_config
        self._made_from = given, config
        if self._is_carried and config.corrects and given.get("num_beams") == 1:
            warn_of_no_beam_search()
            config = with_plain_search(config)
        config.check_model(model.config.name_or_path)
        config, search = lay_over(config, given, own.num_beams)
        check_reward(config, own)
        alpha = given.get("length_penalty", 1.0 if own.length_penalty is None else own.length_penalty)
        self.search = replace(search, length_penalty=alpha, early_stopping=own.early_stopping or False)
        self.codes = codes = resolve_codes(config, tokenizer, own)
        self.config = replace(config, num_beams=search.num_beams, source_lang=codes.source, target_lang=codes.target)
        self.task = Task(**part_for(Task, given) | stored_values(self.config, Task))
        self.languages = languages_of(codes, config.prefix, tokenizer)
        self._codec = codec_for(model, tokenizer, codes, config)
        self.settings = {name: value for name, value in given.items() if OPTIONS[name].decides}
        self._advised = False
        self._variants: dict[frozenset[Any], Translator] = {}  # the one that was last used is last
        if self.task.bad_words:
            banned = tuple(
                dict.fromkeys([*(search.bad_words_ids or ()), *self._codec.all_spellings(self.task.bad_words)])
            )
            self.config = replace(self.config, bad_words_ids=banned or None)
            self.search = replace(self.search, bad_words_ids=banned or None)

    def __getstate__(self) -> dict[str, Any]:
        """A copy works alone, and has one fingerprint however much the original was used."""
        return vars(self) | {"_advised": False, "_variants": {}, "ranks": Ranks()}

    def __call__(self, texts: Iterable[str], **options: Any) -> list[str]:
        """The texts of `translate(texts, **options)`."""
        return [translation.text for translation in self.translate(texts, **options)]

    async def atranslate(self, texts: Iterable[str], **options: Any) -> list[Translation]:
        """`translate` for asyncio. If it is cancelled, its sentences leave the search at the next step."""
        if self.search.compile:
            raise InputError("compile=True compiles anew in each thread, so atranslate cannot use it")
        device = self.model.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None

        def translate() -> list[Translation]:
            with torch.autocast(device, dtype) if dtype else nullcontext():  # it is a setting of one thread
                return self.translate(texts, **options)

        return await in_thread(translate)

    @shows_options("translate")
    def translate(
        self,
        texts: Iterable[str],
        *,
        n_best: int = 1,
        faithful: bool | None = None,
        protect: Any = None,
        glossary: Any = None,
        memory: Any = None,
        contexts: Sequence[str] | None = None,
        max_chars: int | Sequence[int | None] | None = None,
        max_ratio: float | None = None,
        total_budget: int | None = None,
        budget_unit: str = "words",
        line_numbers: Sequence[int] | None = None,
        on_progress: Progress | None = None,
        **options: Any,
    ) -> list[Translation]:
        """Translate each text, with its scores and flags.

        Args:
            n_best: How many distinct translations to list for each text, at most the number of beams.
            faithful: For this call, in place of the Translator's.
            protect: Regular expressions, beside the Translator's.
            glossary: A mapping, a file, or a list with a mapping for each text. Its entries win over the Translator's.
            memory: Files or mappings of settled translations. They win over the Translator's.
            contexts: For each text, the context that its entry in a memory must have, as gettext's `msgctxt` is.
            max_chars: A limit on each translation's characters: one for all, or one (or None) for each text.
            max_ratio: The same, as a multiple of the source's characters.
            total_budget: A limit on all the translations together, in `budget_unit`: "words", "tokens" or "chars".
            line_numbers: The numbers that messages give to the texts; by default 1, 2, 3...
            on_progress: Called with the number of texts that were finished since its last call.
            options: `prefix`, `source_lang`, `target_lang`, `num_beams` and `split_sentences`, for this call. The
                Translator's glossary and memory apply only to its own languages.
        """
        self = self.variant(**options)
        memories = list(filter(None, [self._memory(memory), self.memory]))
        lines = self._read(
            texts, line_numbers, memories, contexts, faithful=faithful, protect=protect, glossary=glossary
        )
        with self.ranks.together():
            budget = Budget.of([line.text for line in lines], max_chars, max_ratio, total_budget, budget_unit)
            if whole_number("n_best", n_best, 1) > self.search.num_beams:
                raise InputError(f"n_best={n_best} needs as many beams, and there are {self.search.num_beams}")
            if budget and self.search.certify:
                raise InputError("certify cannot go with a length budget: its certificate is for any length")
        if budget:
            lines = [replace(line, limit=limit) for line, limit in zip(lines, budget.limits, strict=True)]
            budget = budget.less([line.verbatim for line in lines if line.from_memory], self._codec)
        # A budget may want any candidate, so its search must not stop once the best one is known.
        search = replace(self.search, replayable=True) if budget else replace(self.search, n_best=n_best)
        call = self._call(search)
        outcomes = self._decode(lines, call, on_progress)
        drafts = [outcome.draft(call) for outcome in outcomes]
        if budget:
            drafts = budget.apply(drafts, self.search.num_beams)
        results = [outcome.translation(draft, n_best) for outcome, draft in zip(outcomes, drafts, strict=True)]
        self._suggest_splitting(lines, results)
        return results

    def variant(self, **options: Any) -> "Translator":
        """The Translator that serves a call with these options. It shares this one's model and tokenizer."""
        if not (changes := call_options(options)):
            return self
        key = frozenset(changes.items())
        variant = self._variants.get(key) or self._new_variant(changes)
        # A new dict each time, so that threads need no lock.
        others = [item for item in self._variants.items() if item[0] != key]
        self._variants = dict([*others, (key, variant)][-MOST_VARIANTS:])
        return variant

    def _new_variant(self, changes: dict[str, Any]) -> "Translator":
        (given, config), task = self._made_from, task_of_call(changes, self.config, self.codes, self.languages)
        given = {name: value for name, value in (given | changes | task).items() if value is not None}
        unset: dict[str, Any] = {name: None for name, value in task.items() if value is None}
        variant = copy.copy(self)
        variant.ranks = self.ranks
        variant._set_up(self._codec.tokenizer, given, replace(config, **unset))
        if is_other_pair(self.languages, variant.languages):
            variant.glossary = variant.memory = None
        return variant

    def candidates(
        self, texts: Iterable[str], *, line_numbers: Sequence[int] | None = None, on_progress: Progress | None = None
    ) -> Candidates:
        """Decode once, and return each text's candidates for any scorer to be replayed over.

        A blank text has one empty candidate, and so has one whose decode failed; that one is marked as cut.
        The options are those of `translate`.
        """
        lines = self._read(texts, line_numbers)
        call = self._call(search := replace(self.search, replayable=True, certify=False, max_beams=None))
        outcomes = self._decode(lines, call, on_progress)
        attempts = [attempt for outcome in outcomes for attempt in outcome.attempts]
        if len({attempt.piece.ids for attempt in attempts}) > 1 and not any(attempt.found for attempt in attempts):
            places = [place for place, line in enumerate(lines) if line.pieces]  # nothing to tune on
            raise DecodingError(f"no line could be decoded: {attempts[0].error}", places)
        empty = Candidates((), search, search.scorer_in_force if search.beam_style == "competing" else None)
        return replace(empty, sentences=tuple(outcome.candidates(empty, call) for outcome in outcomes))

    def score(
        self, sources: Iterable[str], targets: Iterable[str], *, line_numbers: Sequence[int] | None = None
    ) -> list[PairScore]:
        """The model's log-probability of each target, given its source. No text is split, and no token is banned."""
        with self.ranks.together():
            given, answers = numbered_texts(sources, line_numbers), numbered_texts(targets)
            if len(answers) != len(given):
                raise InputError(f"there are {len(given)} sources and {len(answers)} targets")
        texts = ([without_invisibles(text.strip()) for _, text in side] for side in (given, answers))
        return score_pairs(self._call(self.search), [number for number, _ in given], *texts)

    def token_lengths(self, texts: Iterable[str], *, target: bool) -> list[int]:
        """Lengths as the search counts them: a source with its prefix, a target with its end token."""
        stripped = [without_invisibles(text.strip()) for _, text in numbered_texts(texts)]
        return self._codec.target_lengths(stripped) if target else list(map(len, self._codec.encode(stripped)))

    @property
    def batch_size(self) -> int:
        return self.search.batch_size or engine.sentences_per_batch(self.model, self.search)

    @property
    def knows_copies(self) -> bool:
        """Whether the copy guard can work."""
        return self._codec.knows_copies(self.model)

    def identity(self) -> dict[str, Any]:
        """What decides the output, beside the texts and the options that no config keeps. A checkpoint stores it."""
        stored = {name: value for name, value in self.config.to_dict().items() if name not in _NOT_SETTINGS}
        return {
            **stored,
            **self.search.unstored_facts,
            "--device": self.model.device.type,
            "--glossary": self.glossary.digest() if isinstance(self.glossary, Glossary) else None,
            "--memory": self.memory.digest() if self.memory else None,
            "--length-penalty": self.settings.get("length_penalty"),
            "--batch-size": self.batch_size,
            "weights": weights_identity(self.model),
            **settings_identity(self.model, self._codec.tokenizer),
        }

    def _read(
        self,
        texts: Iterable[str],
        numbers: Sequence[int] | None,
        memories: Sequence[TranslationMemory] = (),
        contexts: Sequence[str] | None = None,
        **of_call: Any,
    ) -> list[Line]:
        with self.ranks.together():
            numbered = numbered_texts(texts, numbers)
            given: dict[str, Any] = {"protect": None, "glossary": None}
            given |= {name: value for name, value in of_call.items() if value is not None}
            task = replace(self.task, **given)
            task = replace(task, protect=(*(self.task.protect or ()), *(task.protect or ())))
        glossary = self._glossaries(task.glossary)
        with self.ranks.together():
            glossaries = for_each_text(len(numbered), glossary, self.glossary)
            known = remembered_lines(numbered, memories, contexts, task.faithful)
            asked = [place for place, line in enumerate(known) if line is None]
            prepared = dict[int, Line]()
            for start in range(0, len(asked), PREPARED_AT_ONCE):
                Caller.current().check()
                places = asked[start : start + PREPARED_AT_ONCE]
                own = [numbered[place] for place in places], [glossaries[place] for place in places]
                prepared.update(zip(places, prepare_lines(*own, self._codec, self.languages, task), strict=True))
            return [line or prepared[place] for place, line in enumerate(known)]

    def _memory(self, given: Any) -> TranslationMemory | None:
        if given is None or isinstance(given, TranslationMemory):
            return given
        return self.ranks.from_first(lambda: load_memory(given, self.languages))

    def _glossaries(self, given: Any) -> Glossaries:
        return load_glossaries(given, self.languages, self.ranks)

    def _call(self, search: Search) -> Call:
        searcher, plain = Searcher(self.model, self._codec, self.ranks), not self.config.corrects
        return Call(self.model, self._codec, searcher, search, self.codes.generate_kwargs, plain)

    def _decode(self, lines: list[Line], call: Call, on_progress: Progress | None) -> list[DecodedLine]:
        progress = LineProgress(lines, on_progress)
        results = decode_lines(lines, call, progress)
        for line, attempts in zip(lines, results, strict=True):
            for attempt in attempts:
                if attempt.found is None:
                    logger.warning("line %d could not be decoded: %s", line.number, attempt.error)
                elif attempt.error:
                    logger.warning("line %d failed in half precision and was decoded again in float32", line.number)
        outcomes = decoded_lines(lines, results, call)
        progress.finish()
        return outcomes

    def _suggest_splitting(self, lines: list[Line], results: list[Translation]) -> None:
        for line, translation in zip(lines, results, strict=True):
            if (
                "dropped_sentences" in translation.flags
                and len(line.pieces) == 1
                and not line.pieces[0].faithful
                and not self._advised
            ):
                self._advised = True
                logger.warning("line %d: %s", line.number, SPLIT_ADVICE)


def _unwrapped(model: Any) -> Any:
    while isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        model = model.module
    return model
