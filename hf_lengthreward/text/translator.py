"""`Translator`: texts to translations, to candidates for a tuner, or to scores.

A call takes its lines through `splitting`, `attempts`, `joining` and, if it has limits, `budgets`.
"""

import copy
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from typing import Any

import torch

from hf_lengthreward.core import engine
from hf_lengthreward.core.callers import check_in, in_thread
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
from hf_lengthreward.core.engine.scheduler import autocast_dtype, use_threads
from hf_lengthreward.core.internals import device_of
from hf_lengthreward.core.options import (
    OPTIONS,
    Search,
    Task,
    given_options,
    part_for,
    shows_options,
    stored_values,
)
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.core.scorers import TargetLengthScorer, apply_scorer
from hf_lengthreward.core.wrappers import check_generates, uncompiled
from hf_lengthreward.errors import DecodingError, InputError

from .attempts import LineProgress, decode_lines
from .budgets import with_limits, within_budget
from .call import Call
from .joining import candidates_of, translation_of, with_layout, with_options
from .language.scripts import without_invisibles
from .memory import TranslationMemory, load_memory
from .options import (
    CallOptions,
    for_each_text,
    is_other_pair,
    read_options,
    shows_call_options,
    task_of_call,
    variant_options,
)
from .purpose import Purpose, purpose_of, with_defaults
from .segment import Line
from .splitting import fitted, numbered_lines, prepare_lines, remembered
from .summaries import SummaryCall, TargetWordsScorer, as_article, warn_of_long_sources, within_reach
from .tasks import for_task
from .terms import Glossary, glossaries_of
from .tokenizer import codec_for
from .tokenizer.codes import languages_of, resolve_codes
from .translation import SPLIT_ADVICE, PairScore, Translation

logger = logging.getLogger(__name__)

_NOT_SETTINGS = ("tunings", "cue", "others", "format_version")
MOST_VARIANTS = 32  # that are kept for the next call with the same options
PREPARED_AT_ONCE = 128  # texts, before a look at whether their caller still waits


