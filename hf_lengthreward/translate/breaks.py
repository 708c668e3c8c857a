"""Line breaks inside a sentence, as in a wrapped e-mail. The model reads the sentence whole."""

from itertools import accumulate

import regex

_WRAPPED = regex.compile(r"(?<=(?:\S{1,40} ){3}\S{0,40}[\p{L},]) ?\r?\n *+(?=\p{Ll})")  # a list has shorter lines
_BREAK = regex.compile(r" ?\r?\n *+")


def unwrapped(text: str) -> str:
    """`text` at the same length, with spaces for the line breaks after which a sentence goes on."""
    return _WRAPPED.sub(lambda found: " " * len(found[0]), text) if "\n" in text else text


def without_breaks(text: str) -> str:
    return _BREAK.sub(" ", text)


def wrapped_like(source: str, output: str) -> str:
    """Each break of `source` replaces the space that is about as far into `output`, or else goes at its end."""
    parts, done = list[str](), 0
    *ends, size = accumulate(len(line) + 1 for line in _BREAK.split(source))
    for line_break, end in zip(_BREAK.findall(source), ends, strict=True) if output else ():
        aim = max(done, (end - 1) * len(output) // size)
        spaces = [at for at in (output.rfind(" ", done, aim), output.find(" ", aim)) if at >= 0]
        at = min(spaces, key=lambda at: abs(at - aim), default=len(output))
        parts += output[done:at], line_break
        done = at + 1
    return "".join(parts) + output[done:]
