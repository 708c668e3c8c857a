"""The part of tuning that needs the model: decode a development set, and keep the decode in a file if asked.

After the first decode come the trials. Each decodes the set again with one more option that could help, such as
`split_sentences`. Whether it does help is for `recommendation` to say.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import constants
from tqdm.auto import tqdm

from hf_lengthreward.core.candidates import Candidates, SentenceCandidates
from hf_lengthreward.core.checkpoints import settings_identity, weights_identity
from hf_lengthreward.core.config.data import changed_options, tunings_that_hold, untuned
from hf_lengthreward.core.config.in_force import config_for, with_plain_search
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.declarations import SWITCH
from hf_lengthreward.core.engine.scheduler import sentences_per_batch
from hf_lengthreward.core.engine.settings import own_max_length, own_scorer, position_limit
from hf_lengthreward.core.options import OPTIONS, taken_by
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.core.scorers import BeamScorer, WordRewardScorer
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.checks import is_copy
from hf_lengthreward.text.language.sentences import sentences
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.text.translator import Translator

from .candidate_file import CandidateFile, OtherWorkError
from .methods import Method
from .metrics.statistics import corpus_value
from .recommendation import best_of
from .replay import Origin, Replay, Setting, texts_of, trial_file

_COVERED = 0.9  # search_ratio is this quantile of the references' tokens over their sources' tokens
_CPU_BATCHES, _GPU_BATCHES = 4, 16  # batches between two writes to a candidate file
_SUMMARY = 0.5  # references shorter than this share of their sources are summaries, which splitting would ruin
_WORTH_A_DECODE = 0.1  # the BLEU that the copy guard must gain on the copies before it is tried on all lines

Progress = Callable[[int], Any]


@dataclass(frozen=True)
class Runner:
    """A model with the options of `tune`."""

    model: Any
    tokenizer: Any
    options: Mapping[str, Any] = field(default_factory=dict)  # only those that the caller gave
    accelerator: Any = None
    progress: bool = True
    _translators: dict[LengthConfig, Translator] = field(default_factory=dict, init=False)

    def decode(
        self,
        given: Pairs,
        method: Method,
        config: Any = None,
        candidate_file: str | PathLike[str] | None = None,
        *,
        resume: bool = False,
        check_fast: bool = False,
        **options: Any,
    ) -> Replay:
        """The first decode with its trials: all that `recommend` needs. `options` override the runner's."""
        config = self._search_config(given.subset(given.filled()), method, config, options)
        if SWITCH.check("check_fast", check_fast) and (
            method.length_ratio or config.fast or config.beam_style == "competing"
        ):
            raise InputError(
                "check_fast compares BLEU with and without fast. "
                "It cannot be combined with fast, length_ratio or beam_style='competing'"
            )
        base = self.replay(given, config, method, candidate_file, resume=resume)
        if method.is_judged(base) and not base.decode_again:
            trials = _Trials(self, given, base, method, candidate_file, resume)
            if not config.split_sentences and self.options.get("split_sentences") is None:
                trials.try_splitting()
            if not config.copy_guard and self.options.get("copy_guard") is None:
                trials.try_the_copy_guard()
            if check_fast:
                trials.try_fast()
        return base

    def _search_config(self, pairs: Pairs, method: Method, config: Any, options: Mapping[str, Any]) -> LengthConfig:
        """The config to decode with: `config` or the model's own, with the options applied and a `search_ratio`."""
        old, options = config_for(self.model, config), {**self.options, **options}
        new = untuned(old, options.get("num_beams")).with_options(**options)
        ratio_given = options.get("search_ratio") is not None or new.search_ratio > 0
        settings = new.search(self.model.generation_config.num_beams)
        if settings.num_beams == 1:
            raise InputError("a length correction does nothing with num_beams=1: tune with 2 or more beams")
        method.check(bool(pairs.references), new.beam_style)
        translator = self.translator(replace(new, num_beams=settings.num_beams))
        new = translator.config
        # Transformers' own loop has no search_ratio, and a tuned length_penalty should carry over to it.
        if not ratio_given and new.beam_style != "competing" and method.name != "average":
            new = replace(new, search_ratio=_search_ratio(translator, pairs, method.length_ratio or 1.0))
        return replace(new, tunings=tunings_that_hold(old, new, self._origin))

    def replay(
        self,
        given: Pairs,
        config: LengthConfig,
        method: Method,
        candidate_file: str | PathLike[str] | None = None,
        *,
        resume: bool = False,
        known: Mapping[int, SentenceCandidates] | None = None,
        baseline: Replay | None = None,
    ) -> Replay:
        """Decode the pairs that have no blank side.

        Lines in `known` are not decoded again. A `baseline` supplies plain generate()'s outputs, which saves a decode.
        """
        lines = given.filled()
        pairs, origin = given.subset(lines), replace(self._origin, skipped=len(given) - len(lines))
        competing = config.beam_style == "competing"
        if competing and candidate_file is not None:
            raise InputError("beam_style='competing' decodes again for each reward, so it has no candidates to keep")
        search = replace(config, scorer=WordRewardScorer(method.start) if competing else None, tunings=())
        started, settings, ranks = time.perf_counter(), config.search(), Ranks(self.accelerator)
        stored, decoded = None, dict(known or {})
        if candidate_file is not None:
            with ranks.together():  # if the first rank refuses the file, all must stop
                stored = self._open(candidate_file, pairs, config, origin, resume, trial=known is not None)
                if stored and (new := {i: decoded[i] for i in stored.missing if i in decoded}):
                    stored.append(new)
            decoded = ranks.from_first(lambda: stored.sentences.copy() if stored else {})
        missing = [i for i in range(len(pairs)) if i not in decoded]
        chunks = [missing] if candidate_file is None else self._chunks(pairs.sources, missing, search, ranks)
        decodes, resumed = 0, len(decoded)
        title = ", ".join(filter(None, [f"beam {settings.num_beams}", changed_options(config, "search_ratio")]))
        with self._bar(f"decoding at {title}", len(pairs), resumed) as advance:
            for chunk in filter(None, chunks):
                plain = baseline and [baseline.candidates[i] for i in chunk]
                found, decodes = self._with_plain(given, [lines[i] for i in chunk], search, advance, plain)
                decoded |= zip(chunk, found, strict=True)
                if candidate_file is not None:
                    with ranks.together():
                        if stored:
                            stored.append({i: decoded[i] for i in chunk})
        candidates = Candidates(tuple(decoded[i] for i in range(len(pairs))), settings, search.scorer)

        def decode_again(scorer: BeamScorer) -> Candidates:
            with self._bar(f"decoding with {scorer!r}", len(pairs)) as advance:
                return self.candidates(given, lines, replace(search, scorer=scorer), advance)

        seconds = None if resumed else time.perf_counter() - started
        return Replay(pairs, config, candidates, origin, decodes, seconds, decode_again if competing else None)

    @cached_property
    def _origin(self) -> Origin:
        model = self.model
        return Origin(
            model.config.name_or_path or None,
            _revision(model.config),
            own_scorer(model),
            own_cap=model.generation_config.max_new_tokens is not None or own_max_length(model) is not None,
            positions=position_limit(model),
            max_new_tokens=self.options.get("max_new_tokens"),
            int8=self.options.get("int8", False),
            weights=weights_identity(model),
        )

    def _chunks(self, sources: list[str], missing: list[int], search: LengthConfig, ranks: Ranks) -> list[list[int]]:
        """The work between two writes to the file: whole batches of similar lengths, enough for every rank."""
        lengths = self.translator(search).token_lengths(sources, target=False)
        order = sorted(missing, key=lambda i: -lengths[i])
        batch = min(ranks.gather(lambda: sentences_per_batch(self.model, self.translator(search).search)))
        size = batch * max(_CPU_BATCHES if self.model.device.type == "cpu" else _GPU_BATCHES, ranks.count)
        return [order[start : start + size] for start in range(0, len(order), size)]

    def _with_plain(
        self, given: Pairs, lines: list[int], search: LengthConfig, advance: Progress, plain: Any
    ) -> tuple[list[SentenceCandidates], int]:
        """The candidates, each sentence's with plain generate()'s output, and the number of decodes that took."""
        found = self.candidates(given, lines, search, advance)
        if all(sentence.plain for sentence in found):
            return list(found), 1
        decodes = 1 if plain else 2
        # A search that prunes may have dropped plain generate()'s output.
        plain = plain or self.candidates(given, lines, with_plain_search(search))
        return [replace(ours, plain=theirs.plain) for ours, theirs in zip(found, plain, strict=True)], decodes

    def candidates(
        self, given: Pairs, lines: list[int], config: LengthConfig, advance: Progress | None = None
    ) -> Candidates:
        texts, numbers = [given.sources[line] for line in lines], [line + 1 for line in lines]
        return self.translator(config).candidates(texts, line_numbers=numbers, on_progress=advance)

    def translator(self, config: LengthConfig) -> Translator:
        config = replace(config, tunings=())
        if config not in self._translators:  # kept, because making one copies the tokenizer
            if len(self._translators) > 2:
                self._translators.clear()
            options = {name: value for name, value in self.options.items() if not OPTIONS[name].stored}
            self._translators[config] = Translator(
                self.model, self.tokenizer, config, accelerator=self.accelerator, **options
            )
        return self._translators[config]

    def _open(
        self, path: Any, pairs: Pairs, config: LengthConfig, origin: Origin, resume: bool, *, trial: bool
    ) -> CandidateFile | None:
        """On the first rank only. The header records all that decides the decode, so that a resume can check it."""
        if not Ranks(self.accelerator).is_first:
            return None
        unstored = {name: each for name, each in taken_by("tune").items() if each.decides and not each.stored}
        meta = {name: self.options.get(name, each.default) for name, each in unstored.items()}
        meta |= config.search(int8=meta["int8"], int8_given="int8" in self.options).unstored_facts
        meta |= origin.to_dict() | settings_identity(self.model, self.tokenizer)
        create = partial(CandidateFile.create, path, pairs, config, config.search(), meta)
        try:
            return create(resume=resume)
        except OtherWorkError:
            if not trial:
                raise
            return create()  # replace a trial file that belongs to an earlier decode

    @contextmanager
    def _bar(self, title: str, total: int, done: int = 0) -> Iterator[Progress]:
        shown = self.progress and Ranks(self.accelerator).is_first and done < total
        with tqdm(desc=title, total=total, initial=done, unit=" lines", mininterval=1, disable=not shown) as bar:
            yield bar.update


