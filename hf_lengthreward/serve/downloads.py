"""`Downloads`: translated files that wait for their clients, in memory."""

import asyncio
import secrets
from dataclasses import dataclass

KEPT_SECONDS = 600
MOST_BYTES = 64_000_000  # past either of these, the oldest files go
MOST_FILES = 1000


@dataclass
class Download:
    name: str
    content: bytes
    expiry: asyncio.TimerHandle
    is_fetched: bool = False


class Downloads:
    """Used from the event loop alone."""

    def __init__(self) -> None:
        self._files: dict[str, Download] = {}

    def add(self, name: str, content: bytes) -> str:
        """The file's name in its URL. Nobody can guess it, so a download needs no key."""
        while self._files and (
            len(self._files) >= MOST_FILES
            or sum(len(each.content) for each in self._files.values()) + len(content) > MOST_BYTES
        ):
            self._remove(next(iter(self._files)))
        token = f"{secrets.token_hex(16)}.{name.rpartition('.')[2].lower()}"
        expiry = asyncio.get_running_loop().call_later(KEPT_SECONDS, self._remove, token)
        self._files[token] = Download(name, content, expiry)
        return token

    def fetch(self, token: str) -> Download | None:
        if download := self._files.get(token):
            download.is_fetched = True
        return download

    @property
    def are_all_fetched(self) -> bool:
        return all(download.is_fetched for download in self._files.values())

    def _remove(self, token: str) -> None:
        self._files.pop(token).expiry.cancel()
