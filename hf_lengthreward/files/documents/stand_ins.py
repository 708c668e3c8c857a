"""A format's own syntax goes through the model as placeholders, which a faithful translation keeps."""

import re
from collections.abc import Iterator
from itertools import count

STAND_IN = re.compile(r"\{\d+\}")


def stand_ins(text: str) -> Iterator[str]:
    """{0}, {1} and so on, less those that `text` has already."""
    taken = set(STAND_IN.findall(text))
    return (name for number in count() if (name := f"{{{number}}}") not in taken)
