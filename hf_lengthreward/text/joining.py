"""From the attempts at a line's segments to the line's translation, n-best list, certificate and candidates."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from hf_lengthreward.core.callers import check_in
from hf_lengthreward.core.candidates import Candidate, Candidates, Certificate, SentenceCandidates
from hf_lengthreward.core.scorers import WordRewardScorer
from hf_lengthreward.core.search.certified import TOLERANCE

from .call import Call
from .checks import output_flags
from .language.sentences import separator
from .segment import Attempt, Line, Scored, chained, only_texts, ranked_options, with_texts
from .summaries import SUMMARY_FLAGS, length_flags
from .tag_places import place_tags
from .translation import FLAGS, Alternative, Translation, confidence_of

# A split line offers its best joined candidate for each of these rewards; all combinations would be far too many.
_REWARDS = [WordRewardScorer(step / 20) for step in range(-40, 81)]
_Choice = tuple["_Choice", Scored] | None  # linked from the last segment back, so that extending one copies nothing


def with_layout(lines: Sequence[Line], call: Call) -> list[Line]:
    """The lines with their `found`, whose texts have what the model never saw: the tags and the layout."""
    tagged = {
        attempt: [option.text for option in ranked_options(attempt.found, call)[: call.options_wanted]]
        for line in lines
        for attempt in line.attempts
        if attempt.segment.marks and attempt.found
    }
    placed = iter(place_tags([(attempt.segment, text) for attempt, texts in tagged.items() for text in texts], call))
    with_tags = {attempt: {text: next(placed) for text in texts} for attempt, texts in tagged.items()}
    return [_laid_out(line, with_tags, call) for line in lines]


def _laid_out(line: Line, with_tags: dict[Attempt, dict[str, str]], call: Call) -> Line:
    check_in()
    attempts = line.attempts
    gap = separator((each.text for each in attempts), attempts[0].segment.languages.target) if len(attempts) > 1 else ""
    has_layout = any(attempt.segment.before is not None for attempt in attempts[1:])
    all_found = []
    for attempt in attempts:
        if found := attempt.found:
            if tagged := with_tags.get(attempt):
                found = with_texts(only_texts(found, tagged, call.search.length_penalty), tagged.__getitem__)
            before = gap * has_layout if attempt.segment.before is None else attempt.segment.before
            if before or attempt.segment.after:
                found = with_texts(found, partial(_between, before, attempt.segment.after))
            all_found.append(found)
    return replace(line, found=tuple(all_found), gap="" if has_layout else gap)


def _between(before: str, after: str, text: str) -> str:
    return before + text + after


def with_options(line: Line, call: Call) -> Line:
    """The line with each segment's options, best first, and the certificate of the first ones together."""
    options = tuple(ranked_options(found, call) for found in line.found)
    proofs = [_about(first, found[0].certificate) for found, (first, *_) in zip(line.found, options, strict=True)]
    return replace(line, options=options, certificate=_join_certificates(proofs))


def _about(chosen: Scored, certificate: Certificate | None) -> Certificate | None:
    """What a search's certificate says of an option, which need not be the one that this search found best."""
    if certificate is None:
        return None
    score = -math.inf if chosen.candidate.cut else chosen.score
    if score < certificate.lower_bound - TOLERANCE:  # the search may have dropped something better than this option
        return replace(certificate, lower_bound=score, certified=False, proved_up_to=0)
    return replace(certificate, lower_bound=score, upper_bound=max(score, certificate.upper_bound))


def _join_certificates(certificates: Sequence[Certificate | None]) -> Certificate | None:
    """A line's score is the sum of its segments', so the bounds add up, and the weakest proof holds for the line."""
    known = [certificate for certificate in certificates if certificate is not None]
    if not known or len(known) < len(certificates):
        return None
    lower, upper = sum(c.lower_bound for c in known), sum(c.upper_bound for c in known)
    widest, proved_up_to = max(c.num_beams for c in known), min(c.proved_up_to for c in known)
    return Certificate(lower, upper, all(c.certified for c in known), widest, proved_up_to)