@dataclass
class _Trials:
    """Fills `base.trials`. Each trial adds one option to the best decode so far."""

    runner: Runner
    given: Pairs  # with the blank pairs, for the line numbers in messages
    base: Replay
    method: Method
    candidate_file: str | PathLike[str] | None = None
    resume: bool = False

    def try_splitting(self) -> None:
        """Only the lines with several sentences are decoded again."""
        base, language = self.base, self.runner.translator(self.base.config).languages.source
        several = [i for i, text in enumerate(base.pairs.sources) if len(sentences(text, language)) > 1]
        if not several:
            return
        pairs, lengths = base.pairs.subset(several), self.runner.translator(base.config).token_lengths
        if sum(lengths(pairs.references[0], target=True)) < _SUMMARY * sum(lengths(pairs.sources, target=False)):
            return
        single = sorted(set(range(len(base))).difference(several))
        self._decode("split_sentences", base, {i: base.candidates[i] for i in single})
        if single:
            base.extra_lines += len(several)
        else:
            base.decodes += 1

    def try_the_copy_guard(self) -> None:
        """Decode the untranslated copies with the guard. If that helps, see what it does to all other lines."""
        before = self._best()
        outputs, lines = texts_of(before.outputs(None)), self.given.filled()
        copies = [i for i, source in enumerate(before.pairs.sources) if is_copy(source, outputs[i])]
        if not copies or not self.runner.translator(before.config).knows_copies:
            return
        config = replace(before.config, scorer=None, copy_guard=True)
        found = self.runner.candidates(self.given, [lines[i] for i in copies], config)
        metric = self.method.deciding_metric(before)
        mended = before.statistics(metric, None).copy()
        mended[copies] = before.references.statistics(metric, texts_of(found.best(before.origin.own_scorer)), copies)
        if corpus_value(metric, np.sum(mended, 0)) < before.value(metric, None) + _WORTH_A_DECODE:
            self.base.extra_lines += len(copies)
            return
        known = {i: replace(new, plain=before.candidates[i].plain) for i, new in zip(copies, found, strict=True)}
        self._decode("copy_guard", before, known, baseline=before)
        self.base.decodes += 1

    def try_fast(self) -> None:
        """Also time the decode with and without `fast`."""
        before = self._best()
        fast, seconds = self._decode("fast", before, {}, baseline=before), before.seconds
        self.base.decodes += 1
        if fast.seconds is None:  # resumed from a file, so there is no time to compare
            return
        if seconds is None or not before.is_plain:  # not timed, or timed together with plain generate()'s decode
            seconds = self.runner.replay(self.given, before.config, self.method, baseline=before).seconds
            self.base.decodes += 1
        fast.seconds_without = seconds

    def _decode(self, option: str, before: Replay, known: dict[int, SentenceCandidates], **more: Any) -> Replay:
        switched: dict[str, Any] = {option: True}
        path = self.candidate_file and trial_file(self.candidate_file, option)
        config = replace(before.config, **switched)
        trial = self.runner.replay(self.given, config, self.method, path, resume=self.resume, known=known, **more)
        self.base.trials[option] = trial
        return trial

    def _best(self) -> Replay:
        """Judged with the model's own scorer, so that the same trials are run whatever the method is."""
        decodes = [self.base, *self.base.trials.values()]
        return best_of(list(map(Setting.untuned, decodes)), Method().deciding_metric(self.base)).replay


def _search_ratio(translator: Translator, pairs: Pairs, length_ratio: float) -> float:
    """The ratio of output to source tokens that the search must reach for most references to be within its range."""
    if not pairs.references:
        return length_ratio  # with no references, take the ratio of tokens to be that of words
    sources = np.maximum(translator.token_lengths(pairs.sources, target=False), 1)
    references = np.max([translator.token_lengths(texts, target=True) for texts in pairs.references], axis=0)
    return round(length_ratio * float(np.quantile(references / sources, _COVERED, method="lower")), 2)


def _revision(model_config: Any) -> str | None:
    """The model's commit on the Hub. Newer Transformers do not keep it, so look in the cache if that has only one."""
    name = model_config.name_or_path
    if (commit := getattr(model_config, "_commit_hash", None)) or Path(name).exists():
        return commit
    cached = list(Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}").glob("snapshots/*/config.json"))
    return cached[0].parent.name if len(cached) == 1 else None
