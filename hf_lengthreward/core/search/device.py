"""Greedy search and the standard beam on a GPU, as a step that never waits for the host.

The device logs each step's best continuations. The host looks every few steps at which sentences go on, and traces the
candidates back through the log once, at the end. They are `beam.run_search`'s, but for the order of equal scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .. import scorers
from ..callers import check_in
from ..candidates import Candidate
from ..decoders.decoder import Decoder
from ..decoders.gpu import BLOCK, BeamCache, GpuDecoder
from ..decoders.graphs import RECORDERS
from ..decoders.rewarded import RewardedDecoder
from ..scorers import apply_scorer, best_reachable
from ..wrappers import twin_of
from .constraint import Chain
from .device_constraints import DeviceChain, NeedsHost
from .hypotheses import Batch
from .rules import PlainRule, Rule, StandardRule

STEPS_PER_LOOK = 4  # a look stalls the device, and a search runs on until the next one
_PROBE = -1024.0  # a log-probability


def search_on_device(decoder: Decoder, rules: Sequence[Rule], constraints: Chain) -> bool:
    """Do what `run_search` does for all the sentences, or return False and leave the `rules` as they are.

    That includes a search that ends in NaN or with no output. The host then finds the step, and raises the error.
    """
    if rewarded := decoder if isinstance(decoder, RewardedDecoder) else None:
        decoder = twin_of(rewarded.reader.decoder, normalize=rewarded.normalize)
    if not isinstance(decoder, GpuDecoder) or decoder.device.type not in RECORDERS:
        return False
    try:
        chain = DeviceChain(constraints.constraints, decoder)
        stops = [_Stop(rule, chain.greedy) for rule in rules]
        search = _Search(decoder, rules[0].batch, rules[0].num_beams, chain, stops, rewarded)
        found = search.candidates(search.run())
    except NeedsHost:
        return False
    for rule, sentence, candidate in found:
        rules[rule].add(sentence, candidate)
    return True


class _Stop:
    """When a `StandardRule` or a `PlainRule` closes a sentence.

    At one length, each built-in scorer is a straight line in the log-probability, and so is its bound. The host gets
    these lines from the scorer itself, so no formula exists twice. A caller's scorer may be any function: its search
    stops by the count alone, and so finds the same outputs among a few more candidates.
    """

    def __init__(self, rule: Rule, greedy: bool) -> None:
        batch = rule.batch
        self.missing, self.least_steps = np.full(len(batch.caps), np.inf), np.zeros(len(batch.caps))
        self.leaders = 0  # how many finished hypotheses a live one must be able to beat
        if type(rule) is StandardRule and not rule.scores_every_ending:
            self.missing, self.least_steps = rule.missing, rule.least_steps
            if rule.scorer is not None and type(rule.scorer).score.__module__ == scorers.__name__:
                self.leaders = rule.n_best
        elif type(rule) is PlainRule and rule.early_stopping is True:
            self.missing = np.full(len(batch.caps), float(rule.num_beams))
        elif type(rule) is PlainRule:
            self.leaders = rule.num_beams
        else:
            raise NeedsHost
        self._rule: Any = rule
        self.leaders *= not greedy  # whose one hypothesis ends the search when it finishes
        self._counts, self._waits = not greedy and self.missing[0] < np.inf, bool(self.least_steps.any())

    def lines(self, sentences: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """[lengths, sentences, lines, offset and slope]: the score; the bound; the bound once enough have finished."""
        rule, batch = self._rule, self._rule.batch
        facts = np.column_stack([batch.source_lengths, batch.caps, np.minimum(self.least_steps, batch.caps)])
        kinds, kind_of = np.unique(facts[sentences].astype(np.int64), axis=0, return_inverse=True)
        (sources, caps, least), lengths = kinds.T, lengths[:, None]

        def scores(log_prob: float) -> np.ndarray:
            now = apply_scorer(rule.scorer, log_prob, lengths, sources)
            if type(self._rule) is StandardRule:
                shortest: Any = lengths[..., None] + 1
                bounds = [best_reachable(rule.scorer, log_prob, shortest, last, sources) for last in (caps, least)]
            else:
                to_the_cap = rule.early_stopping == "never" and rule.scorer.alpha > 0
                bounds = [apply_scorer(rule.scorer, log_prob, caps, 0) if to_the_cap else now] * 2
            return np.stack(np.broadcast_arrays(now, *bounds), axis=-1)

        offsets = scores(0.0)
        rises = np.subtract(scores(_PROBE), offsets, out=np.zeros_like(offsets), where=offsets > -np.inf)
        return np.stack([offsets, rises / _PROBE], axis=-1)[:, kind_of.ravel()]

    def first_state(self, before: int) -> list[np.ndarray]:
        """A row for each sentence. At step `n`, the position is `before + n`."""
        leaders = np.full((len(self.missing), self.leaders), -np.inf)  # corrected scores, best first
        return [self.missing[:, None].copy(), before + self.least_steps[:, None], leaders]

    def goes_on(
        self, state: Sequence[Tensor], lines: Tensor | None, position: Tensor, ended: Tensor, best: Tensor
    ) -> Tensor:
        """[sentences, 1], given the log-probabilities of what has finished in this step and of the `best` live one.

        What the cap cuts does not matter here, since it leaves nothing alive.
        """
        (missing, least, leaders), goes_on = state, best > -torch.inf
        if self._counts:
            too_few = missing.sub_((ended > -torch.inf).sum(1, keepdim=True)) > 0
            goes_on &= too_few | (position < least) if self._waits else too_few
        if lines is not None:
            score, bound, last_bound = lines.index_select(0, position)[0].unbind(1)
            both = torch.cat([leaders, _along(score, ended)], dim=1)
            leaders.copy_(both.topk(self.leaders).values)
            bound = torch.where(too_few, bound, last_bound) if self._waits else bound
            goes_on &= _along(bound, best) > leaders[:, -1:]
        return goes_on


def _along(line: Tensor, log_probs: Tensor) -> Tensor:
    return torch.addcmul(line[:, :1], line[:, 1:], log_probs)


class _State(NamedTuple):
    """What passes from step to step, beside the cache. Each tensor has a row for each sentence."""

    ids: Tensor  # [sentences, width, the last tokens]
    totals: Tensor  # [sentences, width]: log-probabilities, best first; −∞ where a place has no hypothesis
    origins: Tensor  # [sentences, width]: the rank of each one's parent
    is_open: Tensor  # [sentences, rules]
    last: Tensor  # [sentences, 1]: the position at the cap
    of_stops: list[list[Tensor]]

    def of(self, kept: Tensor) -> "_State":
        of_stops = [[each[kept] for each in stop] for stop in self.of_stops]
        return _State._make([*(each[kept] for each in self[:-1]), of_stops])


class _Log(NamedTuple):
    """Each step's best continuations, by position."""

    sentences: np.ndarray
    positions: slice  # those that have been written
    log_probs: Tensor  # [positions, sentences, rules, width]: −∞ where the rule has closed the sentence
    choices: Tensor  # [positions, sentences, parents' ranks + tokens + which of them stay alive]


