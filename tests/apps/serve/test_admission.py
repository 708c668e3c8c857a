"""Limits, hang-ups and the end of a server, with a real search that a test holds up."""

import socket
import threading
from urllib.parse import urlencode, urlsplit

import pytest
import torch

from hf_lengthreward.apps.serve.server import bound_socket, warn_if_exposed
from hf_lengthreward.apps.serve.service import Service
from hf_lengthreward.apps.serve.settings import ServerOptions
from hf_lengthreward.errors import InputError
from tests.apps.serve.conftest import PAIR, sent
from tests.text.crowd import PATIENCE, Crowd, until
from tests.tiny import tiny_model, tiny_texts, tiny_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:the target language")
TEXTS = tiny_texts(4)


@pytest.fixture
def service():
    options = {"source_lang": "en", "target_lang": "de", "faithful": False, "min_new_tokens": 3, "max_new_tokens": 6}
    return Service.of(tiny_model(), tiny_tokenizer(), None, **options)


@pytest.fixture
def crowd(service, monkeypatch):
    return Crowd(service.translator.model, monkeypatch)


def test_requests_share_a_batch_and_one_past_the_limit_gets_429(serve, service, crowd):
    server = serve(service, max_requests=3)
    accepted = [crowd.hold(server.translate, TEXTS[0]), *(crowd.queue(server.translate, text) for text in TEXTS[1:3])]
    refused = server.translate(TEXTS[3])
    assert (refused.status_code, refused.headers["Retry-After"], *refused.json()) == (429, "1", "error")
    assert server.get("/health").ok
    replies = [reply.json()["translatedText"] for reply in crowd.results(*accepted)]
    assert crowd.sizes == [1, 2] and replies == service.translator(TEXTS[:3])
    assert server.translate(TEXTS[3]).ok


def test_large_requests_fill_the_queue_sooner(serve, service, crowd):
    server, large = serve(service, max_request_bytes=1000), "w5" + " " * 850
    accepted = [crowd.hold(server.translate, large), *(crowd.queue(server.translate, large) for _ in range(3))]
    assert server.translate(large).status_code == 429
    assert all(reply.ok for reply in crowd.results(*accepted, crowd.queue(server.translate, "w5")))


def test_a_request_over_the_limit_gets_413_before_it_has_been_sent(serve, service):
    server = serve(service, max_request_bytes=100)
    for headers, body in [("Content-Length: 101", ""), ("Transfer-Encoding: chunked", f"65\r\n{'a' * 101}\r\n")]:
        with sent(server, headers, body) as client:
            assert client.recv(12) == b"HTTP/1.1 413"
    assert server.post(params={"q": "w5 " * 40} | PAIR).status_code == 413


def test_a_client_that_hangs_up_costs_no_further_step(serve, service, crowd):
    server, body = serve(service), urlencode({"q": TEXTS[0]} | PAIR)
    running = crowd.hold(sent, server, f"Content-Length: {len(body)}", body).result(PATIENCE)
    with running, sent(server, f"Content-Length: {len(body)}", body), sent(server, "Content-Length: 9", "q="):
        until(crowd.waiting)
    until(lambda: not server.state.admission.sizes and not crowd.waiting())
    assert server.get("/health").ok  # so the event loop has passed the cancellations on
    crowd.go_on.set()
    until(lambda: "hf_lengthreward" not in [thread.name for thread in threading.enumerate()])
    until(lambda: not crowd.scheduler._running)
    assert crowd.steps == [(1, 1)]


def test_a_server_that_is_told_to_stop_finishes_what_it_has_accepted(serve, service, crowd):
    server = serve(service)
    text, file = crowd.hold(server.translate, TEXTS[0]), crowd.queue(server.upload, "a.txt", TEXTS[1])
    server.server.should_exit = True
    until(lambda: server.get("/health").status_code == 503)
    assert server.translate(TEXTS[2]).status_code == 503
    text, file = crowd.results(text, file)
    fetched = server.get(urlsplit(file.json()["translatedFileUrl"]).path)
    assert [text.json()["translatedText"], fetched.text.strip()] == service.translator(TEXTS[:2])
    server.thread.join(PATIENCE)
    assert not server.thread.is_alive()


def test_a_text_that_cannot_be_decoded_is_500_and_not_an_empty_translation(serve, service):
    service.translator.model.final_logits_bias.fill_(torch.nan)
    reply = serve(service).translate(TEXTS[0])
    assert reply.status_code == 500 and "could not decode" in reply.json()["error"]


def test_only_a_server_that_is_exposed_with_no_key_warns(caplog):
    warn_if_exposed("0.0.0.0", ServerOptions(api_key="key"))
    with bound_socket(ServerOptions(port=0)) as bound:
        assert bound.getsockname()[0] == "127.0.0.1" and not caplog.messages
    warn_if_exposed("0.0.0.0", ServerOptions())
    assert "set HF_LENGTHREWARD_API_KEY" in caplog.text


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match=r"cannot listen on .* port"):
        bound_socket(ServerOptions(port=taken.getsockname()[1]))
