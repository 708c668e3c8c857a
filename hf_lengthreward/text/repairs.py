"""The repairs, the cheapest first.

Each is a function of an attempt, its line and the call. It returns nothing if it does not apply,
or else what to search in place of the attempt: `[attempt.again(...)]`, or several for parts of its segment. It is used
once for a segment, and its result is kept if that does less harm. It must decide alike on every rank.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import regex

from hf_lengthreward.core.search.bans import Ban
from hf_lengthreward.core.search.phrases import ForcedPhrases, WordEnd
from hf_lengthreward.core.search.pruning import CopyGuard, SizeLimit
from hf_lengthreward.core.search.strategy import Cap

from .budgets import fluency, least_sound, sound
from .call import Call
from .checks import changes_words, is_invented, is_runaway, loops
from .language.sentences import separator
from .markup.kinds import AMOUNT, HOLE, NUMBER, PROTECTED, TERM, Carried, Span, Swap, covered
from .model_input import STYLES, shielded, with_stand_ins
from .segment import Attempt, Line, Scored, ranked_options
from .splitting import worded
from .terms import folded

GROWTH = 4


def raise_the_cap(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    """For an output that ran into our own cap without looping, as where each letter takes several tokens."""
    if attempt.request is None or attempt.found is None or attempt.best is None:
        return []
    cap, found = attempt.request.cap, attempt.found[0]
    reached = cap.tokens(found.source_length)
    cut = [each for each in found.candidates if each.cut and len(each.tokens) >= reached]
    if not cut or reached >= cap.most or loops((leader := max(cut, key=fluency)).tokens):
        return []
    # A cut output ranks last, so a fragment that ended by itself may have won over one that was going well.
    if not attempt.best.cut and fluency(leader) < fluency(attempt.best):
        return []
    return [attempt.again(cap=Cap(min(GROWTH * reached, cap.most)), pooled=not attempt.best.cut)]


def ban_an_early_end(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    """For a sentence that got no translation at all."""
    if attempt.text or not attempt.segment.faithful or attempt.request is None:
        return []
    half = (len(attempt.segment.ids) - len(call.codec.frame)) // 2
    ban = Ban(attempt.request.end_tokens, until_length=len(attempt.request.prompt) + 2 + half)
    return [attempt.again(constraints=(*attempt.constraints, ban))]


MOST_NAMES = 2 / 3  # of the text. With more it is a headline, where a capital is no sign of a name, as in German.
_NAMES = regex.compile(r"(?<![\w-])\p{Lu}\p{Ll}{2,}+(?:[ -]\p{Lu}\p{Ll}++)*+(?![\w-])")
_STARTS_A_SENTENCE = regex.compile(r"(?<=^\W*|[.!?:]\W+|[“\"])")


def hide_names(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    """A model that meets rare names may write of something else altogether. It stays on course if they are hidden.

    They count as protected text, so the result is kept only if it has them all.
    """
    segment, language = attempt.segment, attempt.segment.languages.source
    if not (segment.faithful and attempt.best and is_invented(segment, attempt.best)):
        return []
    dates = {*language.cldr.days["format"]["wide"].values(), *language.cldr.months["format"]["wide"].values()}
    names = [
        Span(name.start(), name.end(), PROTECTED)
        for name in _NAMES.finditer(covered(segment.text, segment.spans, "_"))
        if name[0] not in dates and (" " in name[0] or not _STARTS_A_SENTENCE.match(segment.text, name.start()))
    ]
    share = sum(len(segment[name]) for name in names) / len(segment.text)
    if language.conventions.capital_nouns or not 0 < share < MOST_NAMES:
        return []
    segment = replace(segment, spans=tuple(sorted([*segment.spans, *names], key=lambda span: span.start)))
    return [attempt.again(segment=with_stand_ins(segment, names), constraints=())]


def add_stand_ins(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    """Hide what was lost behind something that the model copies."""
    if not (spans := _to_hide(attempt)) or _is_past_mending(attempt):
        return []
    return [attempt.again(segment=with_stand_ins(attempt.segment, spans), constraints=())]


def change_stand_ins(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    if not (spans := _to_hide(attempt)) and not any(span.kind.is_literal for span in attempt.lost):
        return []
    if _is_past_mending(attempt):
        return []
    return [attempt.again(segment=with_stand_ins(attempt.segment, spans, STYLES[1]), constraints=())]


def _is_past_mending(attempt: Attempt) -> bool:
    """To put a number into an invented text would only take away the flag that gives it away."""
    only_numbers = all(span.kind.flag in (NUMBER.flag, AMOUNT.flag) for span in attempt.lost)
    return only_numbers and attempt.best is not None and is_invented(attempt.segment, attempt.best)


def _to_hide(attempt: Attempt) -> list[Span]:
    """The lost spans that have no stand-in yet, and the lost terms that are to be kept as they are."""
    return [
        span
        for span in attempt.lost
        if span.kind.is_hidden_if_lost or (span.kind is TERM and attempt.segment[span] in span.allowed)
    ]


def ban_the_unknown_token(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    """For an unknown token that nothing explains: make the model say it another way."""
    if call.codec.unknown_id is None or not any(span.kind is HOLE for span in attempt.lost):
        return []
    return [attempt.again(constraints=(*attempt.constraints, Ban([call.codec.unknown_id])), pooled=True)]


BEAMS = 6  # at least, since the beams are shared out by how many forced tokens a hypothesis still lacks
# A hypothesis that has written an unlikely phrase scores far below the others, and would be pruned.
_UNPRUNED: dict[str, Any] = {"beam_margin": 0, "merge_suffix": 0, "num_beam_groups": 1, "diversity_penalty": 0}


def force_phrases(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    """Force the terms and the stand-ins in the search."""
    if all(span.kind.carried is Carried.NOT for span in attempt.lost) or _is_past_mending(attempt):
        return []
    segment = attempt.segment
    if hidden := [span for span in attempt.lost if span.kind.is_hidden_if_lost]:
        segment = with_stand_ins(segment, hidden)
    return _forced(attempt.again(segment=segment), call)


def _forced(attempt: Attempt, call: Call) -> list[Attempt]:
    segment = attempt.segment
    stand_ins = segment.stand_ins
    # All of them, since another search may lose what this one had.
    wanted = [(swap.reading,) for swap in stand_ins] + [
        span.allowed for span in segment.terms if not any(swap.start <= span.start < swap.end for swap in stand_ins)
    ]
    phrases = [call.codec.spellings(each) for each in wanted]
    if not phrases or not all(phrases):
        return []
    search, others = attempt.search, [each for each in attempt.constraints if not isinstance(each, ForcedPhrases)]
    search = replace(search, num_beams=max(search.num_beams, BEAMS), certify=False, max_beams=None, **_UNPRUNED)
    return [attempt.again(search=search, constraints=(*others, ForcedPhrases(phrases)))]


ENDING = 2  # the most letters that inflection adds to a term


def write_terms_in(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    """Write a term's translation into the source, which models copy and build the sentence around."""
    return _with_translations(attempt, _missing(attempt))


