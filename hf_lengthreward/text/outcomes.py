"""From the attempts at a line's pieces to its translation, or to its candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from hf_lengthreward.core.candidates import Candidate, Candidates, SentenceCandidates

from .call import Call
from .checks import output_flags
from .choices import only, ranked_options, with_texts
from .drafts import Draft, best_joins, join_candidates
from .language.sentences import separator
from .segment import Attempt
from .splitting import Line
from .tag_places import place_tags
from .translation import FLAGS, Translation, confidence_of


@dataclass(frozen=True)
class DecodedLine:
    """What became of a line."""

    line: Line
    attempts: Sequence[Attempt]
    found: Sequence[Candidates]  # for each attempt that did not fail, with the final texts
    gap: str  # what is still to go between those

    def draft(self, call: Call) -> Draft:
        return Draft.of(self.found, call.search.scorer_in_force, call.plain, self.gap)

    def translation(self, draft: Draft, n_best: int) -> Translation:
        """With the first option of each piece of `draft`."""
        best, *_ = alternatives = best_joins(draft.pieces, draft.gap, n_best)
        if not self.attempts:
            best, *_ = alternatives = [replace(best, text=self.line.verbatim)]
        raised = self._flags(draft)
        if "empty" in raised and best.text.strip():
            raised = raised - {"empty"} | {"dropped_sentences"}
        flags = tuple(flag for flag in FLAGS if flag in raised)
        if "failed" in flags:
            return Translation(best.text, -math.inf, -math.inf, flags, confidence=0.0)
        tokens = sum(len(options[0].candidate.tokens) for options in draft.pieces)
        confidence = confidence_of(best.log_prob, tokens, bool(flags))
        listed = tuple(alternatives) if n_best > 1 else ()
        return Translation(
            best.text, best.score, best.log_prob, flags, listed, draft.certificate, confidence, self.line.from_memory
        )

    def _flags(self, draft: Draft) -> set[str]:
        decoded = [(attempt.piece, attempt.found[0]) for attempt in self.attempts if attempt.found]
        signs = {
            "failed": len(decoded) < len(self.attempts),
            "split": self.line.too_long,
            "over_budget": draft.over_budget
            or (self.line.from_memory and len(self.line.verbatim) > (self.line.limit or math.inf)),
        }
        raised = {flag for flag, present in signs.items() if present}
        for (piece, sentence), (chosen, *_) in zip(decoded, draft.pieces, strict=True):
            bare = next(c for c in (sentence.plain, *sentence.candidates) if c and c.tokens == chosen.candidate.tokens)
            raised |= output_flags(piece, bare)
            raised |= {span.kind.flag.name for span in piece.lost(bare.text or "")}
        return raised

    def candidates(self, empty: Candidates, call: Call) -> SentenceCandidates:
        if self.found:
            pieces = replace(empty, sentences=tuple(found[0] for found in self.found))
            return join_candidates(pieces, call.search.scorer_in_force, self.gap)
        sole = Candidate((call.codec.end_id,), 0.0, cut=bool(self.attempts), text=self.line.verbatim)
        return SentenceCandidates((sole,), max(len(call.codec.frame), 1), plain=sole)


def decoded_lines(lines: Sequence[Line], results: Sequence[Sequence[Attempt]], call: Call) -> list[DecodedLine]:
    """Put back what the model never saw: the tags, and the layout."""
    tagged = {
        attempt: [option.text for option in ranked_options(attempt.found, call)[: call.options_wanted]]
        for attempts in results
        for attempt in attempts
        if attempt.piece.marks and attempt.found
    }
    placed = iter(place_tags([(attempt.piece, text) for attempt, texts in tagged.items() for text in texts], call))
    with_tags = {attempt: {text: next(placed) for text in texts} for attempt, texts in tagged.items()}
    return [_decoded_line(line, attempts, with_tags, call) for line, attempts in zip(lines, results, strict=True)]


def _decoded_line(
    line: Line, attempts: Sequence[Attempt], with_tags: dict[Attempt, dict[str, str]], call: Call
) -> DecodedLine:
    gap = separator((each.text for each in attempts), attempts[0].piece.languages.target) if len(attempts) > 1 else ""
    has_layout = any(attempt.piece.before is not None for attempt in attempts[1:])
    all_found = []
    for attempt in attempts:
        if found := attempt.found:
            if tagged := with_tags.get(attempt):
                found = with_texts(only(found, set(tagged), call.search.length_penalty), tagged.__getitem__)
            before = gap * has_layout if attempt.piece.before is None else attempt.piece.before
            if before or attempt.piece.after:
                found = with_texts(found, partial(_between, before, attempt.piece.after))
            all_found.append(found)
    return DecodedLine(line, attempts, all_found, "" if has_layout else gap)


def _between(before: str, after: str, text: str) -> str:
    return before + text + after
