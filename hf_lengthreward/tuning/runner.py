"""The part of tuning that needs the model: decode a development set, and keep the decode in a file if asked.

The first decode is of whole lines, with no repairs, as in `generate()`. Then come the trials. Each decodes the set
again with one more option that could help, such as `split_sentences`. `recommendation` says whether it does.

Where rewards are learned, the set that is decoded is a bounded part of the pairs. Each of its lines is decoded with
rewards that have not seen it.
"""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import regex
from huggingface_hub import constants
from tqdm.auto import tqdm

from hf_lengthreward.core.candidates import Candidates, SentenceCandidates
from hf_lengthreward.core.checkpoints import settings_identity, weights_identity
from hf_lengthreward.core.config.data import changed_options, untuned, with_earlier
from hf_lengthreward.core.config.in_force import unchecked_config, with_plain_search
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.config.sketch import sketch_of
from hf_lengthreward.core.declarations import SWITCH
from hf_lengthreward.core.decoders.rewarded import output_shape
from hf_lengthreward.core.engine.scheduler import sentences_per_batch
from hf_lengthreward.core.engine.settings import own_max_length, own_scorer, position_limit
from hf_lengthreward.core.internals import COMMIT_HASH, device_of
from hf_lengthreward.core.options import OPTIONS, taken_by
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.core.rewards import LearnedRewards
from hf_lengthreward.core.scorers import BeamScorer, WordRewardScorer
from hf_lengthreward.core.wrappers import inner_model
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.checks import is_copy
from hf_lengthreward.text.language.sentences import sentences
from hf_lengthreward.text.purpose import Purpose
from hf_lengthreward.text.readers.lines import PathName
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.text.tasks import for_task
from hf_lengthreward.text.translator import Translator

from .candidate_file import CandidateFile, OtherWorkError
from .learning.folds import MOST_FOLDS, choose_folds
from .learning.learner import Learned, fingerprint, learn
from .methods import Method
from .metrics.significance import Gain
from .metrics.statistics import corpus_value
from .recommendation import best_of, default_first
from .replay import REPAIRED, UNSPLIT, Origin, Replay, Setting, texts_of, trial_file
from .tasks import cue_of, with_cues

logger = logging.getLogger(__name__)

_COVERED = 0.9  # search_ratio is this quantile of the references' tokens over their sources' tokens
_CPU_BATCHES, _GPU_BATCHES = 4, 16  # batches between two writes to a candidate file
_SUMMARY = 0.5  # references shorter than this share of their sources are summaries, which splitting would ruin
_SAMPLE = 100  # pairs that are enough to tell
_WORTH_A_DECODE = 0.1  # the BLEU that the copy guard must gain on the copies before it is tried on all lines
FEWEST_PAIRS = 100  # from which rewards are learned unasked
# Rewards that gain much do best in full. Where the model knows the text well, half of them does better.
_LARGE_GAIN, _HALF = 3.0, 0.5
_PLAIN_WORDS = regex.compile(r"\p{L}[\p{L}\p{M} ,.;:?!'-]*")

Known = Mapping[int, SentenceCandidates]  # lines that need no decoding, by their place in the set
Progress = Callable[[float], Any]


