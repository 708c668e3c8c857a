"""The three ways in which a problem can have no answer."""

from hf_lengthreward.errors import InputError


class MalformedProblemError(InputError):
    """The input does not describe a problem: a wrong shape, an unknown vertex, a score that is not finite."""


class CyclicProblemError(InputError):
    """A vertex is built from itself."""


class InfeasibleProblemError(InputError):
    """It is proved that no path meets the constraints."""
