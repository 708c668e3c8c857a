"""The server's life: its socket, its log, and an end that lets it finish what it has accepted."""

import asyncio
import ipaddress
import logging
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn

from hf_lengthreward.errors import InputError

from .settings import KEY_VARIABLE, ServerOptions

logger = logging.getLogger(__name__)

LAST_SECONDS = 5  # once all is translated: for clients to fetch their files, and again for them to read their replies


def bound_socket(options: ServerOptions) -> socket.socket:
    """It does not listen yet, so a load balancer is refused until the model is loaded."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(options.host, options.port, type=socket.SOCK_STREAM)[0]
        bound = socket.socket(family, kind, protocol)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(address)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {options.host}, port {options.port}: {error}") from None
    warn_if_exposed(bound.getsockname()[0], options)
    return bound


def warn_if_exposed(address: str, options: ServerOptions) -> None:
    if not options.api_key and not ipaddress.ip_address(address).is_loopback:
        logger.warning("anyone who can reach %s can use this server: set %s to ask for a key", address, KEY_VARIABLE)


def run_server(app: Any, bound: socket.socket) -> None:
    """Until SIGTERM or Ctrl-C. The signal is raised again at the end."""
    with _no_texts_in_the_log():
        PatientServer(app).run([bound])


class PatientServer(uvicorn.Server):
    def __init__(self, app: Any) -> None:
        # The access log would have the texts of clients that put them in the URL.
        logs: dict[str, Any] = {"log_config": None, "access_log": False}
        super().__init__(uvicorn.Config(app, lifespan="off", timeout_graceful_shutdown=LAST_SECONDS, **logs))
        self._state = app.state

    async def startup(self, sockets: Any = None) -> None:
        await super().startup(sockets)
        host, port, *_ = sockets[0].getsockname()
        logger.info("listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)

    async def shutdown(self, sockets: Any = None) -> None:
        """uvicorn would close the socket at once, and nobody could fetch a file that is still being translated."""
        state = self._state
        state.admission.is_closing = True
        logger.info("stopping: finishing %d request(s)", len(state.admission.sizes))
        await self._until(lambda: not state.admission.sizes)
        deadline = time.monotonic() + LAST_SECONDS
        await self._until(lambda: state.downloads.are_all_fetched or time.monotonic() > deadline)
        await super().shutdown(sockets)

    async def _until(self, is_done: Callable[[], bool]) -> None:
        while not is_done() and not self.force_exit:  # a second Ctrl-C
            await asyncio.sleep(0.05)


@contextmanager
def _no_texts_in_the_log() -> Iterator[None]:
    """The library's notes quote keys and cells of a file, and the form parser's quote bytes of a request."""
    ours = logging.getLogger(__package__)
    levels = {ours: ours.getEffectiveLevel()}
    levels |= {logging.getLogger(name): logging.CRITICAL for name in ("hf_lengthreward", "python_multipart")}
    before = {each: each.level for each in levels}
    for each, level in levels.items():
        each.setLevel(level)
    try:
        yield
    finally:
        for each, level in before.items():
            each.setLevel(level)
