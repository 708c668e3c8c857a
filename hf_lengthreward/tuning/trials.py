"""Further decodes, each with one more option that could help. Whether it does help is for `advice` to say."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from hf_lengthreward.core.candidates import SentenceCandidates
from hf_lengthreward.text.checks import is_copy
from hf_lengthreward.text.language.sentences import sentences
from hf_lengthreward.text.readers.pairs import Pairs

from .advice import best_of
from .methods import Method
from .metrics.statistics import corpus_value
from .replay import Replay, texts_of, trial_file
from .runner import Runner
from .setting import Setting

SUMMARY = 0.5  # references shorter than this share of their sources are summaries, which splitting would ruin
WORTH_A_DECODE = 0.1  # the BLEU that the copy guard must gain on the copies before it is tried on all lines


@dataclass
class Trials:
    """Fills `base.trials`. Each trial adds one option to the best decode so far."""

    runner: Runner
    given: Pairs  # with the blank pairs, for the line numbers in messages
    base: Replay
    method: Method
    candidate_file: str | PathLike[str] | None = None
    resume: bool = False

    def run(self, *, check_fast: bool = False) -> None:
        base = self.base
        if not self.method.is_judged(base) or base.decode_again:
            return
        if not base.config.split_sentences and self.runner.options.get("split_sentences") is None:
            self._try_splitting()
        if not base.config.copy_guard and self.runner.options.get("copy_guard") is None:
            self._try_the_copy_guard(self._best())
        if check_fast and not base.config.fast:
            self._try_fast(self._best())

    def _try_splitting(self) -> None:
        base, language = self.base, self.runner.translator(self.base.config).languages.source
        several = [i for i, text in enumerate(base.pairs.sources) if len(sentences(text, language)) > 1]
        if not several:
            return
        pairs, lengths = base.pairs.subset(several), self.runner.translator(base.config).token_lengths
        if sum(lengths(pairs.references[0], target=True)) < SUMMARY * sum(lengths(pairs.sources, target=False)):
            return
        single = sorted(set(range(len(base))).difference(several))
        self._decode("split_sentences", base, {i: base.candidates[i] for i in single})
        if single:
            base.extra_lines += len(several)
        else:
            base.decodes += 1

    def _try_the_copy_guard(self, before: Replay) -> None:
        """Decode the untranslated copies with the guard. If that helps, see what it does to all other lines."""
        outputs, lines = texts_of(before.outputs(None)), self.given.filled()
        copies = [i for i, source in enumerate(before.pairs.sources) if is_copy(source, outputs[i])]
        if not copies or not self.runner.translator(before.config).knows_copies:
            return
        config = replace(before.config, scorer=None, copy_guard=True)
        found = self.runner.candidates(self.given, [lines[i] for i in copies], config)
        metric = self.method.deciding_metric(before)
        mended = before.statistics(metric, None).copy()
        mended[copies] = before.references.statistics(metric, texts_of(found.best(before.origin.own_scorer)), copies)
        if corpus_value(metric, np.sum(mended, 0)) < before.value(metric, None) + WORTH_A_DECODE:
            self.base.extra_lines += len(copies)
            return
        known = {i: replace(new, plain=before.candidates[i].plain) for i, new in zip(copies, found, strict=True)}
        self._decode("copy_guard", before, known, baseline=before)
        self.base.decodes += 1

    def _try_fast(self, before: Replay) -> None:
        fast, seconds = self._decode("fast", before, {}, baseline=before), before.seconds
        self.base.decodes += 1
        if fast.seconds is None:  # resumed from a file, so there is no time to compare
            return
        if seconds is None or not before.is_plain:  # `seconds` then includes a second decode, for plain generate()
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
