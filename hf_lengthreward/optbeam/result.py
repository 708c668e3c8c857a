"""What a search returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Round:
    """The bounds on the optimum after one round."""

    lower_bound: float
    upper_bound: float
    beam_width: int
    seconds: float


@dataclass(frozen=True)
class Result:
    """The best valid path that was found, and what is known about the optimum.

    Attributes:
        path: edge numbers, each after the paths to its tails, so from start to end in a graph. None if a limit came
            before any valid path.
        score: that path's score, or -inf. It is the lower bound.
        upper_bound: no valid path scores more.
        certified: the bounds have met, so the path is optimal.
        rounds: the bounds round by round.
    """

    path: tuple[int, ...] | None
    score: float
    upper_bound: float
    certified: bool
    rounds: tuple[Round, ...]

    @property
    def lower_bound(self) -> float:
        return self.score