@dataclass
class _Search:
    """What holds for the whole search."""

    decoder: GpuDecoder
    batch: Batch
    width: int
    chain: DeviceChain
    stops: list[_Stop]
    rewarded: RewardedDecoder | None

    def __post_init__(self) -> None:
        self.before = self.batch.prompts.shape[1] - 1  # at step n, a row has read `before + n` tokens
        self.count = 1 if self.chain.greedy else max(2, 1 + len(self.batch.end_tokens)) * self.width
        if self.count > BLOCK * self.width or (self.chain.greedy and self.width > 1):
            raise NeedsHost
        self.is_end = self.sent(np.isin(np.arange(self.decoder.vocabulary), self.batch.end_tokens))

    def sent(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.decoder.device)

    def run(self) -> list[_Log]:
        logs: list[_Log] = []
        sentences = np.arange(len(self.batch.caps))
        with self.decoder.running():
            stage = _Stage(self, sentences, self.decoder.new_cache(sentences, self.width), self._first_state())
        while True:
            with self.decoder.running():
                going = stage.run()
            check_in()
            if not len(going):
                return [*logs, stage.log()]
            if stage.cache.is_outgrown(len(going)):
                logs.append(stage.log())
                with self.decoder.running():
                    stage = stage.moved(going)

    def _first_state(self) -> _State:
        """All of a sentence's places begin with its prompt, and only the first is alive."""
        count, ranks = len(self.batch.caps), np.arange(self.width)
        return _State(
            ids=self.sent(self.batch.prompts[:, None].repeat(self.width, axis=1)),
            totals=self.sent(np.tile(np.where(ranks == 0, 0, -np.inf).astype(np.float32), (count, 1))),
            origins=self.sent(np.tile(ranks, (count, 1))),
            is_open=self.sent(np.ones((count, len(self.stops)), dtype=bool)),
            last=self.sent(self.before + self.batch.caps[:, None]),
            of_stops=[[*map(self.sent, stop.first_state(self.before))] for stop in self.stops],
        )

    def candidates(self, logs: list[_Log]) -> list[tuple[int, int, Candidate]]:
        """Each with its rule and its sentence, in the order in which they finished."""
        batch, width, steps = self.batch, self.width, logs[-1].positions.stop - self.before - 1
        log_probs = np.full((steps, len(batch.caps), len(self.stops), width), -np.inf, dtype=np.float32)
        choices = np.zeros((steps, len(batch.caps), 2 * self.count + width), dtype=np.int32)
        for log in logs:
            at = slice(log.positions.start - self.before - 1, log.positions.stop - self.before - 1), log.sentences
            log_probs[at], choices[at] = (each[log.positions].cpu().numpy() for each in (log.log_probs, log.choices))
        parents, tokens, alive = np.split(choices, [self.count, 2 * self.count], axis=2)

        by_itself = np.isin(tokens[:, :, None, :width], batch.end_tokens)
        at_cap = np.arange(1, steps + 1)[:, None] >= batch.caps
        lasts, sentences, rules, ranks = ((by_itself | at_cap[..., None, None]) & (log_probs > -np.inf)).nonzero()
        if not (log_probs < np.inf).all() or len(np.unique(sentences[rules == 0])) < len(batch.caps):
            raise NeedsHost
        cut = at_cap[lasts, sentences] & (~by_itself[lasts, sentences, 0, ranks] | (self.chain.forced_end is not None))
        scores = log_probs[lasts, sentences, rules, ranks]

        outputs, paths = np.zeros((2, len(lasts), steps), dtype=np.int32)  # tokens, and the ranks that they followed
        for step in reversed(range(steps)):
            begun = slice(np.searchsorted(lasts, step), None)  # those that reach this step
            taken = step, sentences[begun], ranks[begun]
            outputs[begun, step], paths[begun, step] = tokens[taken], parents[taken]
            ranks[begun] = alive[step - 1, sentences[begun], paths[begun, step]]
        for watcher in self.chain.watchers:
            for place, output, path, end in zip(batch.places[sentences], outputs, paths, lasts + 1, strict=True):
                watcher.take_ranks(int(place), tuple(output[:end].tolist()), path[:end].tolist())
        columns = (each.tolist() for each in (rules, sentences, lasts, scores, cut))
        return [
            (rule, sentence, Candidate(tuple(output[: last + 1].tolist()), log_prob, is_cut))
            for output, rule, sentence, last, log_prob, is_cut in zip(outputs, *columns, strict=True)
        ]


