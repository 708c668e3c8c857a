"""From the arguments that `generate()` has prepared to the candidates of the batch."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers as tf

from ..candidates import Candidates, SentenceCandidates
from ..scorers import BeamScorer, LengthNormalizationScorer
from ..search import CompetingRule, CopyGuard, PlainRule, Problem, Rule, StandardRule, certified_search, run_search
from ..settings import SearchSettings
from .batches import max_rows, sorted_groups, splitting_on_memory
from .caps import own_caps
from .constraints import Constraints, Layout, out_of_time, stops
from .plan import Plan
from .prepared import Prepared
from .refusals import check_certify, check_copy_guard, check_reward_processor
from .starting import Start, Starter


class Job:
    def __init__(self, plan: Plan, call: Prepared) -> None:
        self.plan, self._call = plan, call
        self.settings = replace(plan.config, num_beams=call.settings.num_beams).settings()
        self.scorer: BeamScorer = plan.config.scorer or LengthNormalizationScorer(call.settings.length_penalty)
        prompts = call.prompts[:: self.settings.num_beams].cpu().numpy()
        self.layout = Layout(prompts, self.settings.num_beams, call.padding, call.prompts.device)
        self.problem, self._constraints = self._pose_problem()
        check_reward_processor(plan, call)
        if self.settings.copy_guard:
            check_copy_guard(call)
        if plan.certify:
            check_certify(call.model, self.problem, self.scorer, self._constraints.unbounded)
        self._starter = Starter(call, int8=plan.int8, logits_will_do=self._constraints.take_logits)

    def run(self) -> Candidates:
        lengths, num_beams = self.problem.source_lengths, self.settings.num_beams
        found: dict[int, SentenceCandidates] = {}
        if self._constraints.positional or self.problem.stops or self.problem.out_of_time:
            # The caller's own code may keep state from step to step, so it sees one run over the whole batch.
            found.update(enumerate(self._search(np.arange(len(lengths)))))
        else:
            for group in sorted_groups(self._call.model, lengths, num_beams):
                with torch.inference_mode():
                    found.update(zip(group.tolist(), splitting_on_memory(self._search, group, num_beams), strict=True))
        unbiased = self.plan.replayable and self.settings.beam_style != "competing"
        return Candidates(
            tuple(found[sentence] for sentence in range(len(lengths))),
            self.settings,
            searched_with=None if unbiased else self.scorer,
            plain_rule=self.plan.is_drop_in and not self.plan.replayable,
        )

    def _search(self, sentences: np.ndarray) -> list[SentenceCandidates]:
        start = self._starter.for_group(sentences)
        if self.plan.certify:
            beams = self.settings.num_beams, self.plan.max_beams, max_rows(self._call.model)
            return certified_search(start, self.problem, sentences, self.scorer, *beams)
        rules, guard = self._rules(), self._copy_guard(start, sentences)
        run_search(start(sentences), self.problem, sentences, rules, guard)
        results = []
        for sentence in sentences.tolist():
            found = SentenceCandidates(rules[0].candidates(sentence), int(self.problem.source_lengths[sentence]))
            if isinstance(plain := rules[-1], PlainRule) and len(rules) > 1:
                kept = replace(found, candidates=plain.candidates(sentence))
                found = replace(found, plain=kept.candidates[kept.ranking(plain.scorer, cut_last=False)[0]])
            results.append(found)
        return results

    def _rules(self) -> list[Rule]:
        plan, problem, settings, own = self.plan, self.problem, self.settings, self._call.settings
        plain = partial(PlainRule, problem, settings.num_beams, own.length_penalty, own.early_stopping)
        if settings.beam_style == "competing":
            return [CompetingRule(problem, settings.num_beams, self.scorer)]
        if plan.replayable:
            # Transformers' rule keeps the same hypotheses alive, so the one decode gives its output too.
            return [StandardRule(problem, settings), *([] if settings.copy_guard else [plain()])]
        return [plain() if plan.is_drop_in else StandardRule(problem, settings, self.scorer, plan.n_best)]

    def _copy_guard(self, start: Start, sentences: np.ndarray) -> CopyGuard | None:
        source = self._call.source
        if not self.settings.copy_guard or source is None:
            return None
        # The caller's own processors and criteria are left out, so that they see one search only.
        problem = replace(self.problem, constrain=self._constraints.built_in, stops=None)
        greedy = StandardRule(problem, SearchSettings(num_beams=1))
        run_search(start(sentences), problem, sentences, [greedy])
        return CopyGuard(
            {s: source[s][self._call.source_mask[s]].tolist() for s in sentences.tolist()},
            {s: greedy.candidates(s)[0].tokens for s in sentences.tolist()},
        )

    def _pose_problem(self) -> tuple[Problem, Constraints]:
        call, prompts = self._call, self.layout.prompts
        max_length, end_tokens = call.settings.max_length, []
        clocks: list[Any] = []
        others: list[Any] = []
        for criterion in call.criteria:
            if type(criterion) is tf.MaxLengthCriteria:
                max_length = min(max_length, criterion.max_length)
            elif type(criterion) is tf.EosTokenCriteria:
                end_tokens += criterion.eos_token_id.flatten().tolist()
            else:
                (clocks if type(criterion) is tf.MaxTimeCriteria else others).append(criterion)
        lengths, most = call.source_mask.sum(1).cpu().numpy(), max(1, max_length - prompts.shape[1])
        least = (call.settings.min_length or 0) - prompts.shape[1]
        caps = own_caps(lengths, least, most) if self.plan.own_caps else np.full(len(lengths), most)
        constraints = Constraints(call.processors, self.layout, caps, max_length, self.plan.is_drop_in)
        problem = Problem(
            prompts,
            lengths,
            caps,
            np.unique(np.array(end_tokens, dtype=np.int64)),
            constraints.forced_end,
            constraints,
            partial(stops, others, self.layout) if others else None,
            partial(out_of_time, clocks) if clocks else None,
            never_gains=not constraints.unbounded,
        )
        return problem, constraints
