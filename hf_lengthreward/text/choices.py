"""From what the model wrote to a piece's options: restore the texts, and keep those that lose the least."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import regex

from hf_lengthreward.core.candidates import Candidate, Candidates, Certificate
from hf_lengthreward.core.scorers import LengthNormalizationScorer

from .call import Call
from .checks import takes_shortcut
from .drafts import Draft, Scored
from .letters import holed_words, spell, spelled
from .markup.spans import UNKNOWN, Carried
from .model_input import respeller, restored
from .segment import Attempt

SHORTEST = 0.8  # an option may displace the best one if it has this share of its length; less has left something out
FAR_FETCHED = 2.0  # nats; to go further for the sake of one letter gives another meaning, and a flag is better
_WORD = regex.compile(rf"[\w{UNKNOWN}]+")


def with_texts(found: Candidates, change: Callable[[str], str]) -> Candidates:
    """One sentence's candidates, with each text changed."""

    def changed(candidate: Candidate) -> Candidate:
        text = change(candidate.text or "")
        return candidate if text == candidate.text else replace(candidate, text=text)

    (sentence,) = found
    candidates, plain = tuple(map(changed, sentence.candidates)), sentence.plain and changed(sentence.plain)
    return replace(found, sentences=(replace(sentence, candidates=candidates, plain=plain),))


def ranked_options(found: Candidates, call: Call) -> tuple[Scored, ...]:
    """The best first."""
    return Draft.of([found], call.search.scorer_in_force, call.plain).pieces[0]


def restore(attempts: Sequence[Attempt], call: Call) -> list[Attempt]:
    """With the texts as a user should get them, but for their pieces' frames."""
    attempts = [
        replace(attempt, found=attempt.found and with_texts(attempt.found, respeller(attempt.piece, call.codec)))
        for attempt in attempts
    ]
    asked = [(place, text) for place, attempt in enumerate(attempts) for text in _to_spell(attempt, call)]
    spellings: list[dict[str, str]] = [{} for _ in attempts]
    answers = spell([(attempts[place].piece, text) for place, text in asked], call)
    for (place, _), answer in zip(asked, answers, strict=True):
        spellings[place] = {**answer, **spellings[place]}
    return list(map(_restored, attempts, spellings))


def _to_spell(attempt: Attempt, call: Call) -> list[str]:
    """Enough outputs to show each word that lacks a letter, if one of those that are wanted has one."""
    if not attempt.found or not any(UNKNOWN in (candidate.text or "") for candidate in _all(attempt.found)):
        return []
    wanted = ranked_options(attempt.found, call)[: call.options_wanted]
    first_with = {word: option.text for option in reversed(wanted) for word in holed_words(option.text)}
    return list(dict.fromkeys(first_with.values()))


def _restored(attempt: Attempt, spellings: dict[str, str]) -> Attempt:
    if not attempt.found:
        return attempt
    piece = attempt.piece
    found = with_texts(attempt.found, lambda text: restored(piece, spelled(text, spellings)))
    holed = [text for candidate in _all(found) if UNKNOWN in (text := candidate.text or "")]
    words = {word for text in holed for word in _WORD.findall(text)}
    # To leave the unknown token out of a word is no better than to have it there.
    if damaged := {word.replace(UNKNOWN, "") for word in words if UNKNOWN in word} - words - {""}:
        piece = replace(piece, damaged=piece.damaged | damaged)
    return replace(attempt, piece=piece, found=found)


def _all(found: Candidates) -> list[Candidate]:
    return [*found[0].candidates, *filter(None, [found[0].plain])]


def choose(attempt: Attempt, call: Call) -> Attempt:
    """Find the best of the options that lose the least, and drop those that lose more."""
    if not (found := attempt.found):
        return attempt
    first, *_ = options = ranked_options(found, call)
    if attempt.limit is not None:
        usual = attempt.best or first.candidate
        whole = {each.text for each in options if not takes_shortcut(attempt.piece, each.candidate, usual)}
        first, *_ = options = ranked_options(found := only(found, whole, attempt.search.length_penalty), call)
    lost = {options[0].text: attempt.piece.to_repair(first.text)}
    if not lost[first.text] and call.options_wanted == 1:
        return replace(attempt, best=first.candidate, lost=())  # the others will never be seen
    lost |= {option.text: attempt.piece.to_repair(option.text) for option in options[1:]}
    shortest = SHORTEST * len(first.text)
    rivals = [each for each in options if each.candidate.cut <= first.candidate.cut and len(each.text) >= shortest]
    if all(span.kind.carried is Carried.NOT for span in lost[first.text]):
        rivals = [each for each in rivals if each.candidate.log_prob >= first.candidate.log_prob - FAR_FETCHED]
    best = min(rivals, key=lambda option: len(lost[option.text]))
    fewest = len(lost[best.text])
    texts = {option.text for option in (options if best is first else rivals) if len(lost[option.text]) <= fewest}
    if len(texts) < len(options):
        found = only(found, texts, attempt.search.length_penalty)
    return replace(attempt, found=found, best=best.candidate, lost=lost[best.text])


def only(found: Candidates, texts: set[str], length_penalty: float) -> Candidates:
    """One sentence's candidates that have one of these texts."""
    (sentence,) = found
    kept = tuple(candidate for candidate in sentence.candidates if candidate.text in texts)
    sentence = replace(sentence, candidates=kept or tuple(filter(None, [sentence.plain])))
    if sentence.plain and sentence.plain.text not in texts:
        sentence = replace(sentence, plain=kept[sentence.ranking(LengthNormalizationScorer(length_penalty))[0]])
    return replace(found, sentences=(sentence,))


def pool(old: Attempt, new: Attempt) -> Attempt:
    """The new attempt, with the old candidates beside those of its own that ended, and the best one so far."""
    if not (old.found and new.found):
        return new
    ended = tuple(candidate for candidate in new.found[0].candidates if not candidate.cut)
    sentence = replace(old.found[0], candidates=old.found[0].candidates + ended, certificate=new.found[0].certificate)
    return replace(new, found=replace(old.found, sentences=(sentence,)), best=old.best)


def unproved(attempt: Attempt, call: Call) -> Attempt:
    """A repair's ordinary search, or one under further constraints, proves nothing about the best output of all."""
    if not (call.search.certify and attempt.found) or (attempt.search.certify and not attempt.constraints):
        return attempt
    certificate = Certificate(-math.inf, math.inf, False, attempt.search.num_beams)
    return replace(
        attempt, found=replace(attempt.found, sentences=(replace(attempt.found[0], certificate=certificate),))
    )
