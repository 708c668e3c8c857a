"""An output that ran into our own cap without looping, as where each letter of the target takes several tokens."""

from collections.abc import Sequence

from ...candidates import Candidate
from ...search import Cap
from ..attempts import Attempt
from ..call import Call
from ..symptoms import loops

GROWTH = 4


def raise_the_cap(attempt: Attempt, line: Sequence[Attempt], call: Call) -> list[Attempt]:
    if attempt.request is None or attempt.found is None or attempt.best is None:
        return []
    cap, found = attempt.request.cap, attempt.found[0]
    reached = cap.tokens(found.source_length)
    cut = [each for each in found.candidates if each.cut and len(each.tokens) >= reached]
    if not cut or reached >= cap.most or loops((leader := max(cut, key=_fluency)).tokens):
        return []
    # A cut output ranks last, so a fragment that ended by itself may have won over one that was going well.
    if not attempt.best.cut and _fluency(leader) < _fluency(attempt.best):
        return []
    return [attempt.again(cap=Cap(min(GROWTH * reached, cap.most)), pooled=not attempt.best.cut)]


def _fluency(candidate: Candidate) -> float:
    return candidate.log_prob / len(candidate.tokens)
