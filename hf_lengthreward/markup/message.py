"""`Message`: a program's message, read into its text and the parts that the program needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field


class BrokenMessageError(ValueError):
    """A source that its program could not read either."""


@dataclass(frozen=True)
class Part:
    """A placeholder, or a piece of syntax."""

    raw: str  # as the file has it; of a choice, up to its first branch
    shown: str  # to the model: the same, or a stand-in
    choice: "Select | None" = None


@dataclass(frozen=True)
class Branch:
    head: str  # as in " one {"
    key: str  # "one"
    message: "Message"
    tail: str = "}"


@dataclass(eq=False)
class Select:
    """A plural or a select. Each branch is a text of its own."""

    name: str  # of its argument
    kind: str  # "plural", "selectordinal", "select", or Java's "choice"
    branches: list[Branch] = field(default_factory=list)
    tail: str = ""


@dataclass
class Message:
    pieces: list[str | Part] = field(default_factory=list)  # a text is as the file has it, with its escapes
    within: tuple[str, ...] = ()  # the kinds of the choices that it is a branch of

    @property
    def parts(self) -> list[Part]:
        return [piece for piece in self.pieces if isinstance(piece, Part)]

    @property
    def in_plural(self) -> bool:
        """There, ICU takes # for the number."""
        return "plural" in self.within or "selectordinal" in self.within

    def raw_pieces(self) -> Iterator[tuple[str, str]]:
        """All of the source in its order, as "text", as a "part" of a text, or as what stands "between" texts."""
        for piece in self.pieces:
            if isinstance(piece, str) or piece.choice is None:
                yield (piece, "text") if isinstance(piece, str) else (piece.raw, "part")
                continue
            yield piece.raw, "between"
            for branch in piece.choice.branches:
                yield branch.head, "between"
                yield from branch.message.raw_pieces()
                yield branch.tail, "between"
            yield piece.choice.tail, "between"
