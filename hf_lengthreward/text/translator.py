"""`Translator`: texts to translations, or to candidates for a tuner."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import torch

from ..candidates import Candidates
from ..config import LengthConfig, config_for, lay_over
from ..config.in_force import check_reward, warn_of_no_beam_search, with_plain_search
from ..errors import DecodingError, InputError, whole_number
from ..options import Search, Task, given_options, part_for, shows_options, stored_values
from ..ranks import Ranks
from ..wrappers import check_generates, uncompiled
from .attempts import Job
from .budgets import Budget
from .finishing import DecodedLine, decoded_lines
from .flags import SPLIT_ADVICE
from .glossaries import Glossaries, for_each_text, load_glossaries
from .invisible import without_invisibles
from .languages import base_language, resolve_languages
from .lines import Line, numbered_texts, prepare_lines
from .progress import LineProgress
from .prompts import codec_for
from .repairing import decode_lines
from .results import Translation
from .scoring import PairScore, score_pairs
from .searcher import Searcher

logger = logging.getLogger(__name__)

Progress = Callable[[int], object]


class Translator:
    """Translates lists of texts with a seq2seq or decoder-only model. Item n of a result always answers text n.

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
        check_generates(uncompiled(model))
        given, own = given_options("Translator", options), model.generation_config
        is_carried, config = config is None, config_for(model, config)
        if is_carried and config.corrects and given.get("num_beams") == 1:
            warn_of_no_beam_search()
            config = with_plain_search(config)
        config.check_model(model.config.name_or_path)
        config, search = lay_over(config, given, own.num_beams)
        check_reward(config, own)
        alpha = given.get("length_penalty", 1.0 if own.length_penalty is None else own.length_penalty)
        self.search = replace(search, length_penalty=alpha, early_stopping=own.early_stopping or False)
        self._languages = languages = resolve_languages(config, tokenizer, own)
        self.config = replace(
            config, num_beams=search.num_beams, source_lang=languages.source, target_lang=languages.target
        )
        self.task = Task(**part_for(Task, given) | stored_values(self.config, Task))
        self._source_language = base_language(languages.source or getattr(tokenizer, "source_lang", None))
        self._target_language = base_language(languages.target or getattr(tokenizer, "target_lang", None))
        self._codec = codec_for(model, tokenizer, languages, config)
        self._ranks = Ranks(accelerator)
        self.glossary = self._glossaries(self.task.glossary)
        self._advised = False
        if self.task.bad_words:
            banned = tuple(dict.fromkeys([*(search.bad_words_ids or ()), *self._codec.spellings(self.task.bad_words)]))
            self.config = replace(self.config, bad_words_ids=banned or None)
            self.search = replace(self.search, bad_words_ids=banned or None)

    def __getstate__(self) -> dict[str, Any]:
        """A copy works alone, and has one fingerprint however much the original was used."""
        return vars(self) | {"_advised": False, "_ranks": Ranks()}

    def __call__(self, texts: Iterable[str], **options: Any) -> list[str]:
        """The texts of `translate(texts, **options)`."""
        return [translation.text for translation in self.translate(texts, **options)]

    def translate(
        self,
        texts: Iterable[str],
        *,
        n_best: int = 1,
        faithful: bool | None = None,
        protect: Any = None,
        glossary: Any = None,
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
            faithful: For this call, in place of the Translator's.
            protect: Regular expressions, beside the Translator's.
            glossary: A mapping, a file, or a list with a mapping for each text. Its entries win over the Translator's.
            max_chars: A limit on each translation's characters: one for all, or one (or None) for each text.
            max_ratio: The same, as a multiple of the source's characters.
            total_budget: A limit on all the translations together, in `budget_unit`: "words", "tokens" or "chars".
            line_numbers: The numbers that messages give to the texts; by default 1, 2, 3...
            on_progress: Called with the number of texts that were finished since its last call.
        """
        lines = self._read(texts, line_numbers, faithful=faithful, protect=protect, glossary=glossary)
        with self._ranks.together():
            budget = Budget.of([line.text for line in lines], max_chars, max_ratio, total_budget, budget_unit)
            if whole_number("n_best", n_best, 1) > self.search.num_beams:
                raise InputError(f"n_best={n_best} needs as many beams, and there are {self.search.num_beams}")
            if budget and self.search.certify:
                raise InputError("certify cannot go with a length budget: its certificate is for any length")
        if budget:
            lines = [replace(line, limit=limit) for line, limit in zip(lines, budget.limits, strict=True)]
        # A budget may want any candidate, so its search must not stop once the best one is known.
        search = replace(self.search, replayable=True) if budget else replace(self.search, n_best=n_best)
        job = self._job(search)
        outcomes = self._decode(lines, job, on_progress)
        drafts = [outcome.draft(job) for outcome in outcomes]
        if budget:
            drafts = budget.apply(drafts, self.search.num_beams)
        results = [outcome.translation(draft, job, n_best) for outcome, draft in zip(outcomes, drafts, strict=True)]
        self._suggest_splitting(lines, results)
        return results

    def candidates(
        self, texts: Iterable[str], *, line_numbers: Sequence[int] | None = None, on_progress: Progress | None = None
    ) -> Candidates:
        """Decode once, and return each text's candidates for any scorer to be replayed over.

        A blank text has one empty candidate, and so has one whose decode failed; that one is marked as cut.
        The options are those of `translate`.
        """
        lines = self._read(texts, line_numbers)
        job = self._job(search := replace(self.search, replayable=True, certify=False, max_beams=None))
        outcomes = self._decode(lines, job, on_progress)
        attempts = [attempt for outcome in outcomes for attempt in outcome.attempts]
        if len({attempt.piece.ids for attempt in attempts}) > 1 and not any(attempt.found for attempt in attempts):
            places = [place for place, line in enumerate(lines) if line.pieces]  # nothing to tune on
            raise DecodingError(f"no line could be decoded: {attempts[0].error}", places)
        empty = Candidates((), search, search.scorer_in_force if search.beam_style == "competing" else None)
        return replace(empty, sentences=tuple(outcome.candidates(empty, job) for outcome in outcomes))

    def score(
        self, sources: Iterable[str], targets: Iterable[str], *, line_numbers: Sequence[int] | None = None
    ) -> list[PairScore]:
        """The model's log-probability of each target, given its source. No text is split, and no token is banned."""
        with self._ranks.together():
            given, answers = numbered_texts(sources, line_numbers), numbered_texts(targets)
            if len(answers) != len(given):
                raise InputError(f"there are {len(given)} sources and {len(answers)} targets")
        texts = ([without_invisibles(text.strip()) for _, text in side] for side in (given, answers))
        return score_pairs(self._job(self.search), [number for number, _ in given], *texts)

    def token_lengths(self, texts: Iterable[str], *, target: bool) -> list[int]:
        """Lengths as the search counts them: a source with its prefix, a target with its end token."""
        stripped = [without_invisibles(text.strip()) for _, text in numbered_texts(texts)]
        return self._codec.target_lengths(stripped) if target else list(map(len, self._codec.encode(stripped)))

    def _read(self, texts: Iterable[str], numbers: Sequence[int] | None, **of_call: Any) -> list[Line]:
        with self._ranks.together():
            numbered = numbered_texts(texts, numbers)
            given: dict[str, Any] = {"protect": None, "glossary": None}
            given |= {name: value for name, value in of_call.items() if value is not None}
            task = replace(self.task, **given)
            task = replace(task, protect=(*(self.task.protect or ()), *(task.protect or ())))
        glossary = self._glossaries(task.glossary)
        with self._ranks.together():
            glossaries = for_each_text(len(numbered), glossary, self.glossary)
            return prepare_lines(numbered, glossaries, self._codec, self._source_language, task)

    def _glossaries(self, given: Any) -> Glossaries:
        return load_glossaries(given, (self._source_language, self._target_language), self._ranks)

    def _job(self, search: Search) -> Job:
        searcher, languages = (
            Searcher(self.model, self._codec, self._ranks),
            (self._source_language, self._target_language),
        )
        plain = not self.config.corrects
        return Job(self.model, self._codec, searcher, search, self._languages.generate_kwargs, *languages, plain)

    def _decode(self, lines: list[Line], job: Job, on_progress: Progress | None) -> list[DecodedLine]:
        progress = LineProgress(lines, on_progress)
        results = decode_lines(lines, job, progress.done)
        progress.done(())  # if there was nothing to decode
        for line, attempts in zip(lines, results, strict=True):
            for attempt in attempts:
                if attempt.found is None:
                    logger.warning("line %d could not be decoded: %s", line.number, attempt.error)
                elif attempt.error:
                    logger.warning("line %d failed in half precision and was decoded again in float32", line.number)
        return decoded_lines(lines, results, job)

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
