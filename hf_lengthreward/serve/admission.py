"""`Admission`: which requests a server takes on."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException

from .settings import ServerOptions

LARGEST_AT_ONCE = 4  # all unanswered requests together may be as large as so many of the largest


class Admission:
    """Used from the event loop alone."""

    def __init__(self, options: ServerOptions) -> None:
        self._options = options
        self.sizes: list[int] = []  # of the requests that are unanswered
        self.is_closing = False

    def check(self, size: int) -> None:
        """Raise the refusal that a request of `size` bytes would get now."""
        most = self._options.max_request_bytes
        if size > most:
            raise HTTPException(413, f"the request is over the limit of {most:,} bytes")
        self.check_open()
        if len(self.sizes) >= self._options.max_requests or sum(self.sizes) + size > LARGEST_AT_ONCE * most:
            raise HTTPException(429, "the server is busy: try again shortly", {"Retry-After": "1"})

    def check_open(self) -> None:
        if self.is_closing:
            raise HTTPException(503, "the server is shutting down")

    @contextmanager
    def admitted(self, size: int) -> Iterator[None]:
        self.check(size)
        self.sizes.append(size)
        try:
            yield
        finally:
            self.sizes.remove(size)
