"""`Translator`: texts to translations, or to candidates for a tuner."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import torch

from .. import engine
from ..candidates import Candidate, Candidates, SentenceCandidates
from ..config import LengthConfig, config_for, lay_over
from ..config.in_force import check_reward
from ..errors import DecodingError, InputError, whole_number
from ..options import Search, Task, given_options, part_for, shows_options, stored_values
from ..ranks import Ranks
from ..wrappers import check_is_seq2seq, uncompiled
from .budgets import Budget
from .codec import Codec
from .flags import FLAGS, SPLIT_ADVICE, output_flags
from .joining import Draft, best_joins, join_candidates
from .languages import base_language, resolve_languages
from .lines import Line, Source, numbered_texts, prepare_lines
from .progress import LineProgress
from .results import Translation
from .searcher import Decoded, Searcher

logger = logging.getLogger(__name__)

Progress = Callable[[int], object]


class Translator:
    """Translates lists of texts with a seq2seq model. Item n of a result always answers text n.

    A result depends only on the call's texts and the settings. Several threads may share a Translator or a model, and
    the model's mode and the tokenizer are left as they were. With an `accelerator`, every rank must make the same call;
    the ranks share its batches, and each gets the whole result.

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
        self.model = model = _unwrapped(model)
        check_is_seq2seq(uncompiled(model))
        given, own = given_options("Translator", options), model.generation_config
        config = config_for(model, config)
        config.check_model(model.config.name_or_path)
        config, search = lay_over(config, given, own.num_beams)
        check_reward(given, own)
        alpha = given.get("length_penalty", 1.0 if own.length_penalty is None else own.length_penalty)
        self.search = replace(search, length_penalty=alpha, early_stopping=own.early_stopping or False)
        self._languages = languages = resolve_languages(config, tokenizer, own)
        self.config = replace(
            config, num_beams=search.num_beams, source_lang=languages.source, target_lang=languages.target
        )
        self.task = Task(**part_for(Task, given) | stored_values(self.config, Task))
        self._source_language = base_language(languages.source or getattr(tokenizer, "source_lang", None))
        self._target_language = base_language(languages.target or getattr(tokenizer, "target_lang", None))
        self._codec = Codec(tokenizer, model.config, languages, config.prefix)
        self._scorer, self._ranks = self.search.scorer_in_force, Ranks(accelerator)
        self._advised = False

    def __call__(self, texts: Iterable[str], **options: Any) -> list[str]:
        """The texts of `translate(texts, **options)`."""
        return [translation.text for translation in self.translate(texts, **options)]

    def translate(
        self,
        texts: Iterable[str],
        *,
        n_best: int = 1,
        max_chars: int | Sequence[int | None] | None = None,
        max_ratio: float | None = None,
        total_budget: int | None = None,
        budget_unit: str = "words",
        line_numbers: Sequence[int] | None = None,
        on_progress: Progress | None = None,
    ) -> list[Translation]:
        """Translate each text, with its scores and flags.

        Args:
            n_best: How many distinct translations to list for each text, at most the number of beams.
            max_chars: A limit on each translation's characters: one for all, or one (or None) for each text.
            max_ratio: The same, as a multiple of the source's characters.
            total_budget: A limit on all the translations together, in `budget_unit`: "words", "tokens" or "chars".
            line_numbers: The numbers that messages give to the texts; by default 1, 2, 3...
            on_progress: Called with the number of texts that were finished since its last call.
        """
        with self._ranks.together():
            lines = self._read(texts, line_numbers)
            budget = Budget.of([line.text for line in lines], max_chars, max_ratio, total_budget, budget_unit)
            if whole_number("n_best", n_best, 1) > self.search.num_beams:
                raise InputError(f"n_best={n_best} needs as many beams, and there are {self.search.num_beams}")
            if budget and self.search.certify:
                raise InputError("certify cannot go with a length budget: its certificate is for any length")
        # A budget may want any candidate, so its search must not stop once the best one is known.
        search = replace(self.search, replayable=True) if budget else replace(self.search, n_best=n_best)
        outcomes = self._decode(lines, search, on_progress)
        plain = not self.config.corrects
        drafts = [Draft.of(_found(line, outcomes), self._scorer, self._target_language, plain) for line in lines]
        if budget:
            drafts = budget.apply(drafts, self.search.num_beams)
        results = [self._finish(line, draft, outcomes, n_best) for line, draft in zip(lines, drafts, strict=True)]
        self._suggest_splitting(lines, results)
        return results

    def candidates(
        self, texts: Iterable[str], *, line_numbers: Sequence[int] | None = None, on_progress: Progress | None = None
    ) -> Candidates:
        """Decode once, and return each text's candidates for any scorer to be replayed over.

        A blank text has one empty candidate, and so has one whose decode failed; that one is marked as cut.
        The options are those of `translate`.
        """
        with self._ranks.together():
            lines = self._read(texts, line_numbers)
        search = replace(self.search, replayable=True, certify=False, max_beams=None)
        outcomes = self._decode(lines, search, on_progress)
        if len(outcomes) > 1 and not any(outcome.found for outcome in outcomes.values()):  # nothing to tune on
            places = [place for place, line in enumerate(lines) if line.pieces]
            raise DecodingError(f"no line could be decoded: {next(iter(outcomes.values())).error}", places)
        nothing = Candidates((), search, self._scorer if search.beam_style == "competing" else None)
        sentences = []
        for line in lines:
            if pieces := tuple(found[0] for found in _found(line, outcomes)):
                joined = join_candidates(replace(nothing, sentences=pieces), self._scorer, self._target_language)
                sentences.append(joined)
            else:
                empty = Candidate((self._codec.end_id,), 0.0, cut=bool(line.pieces), text="")
                sentences.append(SentenceCandidates((empty,), max(len(self._codec.frame), 1), plain=empty))
        return replace(nothing, sentences=tuple(sentences))

    def token_lengths(self, texts: Iterable[str], *, target: bool) -> list[int]:
        """Lengths as the search counts them: a source with its prefix, a target with its end token."""
        stripped = [text.strip() for _, text in numbered_texts(texts)]
        return self._codec.target_lengths(stripped) if target else list(map(len, self._codec.encode(stripped)))

    def _read(self, texts: Iterable[str], numbers: Sequence[int] | None) -> list[Line]:
        return prepare_lines(
            numbered_texts(texts, numbers), self._codec, self._source_language, self.task.split_sentences
        )

    def _decode(self, lines: list[Line], search: Search, on_progress: Progress | None) -> dict[Source, Decoded]:
        sources = list(dict.fromkeys(piece.ids for line in lines for piece in line.pieces))
        requests = engine.requests_for(self.model, sources, search, self._languages.generate_kwargs)
        progress, searcher = LineProgress(lines, on_progress), Searcher(self.model, self._codec, self._ranks)
        results = searcher(requests, search, lambda places: progress.done(sources[place] for place in places))
        outcomes = dict(zip(sources, results, strict=True))
        _report_failures(lines, outcomes)
        return outcomes

    def _finish(self, line: Line, draft: Draft, outcomes: Mapping[Source, Decoded], n_best: int) -> Translation:
        decoded = [piece for piece in line.pieces if outcomes[piece.ids].found]
        signs = {
            "failed": len(decoded) < len(line.pieces),
            "unknown_token": any(self._codec.has_unknown(piece.ids) for piece in line.pieces),
            "split": line.too_long,
            "over_budget": draft.over_budget,
        }
        raised = {flag for flag, present in signs.items() if present}
        for piece, options in zip(decoded, draft.pieces, strict=True):
            raised |= output_flags(piece, options[0].candidate, self._source_language, self._target_language)
        flags = tuple(flag for flag in FLAGS if flag in raised)
        best, *_ = alternatives = best_joins(draft.pieces, draft.gap, n_best)
        if signs["failed"]:
            return Translation(best.text, -math.inf, -math.inf, flags)
        listed = tuple(alternatives) if n_best > 1 else ()
        return Translation(best.text, best.score, best.log_prob, flags, listed, draft.certificate)

    def _suggest_splitting(self, lines: list[Line], results: list[Translation]) -> None:
        for line, translation in zip(lines, results, strict=True):
            if "dropped_sentences" in translation.flags and not self._advised:
                self._advised = True
                logger.warning("line %d: %s", line.number, SPLIT_ADVICE)


def _unwrapped(model: Any) -> Any:
    while isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        model = model.module
    return model


def _found(line: Line, outcomes: Mapping[Source, Decoded]) -> list[Candidates]:
    return [found for piece in line.pieces if (found := outcomes[piece.ids].found)]


def _report_failures(lines: list[Line], outcomes: Mapping[Source, Decoded]) -> None:
    for line in lines:
        for outcome in (outcomes[piece.ids] for piece in line.pieces):
            if outcome.found is None:
                logger.warning("line %d could not be decoded: %s", line.number, outcome.error)
            elif outcome.error:
                logger.warning("line %d failed in half precision and was decoded again in float32", line.number)
