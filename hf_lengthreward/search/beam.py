"""The beam loop. Rules decide what finishes and when a sentence stops; a decoder is all it knows of the model."""

from collections.abc import Sequence

import numpy as np

from ..errors import DecodingError
from ..models import Decoder
from .constraint import Chain
from .extensions import best_continuations, best_endings
from .hypotheses import Beam
from .rules import Rule


def run_search(decoder: Decoder, sentences: np.ndarray, rules: Sequence[Rule], constraints: Chain) -> None:
    """Decode `sentences` until every rule is done with them, and leave the candidates in the rules.

    The first rule chooses the live hypotheses. Any others must be rules that would choose the same.
    """
    leader = rules[0]
    # Enough continuations to fill the beam even if every hypothesis takes every end token.
    count = max(2, 1 + len(leader.batch.end_tokens)) * leader.num_beams + leader.spare_continuations
    beam, log_probs = Beam.of_prompts(leader.batch, sentences), decoder.start(sentences)
    while True:
        log_probs = constraints.mask(beam, log_probs)
        step = constraints.judge(best_continuations(beam, log_probs, count, constraints.propose(beam, log_probs)))
        if any(rule.scores_every_ending for rule in rules):
            endings = constraints.judge(best_endings(beam, log_probs), stops=False)
            for rule in rules:
                rule.add_endings(endings)
        live, *_ = [rule.advance(step) for rule in rules]
        live = live & np.any([rule.open[beam.sentences] for rule in rules], axis=0)[:, None]
        _check_found(leader, beam.sentences[~live.any(1)], step.length)
        if not live.any():
            return
        beam, parents = step.next_beam(live)
        log_probs = decoder.step(beam.ids[:, -1], parents)


def _check_found(rule: Rule, stopped: np.ndarray, length: int) -> None:
    if stuck := sorted(int(rule.batch.places[sentence]) for sentence in stopped.tolist() if rule.is_stuck(sentence)):
        raise DecodingError(
            f"every token is banned at step {length} for sentences {stuck} of the batch, before any hypothesis has "
            "finished: the constraints (bad_words_ids, prefix_allowed_tokens_fn, minimum lengths...) leave no output",
            stuck,
        )