class Translator:
    """Translates lists of texts with a seq2seq or decoder-only model. Item n of a result always answers text n.

    A result depends only on the call's texts and the settings. Several threads may share a Translator or a model, and
    their calls then share batches. The model's mode and the tokenizer are left as they were. With an `accelerator`,
    every rank must make the same call; the ranks share its batches, and each gets the whole result.

    `config` is a `LengthConfig`, a folder or a Hub id; by default, the one that the model carries. The other options
    are laid over it, and the outcome is `.config`. If the model and its prompt translate, which `.purpose` tells,
    lines are split into sentences and losses are repaired. `faithful=False` gives what the model writes.

    Each method that takes texts also takes options for that call alone: those of `CallOptions`, and `prefix`,
    `source_lang`, `target_lang`, `num_beams` and `split_sentences`. The Translator's glossary and memory apply only to
    its own languages.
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
        config = for_task(config, given, tokenizer, own)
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
        self.purpose = purpose_of(model.config, self.task, self.languages)
        self._codec = codec_for(model, tokenizer, codes, config)
        self.settings = {name: value for name, value in given.items() if OPTIONS[name].decides}
        self._advised, self._keeps_minimum = False, search.min_new_tokens is not None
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

    @shows_call_options
    def __call__(self, texts: Iterable[str], **options: Any) -> list[str]:
        """The texts of `translate(texts, **options)`."""
        return [translation.text for translation in self.translate(texts, **options)]

    @shows_call_options
    async def atranslate(self, texts: Iterable[str], **options: Any) -> list[Translation]:
        """`translate` for asyncio. If it is cancelled, its sentences leave the search at the next step."""
        device = device_of(self.model).type
        dtype, threads = autocast_dtype(device), torch.get_num_threads()

        def translate() -> list[Translation]:
            use_threads(threads)  # a thread that is used again still has an earlier call's number
            with (
                torch.autocast(device, dtype) if dtype else nullcontext()
            ):  # autocast holds only in the thread that set it
                return self.translate(texts, **options)

        return await in_thread(translate)

    @shows_call_options
    def translate(self, texts: Iterable[str], **options: Any) -> list[Translation]:
        """Translate each text, with its scores and flags."""
        with self.ranks.together():
            self, own, lines = self._begin("translate", texts, options)
            if own.n_best > self.search.num_beams and not self.search.do_sample:
                raise InputError(f"n_best={own.n_best} needs as many beams, and there are {self.search.num_beams}")
            if own.has_budget and self.search.certify:
                raise InputError("certify cannot go with a length budget: its certificate is for any length")
        lines = self._prepared(lines, own, [self._memory(own.memory), self.memory])
        # A budget may want any candidate, so its search must not stop once the best one is known.
        search = replace(self.search, replayable=True) if own.has_budget else replace(self.search, n_best=own.n_best)
        call = self._call_for(lines, search, own)
        lines = [with_options(line, call) for line in _decoded(lines, call, own)]
        if own.has_budget:
            lines = within_budget(lines, own, self._codec, search.num_beams)
        results = [translation_of(line, own.n_best) for line in lines]
        self._suggest_splitting(lines, results)
        return results

    @shows_call_options
    def candidates(self, texts: Iterable[str], **options: Any) -> Candidates:
        """Decode once, and return each text's candidates for any scorer to be replayed over.

        A blank text has one empty candidate, and so has one whose decode failed; that one is marked as cut.
        """
        with self.ranks.together():
            self, own, lines = self._begin("candidates", texts, options)
        lines = self._prepared(lines, own)
        search = replace(self.search, replayable=True, certify=False, max_beams=None)
        # With no target, these are what tuning compares with generate(), so no summary is mended.
        call = self._call_for(lines, search, own, goes_on=False) if _have_targets(lines) else self._call(search)
        lines = _decoded(lines, call, own)
        attempts = [attempt for line in lines for attempt in line.attempts]
        if len({attempt.segment.ids for attempt in attempts}) > 1 and not any(attempt.found for attempt in attempts):
            places = [place for place, line in enumerate(lines) if line.segments]
            raise DecodingError(f"no line could be decoded: {attempts[0].error}", places)
        empty = Candidates((), search, search.scorer_in_force if search.beam_style == "competing" else None)
        return replace(empty, sentences=tuple(candidates_of(line, empty, call) for line in lines))

    @shows_call_options
    def score(self, sources: Iterable[str], targets: Iterable[str], **options: Any) -> list[PairScore]:
        """The model's log-probability of each target, given its source. No text is split, and no token is banned."""
        with self.ranks.together():
            self, own, lines = self._begin("score", sources, options)
            if len(answers := numbered_lines(targets)) != len(lines):
                raise InputError(f"there are {len(lines)} sources and {len(answers)} targets")
        scores = _pair_scores(lines, answers, self._call(self.search))
        LineProgress(lines, own.on_progress).finish()
        return scores

    @shows_call_options
    def token_lengths(self, texts: Iterable[str], *, target: bool, **options: Any) -> list[int]:
        """Lengths as the search counts them: a source with its prefix, a target with its end token."""
        self, own, lines = self._begin("token_lengths", texts, options)
        codec, bare = self._codec, _bare_texts(lines)
        lengths = codec.target_lengths(bare) if target else list(map(len, codec.encode(bare)))
        LineProgress(lines, own.on_progress).finish()
        return lengths

    def variant(self, **options: Any) -> "Translator":
        """The Translator that serves a call with these options. It shares this one's model and tokenizer."""
        if not (changes := variant_options("variant", options)):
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
            "--device": device_of(self.model).type,
            "--glossary": self.glossary.digest() if isinstance(self.glossary, Glossary) else None,
            "--memory": self.memory.digest() if self.memory else None,
            "--length-penalty": self.settings.get("length_penalty"),
            "--batch-size": self.batch_size,
            "weights": weights_identity(self.model),
            **settings_identity(self.model, self._codec.tokenizer),
        }

    def _begin(
        self, method: str, texts: Iterable[str], options: Mapping[str, Any]
    ) -> tuple["Translator", CallOptions, list[Line]]:
        """Check a call. Returns the variant that serves it, its options and its lines."""
        own, changes = read_options(method, options)
        if (variant := self.variant(**changes)).config.rewards:
            config_for(self.model, variant.config)  # refuses weights that have changed since this was made
        return variant, own, numbered_lines(texts, own.line_numbers)

    def _prepared(
        self, lines: list[Line], own: CallOptions, memories: Sequence[TranslationMemory | None] = ()
    ) -> list[Line]:
        """The lines with their limits, and with their segments unless a memory has them."""
        glossaries, filled = [self._glossaries(own.glossary), self.glossary], list(filter(None, memories))
        with self.ranks.together():
            targets = self._targets(own, len(lines))
            task, summarises = self._task_of(own, any(targets))
            has_positions = engine.position_limit(self.model) is not None
            columns = [for_each_text("glossary", each, len(lines)) for each in glossaries]
            contexts = for_each_text("contexts", own.contexts, len(lines))
            lines = [remembered(*each, filled, bool(task.faithful)) for each in zip(lines, contexts, strict=True)]
            asked = [place for place, line in enumerate(lines) if not line.from_memory]
            for start in range(0, len(asked), PREPARED_AT_ONCE):
                check_in()
                places = asked[start : start + PREPARED_AT_ONCE]
                terms = [[column[place] for column in columns if column[place]] for place in places]
                some = [lines[place] for place in places]
                if summarises:
                    some = [within_reach(line, self._codec, bool(task.truncation), has_positions) for line in some]
                prepared = prepare_lines(some, terms, self._codec, self.languages, task)
                for place, line in zip(places, prepared, strict=True):
                    lines[place] = as_article(line, targets[place]) if summarises else fitted(line, self._codec)
            warn_of_long_sources(lines, self._codec.source_limit)
            return with_limits(lines, own) if own.has_budget else lines

    def _task_of(self, own: CallOptions, has_target: bool) -> tuple[Task, bool]:
        """A call's task with its defaults, and whether each text gets one summary."""
        given = {name: value for name in ("faithful", "truncation") if (value := getattr(own, name)) is not None}
        task = replace(self.task, **given, protect=(*(self.task.protect or ()), *(own.protect or ())))
        purpose = Purpose.SUMMARY if has_target else self.purpose
        if task.truncation and Purpose.SUMMARY not in (purpose, purpose_of(self.model.config, task, self.languages)):
            raise InputError("truncation is for summaries. A long text is translated in pieces, so nothing is lost")
        if has_target and task.faithful:
            raise InputError("a target length is for summaries, and faithful=True is for translations: give one")
        purpose = Purpose.SUMMARY if task.truncation else purpose
        task = with_defaults(replace(task, split_sentences=False) if has_target else task, purpose)
        return task, purpose is Purpose.SUMMARY and not (task.faithful or task.split_sentences)

    def _targets(self, own: CallOptions, count: int) -> list[TargetLengthScorer | None]:
        """Each text's target length. The call's wins over the Translator's."""
        scorer, words = self.search.scorer, self.task.target_words
        usual = TargetWordsScorer(words) if words else scorer if isinstance(scorer, TargetLengthScorer) else None
        return [TargetWordsScorer(n) if n else usual for n in for_each_text("target_words", own.target_words, count)]

    def _memory(self, given: Any) -> TranslationMemory | None:
        if given is None or isinstance(given, TranslationMemory):
            return given
        return self.ranks.from_first(lambda: load_memory(given, self.languages))

    def _glossaries(self, given: Any) -> Glossary | list[Glossary | None] | None:
        if not isinstance(given, str | PathLike):
            return glossaries_of(given)
        from .readers.glossaries import read_glossary

        return self.ranks.from_first(lambda: read_glossary(given, self.languages))

    def _call(self, search: Search) -> Call:
        plain = not self.config.corrects
        return Call(self.model, self._codec, self.ranks, search, self.codes.generate_kwargs, plain)

    def _call_for(self, lines: Sequence[Line], search: Search, own: CallOptions, **more: Any) -> Call:
        """With `faithful=False` and no target, a summary too is just what the model writes."""
        call, mends = (
            self._call(search),
            (own.faithful, self.task.faithful) == (None, None) and any(each.is_article for each in lines),
        )
        if not (mends or _have_targets(lines)):
            return call
        return SummaryCall(**vars(call), keeps_minimum=self._keeps_minimum, **more)

    def _suggest_splitting(self, lines: list[Line], results: list[Translation]) -> None:
        for line, translation in zip(lines, results, strict=True):
            if (
                "dropped_sentences" in translation.flags
                and len(line.segments) == 1
                and not line.segments[0].faithful
                and self.purpose is Purpose.TRANSLATION
                and not self._advised
            ):
                self._advised = True
                logger.warning("line %d: %s", line.number, SPLIT_ADVICE)