def translation_of(line: Line, n_best: int) -> Translation:
    """From the first option of each segment."""
    best, *_ = alternatives = best_joins(line.options, line.gap, n_best)
    if not line.attempts:
        best, *_ = alternatives = [replace(best, text=line.verbatim)]
    raised = _flags(line)
    if "empty" in raised and best.text.strip():
        raised = raised - {"empty"} | {"dropped_sentences"}
    flags = tuple(flag for flag in FLAGS if flag in raised)
    if "failed" in flags:
        return Translation(best.text, -math.inf, -math.inf, flags, confidence=0.0)
    tokens = sum(len(options[0].candidate.tokens) for options in line.options)
    confidence = confidence_of(best.log_prob, tokens, bool(flags))
    listed = tuple(alternatives) if n_best > 1 else ()
    more = line.certificate, confidence, line.from_memory, _reward_strength(line)
    return Translation(best.text, best.score, best.log_prob, flags, listed, *more)


def _reward_strength(line: Line) -> float | None:
    """The mean over its segments."""
    decoded = [(each.search.rewards, each.request) for each in line.attempts]
    strengths = [rewards.gate(request.context or request.source) for rewards, request in decoded if rewards and request]
    return sum(strengths) / len(strengths) if strengths else None


def _flags(line: Line) -> set[str]:
    decoded = [(attempt.segment, attempt.found[0]) for attempt in line.attempts if attempt.found]
    raised = {*line.flags, *["failed"] * (len(decoded) < len(line.attempts))}
    for (segment, found), (chosen, *_) in zip(decoded, line.options, strict=True):
        # The checks want the chosen text as it was before the tags and the layout.
        bare = next(c for c in (found.plain, *found.candidates) if c and c.tokens == chosen.candidate.tokens)
        flags = output_flags(segment, bare)
        raised |= (flags & SUMMARY_FLAGS | length_flags(segment.target, bare)) if line.is_article else flags
    return raised


def best_joins(segments: Sequence[Sequence[Scored]], gap: str, n: int) -> list[Alternative]:
    """The `n` best ways to take one option of each segment, starting with the first option of each."""
    if len(segments) == 1:
        return [_join([option], gap) for option in segments[0][:n]]
    first = _join([options[0] for options in segments], gap)
    choices: list[tuple[float, _Choice]] = [(0.0, None)]
    for options in segments if n > 1 else ():
        uncut = [option for option in options if option.candidate.cut <= options[0].candidate.cut][:n]
        longer = ((total + option.score, (choice, option)) for (total, choice), option in product(choices, uncut))
        choices = heapq.nlargest(n, longer, key=lambda scored: scored[0])
    joins = {first.text: first}
    for joined in (_join(_unlinked(choice), gap) for _, choice in choices if choice):
        joins.setdefault(joined.text, joined)
    return list(joins.values())[:n]


def _unlinked(choice: _Choice) -> list[Scored]:
    options = []
    while choice is not None:
        choice, option = choice
        options.append(option)
    return options[::-1]


def _join(options: Sequence[Scored], gap: str) -> Alternative:
    text = gap.join(option.text for option in options if option.text)
    score, log_prob = sum((o.score for o in options), 0.0), sum((o.candidate.log_prob for o in options), 0.0)
    return Alternative(text, score, log_prob, any(option.candidate.cut for option in options))


def candidates_of(line: Line, empty: Candidates, call: Call) -> SentenceCandidates:
    """One line's candidates. `empty` has no sentences, and says how they were searched."""
    if not line.found:
        sole = Candidate((call.codec.end_id,), 0.0, cut=bool(line.attempts), text=line.verbatim)
        return SentenceCandidates((sole,), max(len(call.codec.frame), 1), plain=sole)
    segments = replace(empty, sentences=tuple(found[0] for found in line.found))
    if len(segments) == 1:
        return segments[0]
    scorers = [call.search.scorer_in_force, *(_REWARDS if segments.searched_with is None else ())]
    choices = np.unique([segments.choose(each) for each in scorers], axis=0)
    rows = ([segment.candidates[i] for segment, i in zip(segments, row, strict=True)] for row in choices)
    joined = SentenceCandidates(tuple(chained(row, line.gap) for row in rows), sum(s.source_length for s in segments))
    plain = [segment.plain for segment in segments if segment.plain is not None]
    return replace(joined, plain=chained(plain, line.gap)) if len(plain) == len(segments) else joined