def write_all_terms_in(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    """Writing one term in may have made the model lose another."""
    terms, missing = {span.allowed for span in attempt.segment.terms}, _missing(attempt)
    return _with_translations(attempt, terms) if missing and missing != terms else []


def force_whole_words(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    """A forced search is content with a term's tokens even in a longer word, as Auftrag is in Auftragsfolge."""
    spellings = call.codec.spellings([each for term in absent_terms(attempt) for each in term.allowed])
    if not spellings or not call.codec.inside_words:
        return []
    return _forced(attempt.again(constraints=(*attempt.constraints, WordEnd(spellings, call.codec.inside_words))), call)


def hide_terms(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    """The model cannot reword a stand-in. But it cannot know its gender or its meaning either, so this comes last."""
    terms = absent_terms(attempt)
    return [attempt.again(segment=with_stand_ins(attempt.segment, terms), constraints=())] if terms else []


def _missing(attempt: Attempt) -> set[tuple[str, ...]]:
    return {span.allowed for span in attempt.lost if span.kind is TERM}


def _with_translations(attempt: Attempt, wanted: set[tuple[str, ...]]) -> list[Attempt]:
    segment = attempt.segment
    terms = [span for span in segment.terms if span.allowed in wanted]
    swaps = [Swap(t.start, t.end, segment.translation_of(t)) for t in terms if segment[t] not in t.allowed]
    if not swaps:
        return []
    kept = [old for old in segment.swaps if not any(old.start < new.end and new.start < old.end for new in swaps)]
    return [attempt.again(segment=replace(segment, swaps=tuple(sorted(kept + swaps, key=lambda swap: swap.start))))]


def absent_terms(attempt: Attempt) -> list[Span]:
    """The lost terms, except those that the output has inflected: to force their bare form would break the grammar."""
    output, missing = folded(attempt.text), _missing(attempt)
    inflected = {
        allowed
        for allowed in missing
        if any(regex.search(rf"\b{regex.escape(folded(each))}\p{{L}}{{1,{ENDING}}}\b", output) for each in allowed)
    }
    return [span for span in attempt.segment.terms if span.allowed in missing - inflected]


def translate_around(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    """The last resort for what must not be lost: translate the text on its two sides apart."""
    lost = [span for span in attempt.lost if span.kind.is_literal or span.kind.is_hidden_if_lost]
    segment = with_stand_ins(attempt.segment, lost) if lost else attempt.segment
    hidden = segment.stand_ins
    forced_in_vain = attempt.constraints and attempt.best and is_runaway(segment, attempt.best)
    if not hidden or not (forced_in_vain or lost) or (lost and _is_past_mending(attempt)):
        return []
    ranges = worded(segment.text, segment.between(hidden))
    return [Attempt(shielded(part), call.search) for part in segment.cut(ranges, sentences=False)] if ranges else []


WIDE: Mapping[str, Any] = {"num_beams": 8, "beam_margin": 4.0, "merge_suffix": 2}
WIDEST: Mapping[str, Any] = {"num_beams": 32, "beam_margin": 4.0, "merge_suffix": 2}
# In a short line, the beam has room for wordings that end alike or start badly, and they cost little.
THOROUGH: Mapping[str, Any] = {"num_beams": 48, "beam_margin": 6.0, "merge_suffix": 0}
SHORT = 20  # tokens
HOPELESS = 0.4  # no line loses this share of its length by another wording


def search_wider(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    """A line that is over its limit is searched again, wider, among the hypotheses that can still fit."""
    return _within_limit(attempt, line, call, WIDE)


def search_widest(attempt: Attempt, line: Line, call: Call) -> list[Attempt]:
    options = THOROUGH if attempt.best and len(attempt.best.tokens) <= SHORT else WIDEST
    return _within_limit(attempt, line, call, options) if call.search.num_beams < options["num_beams"] else []


def _within_limit(attempt: Attempt, line: Line, call: Call, options: Mapping[str, Any]) -> list[Attempt]:
    if line.limit is None or not (attempt.found and attempt.best and attempt.request):
        return []
    over = (size := _least_size(line, call)) - line.limit
    if not 0 < over <= HOPELESS * size:
        return []
    # The search counts the text as the model writes it, with stand-ins. Where segments share a limit, any saving helps.
    written = len(call.codec.decode(_shortest(attempt, call).candidate.tokens))
    limit = (
        written - (over if len(line.attempts) == 1 else 1) + 1
    )  # a first token may bring a space that is not written
    constraints = [
        SizeLimit(limit, call.token_sizes, least_sound(ranked_options(attempt.found, call))),
        *(each for each in attempt.constraints if not isinstance(each, SizeLimit | CopyGuard)),
    ]
    # An untranslated copy is often the shortest way out, and a wide beam finds it.
    if changes_words(attempt.segment, attempt.text) and call.codec.knows_copies(call.model):
        constraints.append(CopyGuard([call.codec.as_output(attempt.request.source)], [attempt.best.tokens]))
    num_beams = (
        options["num_beams"] + -options["num_beams"] % call.search.num_beams
    )  # a multiple, so that beam groups divide it
    search = replace(attempt.search, **{**options, "num_beams": num_beams})
    return [attempt.again(search=search, constraints=tuple(constraints), pooled=True)]


def _least_size(line: Line, call: Call) -> int:
    """The fewest characters that the line can have so far, with its tags, its layout and the gaps between segments."""
    decoded = [attempt for attempt in line.attempts if attempt.found]
    gap = separator((attempt.text for attempt in line.attempts), line.attempts[0].segment.languages.target)
    gaps = sum(attempt.segment.before is None for attempt in decoded)
    return gaps * len(gap) + sum(len(_shortest(attempt, call).text + attempt.segment.frame) for attempt in decoded)


def _shortest(attempt: Attempt, call: Call) -> Scored:
    assert attempt.found is not None
    return min(sound(ranked_options(attempt.found, call)), key=lambda option: len(option.text))


REPAIRS: list[Callable[[Attempt, Line, Call], Sequence[Attempt]]] = [
    raise_the_cap,
    ban_an_early_end,
    hide_names,
    write_terms_in,
    write_all_terms_in,
    add_stand_ins,
    change_stand_ins,
    ban_the_unknown_token,
    force_phrases,
    force_whole_words,
    hide_terms,
    translate_around,
    search_wider,
    search_widest,
]