def _unwrapped(model: Any) -> Any:
    while isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        model = model.module
    return model


def _have_targets(lines: Sequence[Line]) -> bool:
    return any(segment.target for line in lines for segment in line.segments)


def _decoded(lines: list[Line], call: Call, own: CallOptions) -> list[Line]:
    progress = LineProgress(lines, own.on_progress)
    lines = with_layout(decode_lines(lines, call, progress), call)
    progress.finish()
    return lines


def _bare_texts(lines: Sequence[Line]) -> list[str]:
    return [without_invisibles(line.text.strip()) for line in lines]


def _pair_scores(sources: Sequence[Line], targets: Sequence[Line], call: Call) -> list[PairScore]:
    codec, opening = call.codec, call.opening
    inputs = codec.encode(_bare_texts(sources))
    outputs = [(*opening, *tokens, *codec.ending()) for tokens in codec.target_ids(_bare_texts(targets))]
    room = min(call.longest_output, codec.source_limit)
    fitting = [i for i, ids in enumerate(inputs) if len(ids) <= codec.source_limit and len(outputs[i]) <= room]
    requests = call.requests([inputs[i] for i in fitting], call.search)
    found = engine.token_log_probs(call.model, requests, [outputs[i] for i in fitting], call.search, call.ranks)
    scored = dict(zip(fitting, zip(requests, found, strict=True), strict=True))

    def score(place: int) -> PairScore:
        request, log_probs = scored.get(place, (None, [math.nan]))
        log_probs = [0.0] * len(opening) + log_probs[len(opening) :]
        if request is None or not math.isfinite(total := math.fsum(log_probs)):
            why = "it is longer than the model takes" if request is None else "the logits are NaN or infinite"
            logger.warning("line %d could not be scored: %s", sources[place].number, why)
            return PairScore(-math.inf, -math.inf, flags=("failed",))
        corrected = apply_scorer(call.search.scorer_in_force, total, len(log_probs), len(request.source))
        unknown = codec.has_unknown(inputs[place]) or codec.unknown_id in outputs[place][:-1]
        return PairScore(total, float(corrected), outputs[place], tuple(log_probs), ("unknown_token",) * unknown)

    return list(map(score, range(len(inputs))))
