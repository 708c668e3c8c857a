"""`hf-lengthreward serve` as a process of its own on a free local port, and a client for it."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any

import psutil

T5, PREFIX = "google-t5/t5-small", "translate English to German: "
PAIR = {"source": "en", "target": "de"}


@dataclass(frozen=True)
class LocalServer:
    process: psutil.Process
    port: int

    def connect(self) -> "closing[HTTPConnection]":
        return closing(HTTPConnection("127.0.0.1", self.port))

    def ask(self, path: str, body: bytes | None = None, media_type: str = "application/json") -> tuple[int, bytes]:
        """The status and the reply, over a new connection."""
        with self.connect() as connection:
            connection.request("GET" if body is None else "POST", path, body, {"Content-Type": media_type})
            reply = connection.getresponse()
            return reply.status, reply.read()

    def translate(self, text: str) -> str:
        return json.loads(self.ask("/translate", body_for(text))[1])["translatedText"]


def body_for(q: Any, **fields: Any) -> bytes:
    return json.dumps({"q": q} | PAIR | fields).encode()


@contextmanager
def local_server(model: str, *options: str) -> Iterator[LocalServer]:
    own = ["--model", model, "--prefix", PREFIX, "--device", "cpu", "--fast", "--port", "0", *options]
    command = [sys.executable, "-m", "hf_lengthreward", "serve", *own]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            url = next(line for line in process.stderr if line.startswith("listening on"))
            yield LocalServer(psutil.Process(process.pid), int(url.rpartition(":")[2]))
        finally:
            process.terminate()
            log = process.communicate()[1]
            print(f"The server ended with status {process.returncode}. Its log: {log.strip()}", file=sys.stderr)