class _Stage:
    """The steps that run in one set of tensors, and so as one graph: until the cache is full, or many have finished."""

    def __init__(self, search: _Search, sentences: np.ndarray, cache: BeamCache, state: _State) -> None:
        self._search, self._sentences, self.cache, self._first = search, sentences, cache, cache.used + 1
        ids, width, chain = state.ids, search.width, search.chain
        room = cache.length + 1 if chain.reads_tokens else 1  # for each row's last tokens
        self._state = state._replace(ids=F.pad(ids, (room, 0), value=-1)[..., -room:].contiguous())
        self._first_places = torch.arange(0, len(cache.mask), width, device=ids.device)[:, None]
        self._last = search.before + int(search.batch.caps[sentences].max())

        lengths = np.maximum(1, np.arange(cache.length + 1) - search.before)  # of a hypothesis, by position
        self._lines = [search.sent(x.lines(sentences, lengths)) if x.leaders else None for x in search.stops]
        self._log_probs = state.totals.new_zeros(len(lengths), len(sentences), len(search.stops), width)
        self._choices = ids.new_zeros(len(lengths), len(sentences), 2 * search.count + width)
        if search.rewarded:
            self._strengths = search.sent(search.rewarded.strengths[sentences].repeat(width, axis=0))
        leaders = tuple(bool(stop.leaders) for stop in search.stops)
        kind = chain.kind, search.decoder.normalize, leaders, bool(search.rewarded)
        changed = [*self._state[:-1], *(x for stop in state.of_stops for x in stop), self._log_probs, self._choices]
        self._repeated = search.decoder.repeated(cache, changed, kind)

    def run(self) -> np.ndarray:
        """Take a few steps, and return which of the stage's sentences go on."""
        cache = self.cache
        end = min(cache.length, self._last)
        for _ in range(min(STEPS_PER_LOOK, end - cache.used)):
            self._repeated.run(self._step, end - cache.used)
            cache.used += 1
        return np.flatnonzero(self._state.is_open.cpu().numpy().any(1))

    def moved(self, going: np.ndarray) -> "_Stage":
        kept = self._search.sent(going)
        cache = self.cache.moved(kept, self._search.width)
        return _Stage(self._search, self._sentences[going], cache, self._state.of(kept))

    def log(self) -> _Log:
        return _Log(self._sentences, slice(self._first, self.cache.used + 1), self._log_probs, self._choices)

    def _step(self) -> None:
        search, chain, width, position = self._search, self._search.chain, self._search.width, self.cache.position
        ids, totals, origins, is_open, last, of_stops = self._state
        rows = ids.flatten(0, 1)
        states = self.cache.advance(rows[:, -1], (origins + self._first_places).flatten())
        logits = search.decoder.logits(states)
        if search.rewarded:
            logits = search.rewarded.term.add_(logits.float(), states, self._strengths)
        scores = chain.mask(logits, totals, rows, position)
        best, parents, tokens = _argmax(*scores) if chain.greedy else _best_continuations(*scores, search.count)
        tokens.clamp_max_(search.decoder.vocabulary - 1)  # an impossible one may lie in the padding
        at_cap = position >= last
        if chain.forced_first is not None and self.cache.used == 0:  # a first step is never captured
            self._force(position == 1, chain.forced_first, best, parents, tokens)
        if chain.forced_end is not None:
            self._force(at_cap, chain.forced_end, best, parents, tokens)

        ends = search.is_end[tokens] | at_cap
        live = torch.where(ends, -torch.inf, best)
        live = chain.merge(live, rows, parents + self._first_places, tokens) if chain.reads_tokens else live
        live, order = (each[:, :width] for each in live.sort(dim=1, descending=True, stable=True))
        self._log_probs[position] = torch.where(is_open[..., None], best[:, None, :width], -torch.inf)
        self._choices[position] = torch.cat([parents, tokens, order], dim=1)

        totals.copy_(chain.within_margin(live))
        torch.gather(parents, 1, order, out=origins)
        taken = tokens.gather(1, order)[..., None]
        ids.copy_(torch.cat([rows[origins + self._first_places, 1:], taken], dim=2) if chain.reads_tokens else taken)
        ended = torch.where(ends[:, :width], best[:, :width], -torch.inf)
        for stop, state, lines, own in zip(search.stops, of_stops, self._lines, is_open.split(1, dim=1), strict=True):
            own &= stop.goes_on(state, lines, position, ended, totals[:, :1])

    def _force(self, where: Tensor, token: int, best: Tensor, parents: Tensor, tokens: Tensor) -> None:
        """Each row goes on with `token`, at no cost."""
        width, totals = self._search.width, self._state.totals
        best.masked_fill_(where, -torch.inf)[:, :width] = torch.where(where, totals, best[:, :width])
        parents[:, :width] = torch.where(where, torch.arange(width, device=best.device), parents[:, :width])
        tokens.masked_fill_(where, token)


def _argmax(scores: Tensor, totals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As `Argmax` picks: a token costs nothing, and −∞ and NaN stay."""
    best, tokens = scores.max(1, keepdim=True)
    return totals + best.masked_fill_(best > -torch.inf, 0), torch.zeros_like(tokens), tokens


def _best_continuations(scores: Tensor, totals: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each sentence's best `count` log-probabilities in order, with their parents' ranks and their tokens.

    They lie in the `count` blocks with the highest maxima, so one pass over the scores is enough. NaN ranks first.
    """
    (sentences, width), size = totals.shape, scores.shape[1]
    blocks = scores.view(sentences, -1, BLOCK)
    maxima = (blocks.amax(2).view(sentences, width, -1) + totals[..., None]).flatten(1)
    chosen = maxima.topk(min(count, maxima.shape[1]), sorted=False).indices
    values = blocks.gather(1, chosen[..., None].expand(-1, -1, BLOCK))
    best, within = (values + totals.gather(1, chosen // (size // BLOCK))[..., None]).flatten(1).topk(count)
    places = torch.add(within % BLOCK, chosen.gather(1, within // BLOCK), alpha=BLOCK)
    return best, places // size, places % size
