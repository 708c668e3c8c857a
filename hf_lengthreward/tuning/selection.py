"""Which scorer a method ends with, and what that is worth on sentences that it was not tuned on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..candidates import Candidate
from ..config import LengthConfig
from ..metrics import Gain, paired_bootstrap
from .methods import COMPARED_BY_AUTO, Method, Tuner
from .perceptron import Fit
from .replay import ALL, Replay, texts_of
from .validation import gain_over_plain, held_out_outputs

SEARCH_ALONE = "search alone"  # the model's own scorer, on a search that is not Transformers' own


@dataclass(frozen=True)
class Selection:
    found: Fit
    held_out: list[Candidate] = field(default_factory=list)
    gain: Gain | None = None  # of `held_out` over plain generate()
    compared: Mapping[str, Gain] = field(default_factory=dict)
    over_search: Gain | None = None  # of `held_out` over the search alone


def select(replay: Replay, method: Method) -> Selection:
    method.check(bool(replay.pairs.references), replay.config.beam_style)
    if method.name == "auto":
        return _auto(replay)
    tuner = method.tuner(replay)
    found = tuner(ALL)
    if not replay.pairs.references or len(replay) < 2:
        return Selection(found)
    outputs = held_out_outputs(replay, tuner)
    selection = Selection(found, outputs, gain_over_plain(replay, outputs, method.metric))
    if not has_own_search(replay):
        return selection
    ours = replay.references.statistics(method.metric, texts_of(outputs))
    alone = replay.statistics(method.metric, replay.origin.own_scorer)
    return replace(selection, over_search=paired_bootstrap(method.metric, ours, alone))


def _auto(replay: Replay) -> Selection:
    """The best of the options that reliably beat plain generate(); if there is none, plain generate() itself."""
    note = "No reliable gain from any method, so the model's own setting was kept"
    note += "." if is_plain(replay.config) else ", with Transformers' own search."
    if len(replay) < 2:
        return Selection(Fit(None, note=note))
    tuners: dict[str, Tuner] = {name: Method(name).tuner(replay) for name in COMPARED_BY_AUTO}
    if has_own_search(replay):
        tuners[SEARCH_ALONE] = lambda lines: Fit(replay.origin.own_scorer)
    confidence = 1 - 0.05 / len(tuners)  # Bonferroni: the best of several tries is flattered by luck
    outputs = {name: held_out_outputs(replay, tuner) for name, tuner in tuners.items()}
    gains = {name: gain_over_plain(replay, outputs[name], "bleu", confidence) for name in tuners}
    reliable = [name for name in gains if gains[name].reliable]
    if not reliable:
        plain = replay.outputs(None)
        return Selection(Fit(None, note=note), plain, gain_over_plain(replay, plain, "bleu"), gains)
    winner = max(reliable, key=lambda name: gains[name].value)
    if SEARCH_ALONE in reliable:  # a scorer gets no credit for what the copy guard did
        rivals = (replay.references.statistics("bleu", texts_of(outputs[name])) for name in (winner, SEARCH_ALONE))
        winner = winner if paired_bootstrap("bleu", *rivals, confidence=confidence).reliable else SEARCH_ALONE
    found = tuners[winner](ALL)
    found = replace(found, note=f"Chose {winner!r}. {found.note}".strip())
    return Selection(found, outputs[winner], gains[winner], gains)


def deciding_metric(replay: Replay, method: Method) -> str:
    """The method's, unless that is BLEU and the lines are too short for it to see any change."""
    return "chrf" if replay.references.too_short_for_bleu(texts_of(replay.outputs(None))) else method.metric


def has_own_search(replay: Replay) -> bool:
    """Whether the model's own scorer can be replayed over a search that is not Transformers'."""
    return not is_plain(replay.config) and not replay.decode_again


def is_plain(config: LengthConfig) -> bool:
    """Whether, `search_ratio` aside, the search is Transformers' own."""
    return set(config.search().own_rules) <= {"search_ratio"}
