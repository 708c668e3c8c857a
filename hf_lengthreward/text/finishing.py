"""From the attempts at a line's pieces to its translation, or to its candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..candidates import Candidate, Candidates, SentenceCandidates
from .attempts import Attempt, Job
from .checks import lost_spans
from .choosing import only, ranked_options, with_texts
from .flags import FLAG_OF_KIND, FLAGS, output_flags
from .joining import Draft, best_joins, join_candidates
from .lines import Line
from .placing import place_tags
from .results import Translation
from .splitting import separator


@dataclass(frozen=True)
class DecodedLine:
    """What became of a line."""

    line: Line
    attempts: Sequence[Attempt]
    found: Sequence[Candidates]  # for each attempt that did not fail, with the final texts
    gap: str  # what is still to go between those

    def draft(self, job: Job) -> Draft:
        return replace(Draft.of(self.found, job.search.scorer_in_force, job.target_language, job.plain), gap=self.gap)

    def translation(self, draft: Draft, job: Job, n_best: int) -> Translation:
        """With the first option of each piece of `draft`."""
        best, *_ = alternatives = best_joins(draft.pieces, draft.gap, n_best)
        if not self.attempts:
            best, *_ = alternatives = [replace(best, text=self.line.verbatim)]
        raised = self._flags(draft, job)
        if "empty" in raised and best.text.strip():
            raised = raised - {"empty"} | {"dropped_sentences"}
        flags = tuple(flag for flag in FLAGS if flag in raised)
        if "failed" in flags:
            return Translation(best.text, -math.inf, -math.inf, flags)
        listed = tuple(alternatives) if n_best > 1 else ()
        return Translation(best.text, best.score, best.log_prob, flags, listed, draft.certificate)

    def _flags(self, draft: Draft, job: Job) -> set[str]:
        decoded = [(attempt.piece, attempt.found[0]) for attempt in self.attempts if attempt.found]
        signs = {
            "failed": len(decoded) < len(self.attempts),
            "split": self.line.too_long,
            "over_budget": draft.over_budget,
        }
        raised = {flag for flag, present in signs.items() if present}
        for (piece, sentence), (chosen, *_) in zip(decoded, draft.pieces, strict=True):
            bare = next(c for c in (sentence.plain, *sentence.candidates) if c and c.tokens == chosen.candidate.tokens)
            raised |= output_flags(piece, bare, job.source_language, job.target_language)
            raised |= {FLAG_OF_KIND[span.kind] for span in lost_spans(piece, bare.text or "")}
        return raised

    def candidates(self, empty: Candidates, job: Job) -> SentenceCandidates:
        if self.found:
            pieces = replace(empty, sentences=tuple(found[0] for found in self.found))
            return join_candidates(pieces, job.search.scorer_in_force, self.gap)
        sole = Candidate((job.codec.end_id,), 0.0, cut=bool(self.attempts), text=self.line.verbatim)
        return SentenceCandidates((sole,), max(len(job.codec.frame), 1), plain=sole)


def decoded_lines(lines: Sequence[Line], results: Sequence[Sequence[Attempt]], job: Job) -> list[DecodedLine]:
    """Put back what the model never saw: the tags, and the layout."""
    tagged = {
        attempt: [option.text for option in ranked_options(attempt.found, job)[: job.options_wanted]]
        for attempts in results
        for attempt in attempts
        if attempt.piece.marks and attempt.found
    }
    placed = iter(place_tags([(attempt.piece, text) for attempt, texts in tagged.items() for text in texts], job))
    with_tags = {attempt: {text: next(placed) for text in texts} for attempt, texts in tagged.items()}
    return [_decoded_line(line, attempts, with_tags, job) for line, attempts in zip(lines, results, strict=True)]


def _decoded_line(
    line: Line, attempts: Sequence[Attempt], with_tags: dict[Attempt, dict[str, str]], job: Job
) -> DecodedLine:
    gap = separator((attempt.text for attempt in attempts), job.target_language) if len(attempts) > 1 else ""
    has_layout = any(attempt.piece.before is not None for attempt in attempts[1:])
    all_found = []
    for attempt in attempts:
        if found := attempt.found:
            if tagged := with_tags.get(attempt):
                found = with_texts(only(found, set(tagged), job.search.length_penalty), tagged.__getitem__)
            before = gap * has_layout if attempt.piece.before is None else attempt.piece.before
            if before or attempt.piece.after:
                found = with_texts(found, partial(_between, before, attempt.piece.after))
            all_found.append(found)
    return DecodedLine(line, attempts, all_found, "" if has_layout else gap)


def _between(before: str, after: str, text: str) -> str:
    return before + text + after
