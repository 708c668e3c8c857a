import socket
import threading
from dataclasses import replace

import pytest
import requests

from hf_lengthreward.apps.serve.app import make_app
from hf_lengthreward.apps.serve.server import PatientServer, bound_socket
from hf_lengthreward.apps.serve.service import LanguagePairs, Service
from hf_lengthreward.apps.serve.settings import ServerOptions
from tests.text.conftest import scripted  # noqa: F401 (a fixture)
from tests.text.crowd import PATIENCE, until

PAIR = {"source": "en", "target": "de"}
TO_GERMAN = "translate English to German: "


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


class Running:
    """A server in a thread of this process, on a free port."""

    def __init__(self, service, **options):
        options = ServerOptions(port=0, **options)
        bound, app = bound_socket(options), make_app(service, options)
        self.address, self.state, self.server = bound.getsockname(), app.state, PatientServer(app)
        self.url = "http://{}:{}".format(*self.address)
        self.thread = threading.Thread(target=self.server.run, args=([bound],), daemon=True)
        self.thread.start()
        until(lambda: self.server.started)

    def get(self, path):
        return requests.get(self.url + path, timeout=PATIENCE)

    def post(self, path="/translate", **request):
        return requests.post(self.url + path, timeout=PATIENCE, **request)

    def translate(self, q, **fields):
        return self.post(json={"q": q} | PAIR | fields)

    def upload(self, name, content, **fields):
        return self.post("/translate_file", data=PAIR | fields, files={"file": (name, content)})


def sent(server, headers, body=""):
    client = socket.create_connection(server.address, PATIENCE)
    client.sendall(f"POST /translate HTTP/1.1\r\nHost: test\r\n{headers}\r\n\r\n{body}".encode())
    return client


@pytest.fixture
def serve():
    running = []
    yield lambda service, **options: running.append(Running(service, **options)) or running[-1]
    for each in running:
        each.server.should_exit = each.server.force_exit = True
        each.thread.join(PATIENCE)


def with_other_vowels(source):
    """As a model might: into German, each o becomes an u, and into French an i."""
    task, _, text = source.partition(": ")
    return text.replace("o", "u" if task.endswith("German") else "i")


@pytest.fixture
def service_of(scripted):  # noqa: F811
    def make(script=with_other_vowels, **fields):
        translator = scripted(script, prefix=TO_GERMAN, faithful=True)
        return replace(Service(translator, LanguagePairs(["en"], ["de", "fr"])), **fields)

    return make