@dataclass(frozen=True)
class Runner:
    """A model, a development set and the options of `tune`."""

    model: Any
    tokenizer: Any
    given: Pairs  # with the blank pairs, which count in the line numbers of messages
    method: Method
    options: Mapping[str, Any]  # only those that the caller gave
    accelerator: Any = None
    progress: bool = True
    resume: bool = False
    _translators: dict[LengthConfig, Translator] = field(default_factory=dict, init=False)
    _learned: list[Learned | None] = field(default_factory=list, init=False)  # once tried, for every beam

    def decode(self, config: Any, path: PathName | None = None, *, check_fast: bool = False, **options: Any) -> Replay:
        """The first decode with its trials: all that `recommend` needs. Each trial adds to the best decode so far.

        `path` is the candidate file. `options` override the runner's.
        """
        if self._resumes_all_pairs(path):
            without = replace(self, options={**self.options, "learned_rewards": False})
            return without.decode(config, path, check_fast=check_fast, **options)
        config = self._search_config(config, {**self.options, **options})
        competing = config.beam_style == "competing"
        if SWITCH.check("check_fast", check_fast) and (self.method.length_ratio or config.fast or competing):
            raise InputError(
                "check_fast compares BLEU with and without fast. "
                "It cannot be combined with fast, length_ratio or beam_style='competing'"
            )
        if competing and path is not None:
            raise InputError("beam_style='competing' decodes again for each reward, so it has no candidates to keep")
        base = self._replay(config, path)
        judged = self.method.is_judged(base)
        if config.split_sentences is None and not competing and (judged or base.origin.splits):
            self._try_splitting(base, path)
        if judged and not competing:
            if not config.copy_guard and self.options.get("copy_guard") is None:
                self._try_the_copy_guard(base, path)
            if check_fast:
                self._try_fast(base, path)
            if self._folds:
                self._try_rewards(base, path)
        return base

    def _resumes_all_pairs(self, path: PathName | None) -> bool:
        """Whether the file was begun without learned rewards, so that it has more than the held-out lines."""
        count = len(self.given.filled())
        is_open = self.resume and len(self._pairs) < count and not self.options.get("learned_rewards")
        return is_open and Ranks(self.accelerator).from_first(
            lambda: (
                bool(path and Path(path).is_file() and Path(path).stat().st_size)
                and len(CandidateFile.load(path or "").pairs) == count
            )
        )

    def _search_config(self, config: Any, options: Mapping[str, Any]) -> LengthConfig:
        """The config to decode with: `config` or the model's own, with the options applied and a `search_ratio`."""
        old, pairs, method = unchecked_config(self.model, config), self._pairs, self.method
        own = for_task(old, options, self.tokenizer, self.model.generation_config, quiet=True)
        new = untuned(own, options.get("num_beams")).with_options(**options)
        ratio_given = options.get("search_ratio") is not None or new.search_ratio > 0
        settings = new.search(self.model.generation_config.num_beams)
        if settings.num_beams == 1:
            raise InputError("a length correction does nothing with num_beams=1: tune with 2 or more beams")
        method.check(bool(pairs.references), new.beam_style)
        translator = self._translator(replace(new, num_beams=settings.num_beams))
        new = translator.config
        # Transformers' own loop has no search_ratio, and a tuned length_penalty should carry over to it.
        if not ratio_given and new.beam_style != "competing" and method.name != "average":
            new = replace(new, search_ratio=_search_ratio(translator, pairs, method.length_ratio or 1.0))
        new = replace(new, cue=cue_of(self.model, self.tokenizer, new))
        return with_earlier(new, with_cues(old, self.model, self.tokenizer), self._origin)

    def _try_splitting(self, base: Replay, path: PathName | None) -> None:
        """Decode as `Translator` does by default, if any line has several sentences. Plain lines are known already."""
        translator = self._translator(base.config)
        several = self._of_several_sentences(base)
        if not several and not (self._folds and base.origin.splits):  # rewards must beat the default, repairs and all
            self._try_repairs(base, path)
            return
        pairs = base.pairs.subset(several)
        if pairs.references and not base.origin.splits and _reference_share(translator, pairs) < _SUMMARY:
            return
        several = self._changed_by_splitting(base)
        single = sorted(set(range(len(base))).difference(several))
        self._trial("split_sentences", base, base, path, {i: base.candidates[i] for i in single})
        if single:
            base.extra_lines += len(several)
        else:
            base.decodes += 1

    def _of_several_sentences(self, base: Replay) -> list[int]:
        language = self._translator(base.config).languages.source
        return [i for i, text in enumerate(base.pairs.sources) if len(sentences(text, language)) > 1]

    def _changed_by_splitting(self, base: Replay) -> list[int]:
        return sorted({*self._of_several_sentences(base), *(_open_to_repair(base) if base.origin.splits else ())})

    def _try_repairs(self, base: Replay, path: PathName | None) -> None:
        """A reward may gain just by curing what the default's repairs cure better. So decode with those too."""
        if not (base.origin.splits and self.method.is_judged(base)):
            return
        tuned, unsure = self.method.tune(base), list(_open_to_repair(base))
        if not (tuned.gain and tuned.gain.reliable and unsure):
            return
        # The scorer decides which lines get a repair, so this cannot be replayed: each side needs its own decode.
        sources, known = [base.pairs.sources[i] for i in unsure], dict(enumerate(base.candidates))
        ours, default = (self._translator(each)(sources) for each in (tuned.config, Setting(base, None).config))
        for place, text, default_text in zip(unsure, ours, default, strict=True):
            sole, plain = (replace(known[place].candidates[0], text=each) for each in (text, default_text))
            known[place] = replace(known[place], candidates=(sole,), plain=plain)
        path = None if path is None else trial_file(path, REPAIRED)
        base.repaired = self._replay(replace(base.config, split_sentences=True), path, known)
        base.extra_lines += 2 * len(unsure)

    def _try_the_copy_guard(self, base: Replay, path: PathName | None) -> None:
        """Decode the untranslated copies with the guard. If that helps, see what it does to all other lines."""
        before = _best_decode(base)
        outputs = texts_of(before.outputs(None))
        copies = [i for i, source in enumerate(before.pairs.sources) if is_copy(source, outputs[i])]
        if not copies or not self._translator(before.config).knows_copies:
            return
        config = replace(before.config, scorer=None, copy_guard=True)
        found = self._candidates(copies, config)
        metric = self.method.deciding_metric(before)
        mended = before.statistics(metric, None).copy()
        mended[copies] = before.references.statistics(metric, texts_of(found.best(before.origin.own_scorer)), copies)
        if corpus_value(metric, np.sum(mended, 0)) < before.value(metric, None) + _WORTH_A_DECODE:
            base.extra_lines += len(copies)
            return
        known = {i: replace(new, plain=before.candidates[i].plain) for i, new in zip(copies, found, strict=True)}
        self._trial("copy_guard", base, before, path, known, baseline=before)
        base.decodes += 1

    def _try_fast(self, base: Replay, path: PathName | None) -> None:
        """Also time the decode with and without `fast`."""
        before = _best_decode(base)
        fast, seconds = self._trial("fast", base, before, path, {}, baseline=before), before.seconds
        base.decodes += 1
        if fast.seconds is None:  # resumed from a file, so there is no time to compare
            return
        if seconds is None or not before.is_plain:  # not timed, or timed together with plain generate()'s decode
            seconds = self._replay(before.config, baseline=before).seconds
            base.decodes += 1
        fast.seconds_without = seconds

    def _try_rewards(self, base: Replay, path: PathName | None) -> None:
        """Decode with learned rewards. If they help lines that are split, see what they do for whole ones too."""
        before, ranks = _best_decode(base), Ranks(self.accelerator)
        if kept := ranks.from_first(lambda: self._kept_rewards(before, path)):
            base.trials |= kept
            return
        if not self._learned:  # every rank learns, since a long wait for the first would reach their timeout
            translator, folds = self._translator(base.config), self._folds
            self._learned[:] = ranks.gather(lambda: learn(translator, self.tokenizer, self.given, folds, self._bar))[:1]
        if (learned := self._learned[0]) is None:
            if ranks.is_first:
                logger.warning(
                    "no rewards were learned: either every pair is a near-duplicate of a held-out line, is too long "
                    "or has unlike placeholders on its two sides, or the model's states are not finite"
                )
            return
        every, metric = range(len(base)), self.method.deciding_metric(base)
        whole = replace(before.config, split_sentences=base.config.split_sentences)
        # As in the trial that this adds to, a line that splitting cannot change is decoded whole.
        apart = self._changed_by_splitting(base) if before is base.trials.get("split_sentences") else every

        def at(scale: float) -> tuple[Gain, float, Replay]:
            rewards = learned.rewards(scale)
            with self._bar(f"decoding with {'half of the ' * (scale < 1)}learned rewards", len(base)) as advance:
                found = self._in_folds(sorted({*every} - {*apart}), whole, rewards, advance)
                found |= self._in_folds(apart, before.config, rewards, advance)
            base.decodes += 1
            trial = self._replay(replace(before.config, rewards=rewards[-1]), None, _with_plain_of(before, found))
            return Setting.untuned(trial).gain_over(Setting.untuned(before), metric), scale, trial

        tried = [at(1.0)]
        if not (tried[0][0].reliable and tried[0][0].value >= _LARGE_GAIN):
            tried.append(at(_HALF))
        gain, scale, trial = max(tried, key=lambda each: each[0].low)
        known = {"learned_rewards": (trial.config, dict(enumerate(trial.candidates)))}
        if gain.reliable and whole != before.config:
            with self._bar("decoding whole lines with learned rewards", len(apart)) as advance:
                found = known["learned_rewards"][1] | self._in_folds(apart, whole, learned.rewards(scale), advance)
            known[UNSPLIT] = replace(whole, rewards=trial.config.rewards), _with_plain_of(base, found)
            base.extra_lines += len(apart)
        for name in (UNSPLIT, "learned_rewards") if path else ():
            ranks.from_first(partial(trial_file(path or "", name).unlink, missing_ok=True))
        for name, (config, found) in known.items():
            base.trials[name] = self._replay(config, path and trial_file(path, name), found)

    def _in_folds(
        self, places: Sequence[int], config: LengthConfig, rewards: Sequence[LearnedRewards], advance: Progress
    ) -> dict[int, SentenceCandidates]:
        """Decode each line with the rewards of its own fold."""
        found: dict[int, SentenceCandidates] = {}
        for fold, of_fold in zip(map(set, self._folds), rewards, strict=False):
            if own := [i for i in places if self._lines[i] in fold]:
                found |= zip(own, self._candidates(own, replace(config, rewards=of_fold), advance), strict=True)
        return found

    def _kept_rewards(self, before: Replay, path: PathName | None) -> dict[str, Replay]:
        """The trials of learned rewards that an earlier run has finished, if they are for these pairs and settings."""
        with suppress(InputError):
            trials = Replay.load(path).trials if path and self.resume else {}
            if (trial := trials.get("learned_rewards")) and (rewards := trial.config.rewards):
                is_same = np.array_equal(rewards.arrays["fingerprint"], fingerprint(self.given))
                if is_same and replace(trial.config.bare(), rewards=None) == before.config.bare():
                    kept = {name: trials[name] for name in ("learned_rewards", UNSPLIT) if name in trials}
                    records = {name: getattr(before.config, name) for name in ("tunings", "cue", "others")}
                    return {name: replace(x, config=replace(x.config, **records)) for name, x in kept.items()}
        return {}

    def _trial(
        self, option: str, base: Replay, before: Replay, path: PathName | None, known: Known, **more: Any
    ) -> Replay:
        """Decode as for `before`, but with `option` on, and add that to the trials of `base`."""
        switched: dict[str, Any] = {option: True}
        path = None if path is None else trial_file(path, option)
        base.trials[option] = self._replay(replace(before.config, **switched), path, known, **more)
        return base.trials[option]

    def _replay(
        self,
        config: LengthConfig,
        path: PathName | None = None,
        known: Known | None = None,
        baseline: Replay | None = None,
    ) -> Replay:
        """One decode. A trial gives the lines that are `known`; a `baseline` supplies plain generate()'s outputs."""
        pairs, competing = self._pairs, config.beam_style == "competing"
        search = replace(config.bare(), scorer=WordRewardScorer(self.method.start) if competing else None)
        started, settings, ranks = time.perf_counter(), config.search(), Ranks(self.accelerator)
        stored, decoded = None, dict(known or {})
        if path is not None:
            with ranks.together():  # if the first rank refuses the file, all must stop
                stored = self._open(path, config, trial=known is not None)
                if stored and (new := {i: decoded[i] for i in stored.missing if i in decoded}):
                    stored.append(new)
            decoded = ranks.from_first(lambda: stored.sentences.copy() if stored else {})
        missing = [i for i in range(len(pairs)) if i not in decoded]
        chunks = [missing] if path is None else self._chunks(missing, search, ranks)
        decodes, resumed = 0, len(decoded)
        title = ", ".join(filter(None, [f"beam {settings.num_beams}", changed_options(config, "search_ratio")]))
        with self._bar(f"decoding at {title}", len(pairs), resumed) as advance:
            for chunk in filter(None, chunks):
                found, decodes = list(self._candidates(chunk, search, advance)), 1
                if not all(each.plain for each in found):  # a search that prunes may drop plain generate()'s output
                    if baseline:
                        plain = [baseline.candidates[i] for i in chunk]
                    else:
                        plain, decodes = list(self._candidates(chunk, with_plain_search(search))), 2
                    found = [replace(ours, plain=theirs.plain) for ours, theirs in zip(found, plain, strict=True)]
                decoded |= zip(chunk, found, strict=True)
                if path is not None:
                    with ranks.together():
                        if stored:
                            stored.append({i: decoded[i] for i in chunk})
        candidates = Candidates(tuple(decoded[i] for i in range(len(pairs))), settings, search.scorer)

        def decode_again(scorer: BeamScorer) -> Candidates:
            with self._bar(f"decoding with {scorer!r}", len(pairs)) as advance:
                return self._candidates(range(len(pairs)), replace(search, scorer=scorer), advance)

        seconds = None if resumed else time.perf_counter() - started
        return Replay(
            pairs, config, candidates, self._origin_of(config), decodes, seconds, decode_again if competing else None
        )

    @cached_property
    def _folds(self) -> list[list[int]]:
        """Where in `given` each fold's lines are. Empty unless rewards are to be learned."""
        wanted, filled = self.options.get("learned_rewards"), self.given.filled()
        obstacles = {
            "references and no length_ratio": not self.given.references or self.method.length_ratio is not None,
            "another beam_style than 'competing'": self.options.get("beam_style") == "competing",
            "a model whose logits come from a plain linear layer": not output_shape(self.model),
            f"at least {MOST_FOLDS} pairs": len(filled) < (MOST_FOLDS if wanted else FEWEST_PAIRS),
        }
        lacking = [need for need, is_lacking in obstacles.items() if is_lacking]
        if lacking and wanted:
            raise InputError(f"learned_rewards needs {lacking[0]}")
        if lacking or not (wanted is None or wanted):
            return []
        return [[filled[i] for i in fold] for fold in choose_folds(len(filled))]

    @cached_property
    def _lines(self) -> list[int]:
        """Where in `given` the pairs to decode are."""
        return sorted(line for fold in self._folds for line in fold) or self.given.filled()

    @cached_property
    def _pairs(self) -> Pairs:
        return self.given.subset(self._lines)

    @cached_property
    def _origin(self) -> Origin:
        model = self.model
        return Origin(
            model.config.name_or_path or None,
            _revision(model.config),
            own_scorer(model),
            skipped=len(self.given) - len(self.given.filled()),
            own_cap=model.generation_config.max_new_tokens is not None or own_max_length(model) is not None,
            positions=position_limit(model),
            max_new_tokens=self.options.get("max_new_tokens"),
            int8=self.options.get("int8", False),
            weights=weights_identity(model),
            sketch=sketch_of(inner_model(model)),
        )

    def _origin_of(self, config: LengthConfig) -> Origin:
        """A model that is being trained to summarise may not say so, but its references do."""
        translator, pairs = self._translator(config), self._pairs.subset(range(min(len(self._pairs), _SAMPLE)))
        summarises = translator.purpose is Purpose.SUMMARY or (
            bool(pairs.references) and _reference_share(translator, pairs) < _SUMMARY / 2
        )
        return replace(self._origin, splits=translator.purpose is Purpose.TRANSLATION, summarises=summarises)

    def _chunks(self, missing: list[int], search: LengthConfig, ranks: Ranks) -> list[list[int]]:
        """The work between two writes to the file: whole batches of similar lengths, enough for every rank."""
        lengths = self._translator(search).token_lengths(self._pairs.sources, target=False)
        order = sorted(missing, key=lambda i: -lengths[i])
        batch = min(ranks.gather(lambda: sentences_per_batch(self.model, self._translator(search).search)))
        size = batch * max(_CPU_BATCHES if device_of(self.model).type == "cpu" else _GPU_BATCHES, ranks.count)
        return [order[start : start + size] for start in range(0, len(order), size)]

    def _candidates(self, places: Sequence[int], config: LengthConfig, advance: Progress | None = None) -> Candidates:
        texts, numbers = [self._pairs.sources[i] for i in places], [self._lines[i] + 1 for i in places]
        # Only the trial of splitting, and those on top of it, get the repairs that go with it by default.
        faithful = None if config.split_sentences and not self.options.get("split_sentences") else False
        return self._translator(config).candidates(texts, faithful=faithful, line_numbers=numbers, on_progress=advance)

    def _translator(self, config: LengthConfig) -> Translator:
        config = config.bare()
        if config not in self._translators:  # kept, because making one copies the tokenizer
            if len(self._translators) > 2:
                self._translators.clear()
            options = {name: value for name, value in self.options.items() if not OPTIONS[name].stored}
            self._translators[config] = Translator(
                self.model, self.tokenizer, config, accelerator=self.accelerator, **options
            )
        return self._translators[config]

    def _open(self, path: PathName, config: LengthConfig, *, trial: bool) -> CandidateFile | None:
        """On the first rank only. The header records all that decides the decode, so that a resume can check it."""
        if not Ranks(self.accelerator).is_first:
            return None
        unstored = {name: each for name, each in taken_by("tune").items() if each.decides and not each.stored}
        del unstored["learned_rewards"]  # it adds a trial, and changes no other decode
        meta = {name: self.options.get(name, each.default) for name, each in unstored.items()}
        meta |= config.search(int8=meta["int8"], int8_given="int8" in self.options).unstored_facts
        meta |= self._origin_of(config).to_dict() | settings_identity(self.model, self.tokenizer)
        create = partial(CandidateFile.create, path, self._pairs, config, config.search(), meta)
        try:
            return create(resume=self.resume)
        except OtherWorkError:
            if not trial:
                raise
            return create()  # replace a trial file that belongs to an earlier decode

    @contextmanager
    def _bar(self, title: str, total: int, done: int = 0, **style: Any) -> Iterator[Progress]:
        shown = self.progress and Ranks(self.accelerator).is_first and done < total
        style.setdefault("unit", " lines")
        with tqdm(desc=title, total=total, initial=done, mininterval=1, disable=not shown, **style) as bar:
            yield lambda count: bar.update(min(count, total - bar.n))


