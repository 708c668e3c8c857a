"""`Request`, one sentence to decode, and the rules and constraints that a `Search` gives a batch of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..candidates import SentenceCandidates
from ..decoders.decoder import Decoder, ModelInput
from ..options import CAP_MARGIN, CAP_RATIO, Search
from .beam import run_search
from .certified import certified_search
from .constraint import Chain, Constraint, of_batch
from .device import search_on_device
from .hypotheses import Batch
from .pruning import CopyGuard, Diversity, Margin, Merging
from .rules import CompetingRule, PlainRule, Rule, StandardRule


@dataclass(frozen=True)
class Cap:
    """The most tokens to generate. An audio source has no length until it is encoded, so this is a formula."""

    most: int
    by_source: bool = False  # lower it to 3·n + 10 for n source tokens ...
    least: int = 0  # ... but leave room for outputs that must have this many

    def tokens(self, source_length: int) -> int:
        own = max(CAP_RATIO * source_length, self.least) + CAP_MARGIN if self.by_source else self.most
        return min(own, self.most, 2**31)


@dataclass(frozen=True, eq=False, kw_only=True)
class Request(ModelInput):
    cap: Cap
    end_tokens: tuple[int, ...]
    copy: tuple[int, ...] | None = None  # the output that copies the source, if that has other tokens than the source
    # One that all requests have in the same place sees the whole batch; any other sees its own sentence.
    constraints: tuple[Constraint, ...] = ()


def search_batch(
    decoder: Decoder, requests: Sequence[Request], places: np.ndarray, search: Search, max_rows: int
) -> list[SentenceCandidates]:
    """Encode and decode `requests`, which have these `places` in their call."""
    lengths = decoder.encode(requests)
    batch = Batch(
        places,
        np.array([request.prompt for request in requests], dtype=np.int64),
        lengths,
        np.array([request.cap.tokens(n) for request, n in zip(requests, lengths.tolist(), strict=True)]),
        np.unique(np.array(requests[0].end_tokens, dtype=np.int64)),
        search.num_beams // search.num_beam_groups,
        never_gains=not any(constraint.may_gain for request in requests for constraint in request.constraints),
    )
    own = of_batch([request.constraints for request in requests])
    constraints = Chain([*own, *_constraints_of(search, decoder, batch, requests)])
    if search.certify:
        return certified_search(decoder, batch, constraints, search, max_rows)
    if search.num_beam_groups > 1:
        return _in_groups(decoder, batch, constraints, search)
    rules = _rules_of(search, batch)
    _search_all(decoder, rules, constraints)
    return [_found(rules, sentence) for sentence in range(len(requests))]


def _search_all(decoder: Decoder, rules: Sequence[Rule], constraints: Chain) -> None:
    if not search_on_device(decoder, rules, constraints):
        run_search(decoder, np.arange(len(rules[0].batch.caps)), rules, constraints)


def _in_groups(decoder: Decoder, batch: Batch, constraints: Chain, search: Search) -> list[SentenceCandidates]:
    constraints = Chain([*constraints.constraints, Diversity(search.diversity_penalty)])
    # How long a group runs changes the later ones, so none may stop early for a scorer's sake.
    narrow = replace(search, num_beams=batch.num_beams, num_beam_groups=1, diversity_penalty=0.0, replayable=True)
    groups = [_rules_of(narrow, batch)[0] for _ in range(search.num_beam_groups)]
    for rule in groups:
        run_search(decoder, np.arange(len(batch.caps)), [rule], constraints)
    results = []
    for sentence, length in enumerate(batch.source_lengths.tolist()):
        found = sorted((each for rule in groups for each in rule.candidates(sentence)), key=lambda each: each.log_prob)
        results.append(SentenceCandidates(tuple({each.tokens: each for each in found}.values()), length))
    return results


def _constraints_of(search: Search, decoder: Decoder, batch: Batch, requests: Sequence[Request]) -> list[Constraint]:
    constraints: list[Constraint] = []
    if search.copy_guard:
        copies = [request.copy or request.source for request in requests]
        constraints.append(CopyGuard(copies, _greedy(decoder, batch, requests)))
    if suffix := search.or_fast("merge_suffix"):
        constraints.append(Merging(suffix))
    if margin := search.or_fast("beam_margin"):
        constraints.append(Margin(margin))
    return constraints


def _greedy(decoder: Decoder, batch: Batch, requests: Sequence[Request]) -> list[tuple[int, ...]]:
    rule = StandardRule(batch, Search(num_beams=1))
    constraints = of_batch([[each for each in request.constraints if each.in_trials] for request in requests])
    _search_all(decoder, [rule], Chain(constraints))
    return [rule.candidates(sentence)[0].tokens for sentence in range(len(requests))]


def _rules_of(search: Search, batch: Batch) -> list[Rule]:
    if search.beam_style == "competing":
        return [CompetingRule(batch, search.num_beams, search.scorer_in_force)]
    if not search.replayable:
        return [PlainRule(batch, search) if search.is_drop_in else StandardRule(batch, search, search.scorer_in_force)]
    # Unless something prunes, Transformers' rule keeps the same hypotheses alive, so one decode gives its output too.
    return [StandardRule(batch, search), *([] if search.prunes else [PlainRule(batch, search)])]


def _found(rules: Sequence[Rule], sentence: int) -> SentenceCandidates:
    found = SentenceCandidates(rules[0].candidates(sentence), int(rules[0].batch.source_lengths[sentence]))
    if len(rules) > 1 and isinstance(plain := rules[-1], PlainRule):
        kept = replace(found, candidates=plain.candidates(sentence))
        return replace(found, plain=kept.candidates[kept.ranking(plain.scorer, cut_last=False)[0]])
    return found