def _open_to_repair(base: Replay) -> Iterator[int]:
    """The lines that `faithful` may change: those with more than plain words, and those whose output looks wrong."""
    for place, (source, output) in enumerate(zip(base.pairs.sources, base.outputs(None), strict=True)):
        is_plain = _PLAIN_WORDS.fullmatch(source) and not source.isupper()
        if not is_plain or output.cut or not 0.5 < len(output.text or "") / len(source) < 2:
            yield place


def _with_plain_of(baseline: Replay, found: Known) -> dict[int, SentenceCandidates]:
    """Transformers' stop rule on scores with rewards is not plain generate()."""
    return {i: replace(each, plain=baseline.candidates[i].plain) for i, each in found.items()}


def _best_decode(base: Replay) -> Replay:
    """Judged with the model's own scorer, so that the same trials are run whatever the method is."""
    settings = list(map(Setting.untuned, [base, *base.trials.values()]))
    return best_of(default_first(settings), Method().deciding_metric(base)).replay


def _reference_share(translator: Translator, pairs: Pairs) -> float:
    """The references' tokens over the sources'."""
    sources = sum(translator.token_lengths(pairs.sources, target=False))
    return sum(translator.token_lengths(pairs.references[0], target=True)) / sources if sources else 1.0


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
    if (commit := getattr(model_config, COMMIT_HASH, None)) or Path(name).exists():
        return commit
    cached = list(Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}").glob("snapshots/*/config.json"))
    return cached[0].parent.name if len(cached) == 1 else None
