import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError

import pytest
import requests
from libretranslatepy import LibreTranslateAPI

from hf_lengthreward import Translator, load_model
from tests.text.crowd import PATIENCE, until
from tests.tiny import tiny_texts

PREFIX = "translate English to German: "


@pytest.mark.skipif(os.name == "nt", reason="needs SIGTERM")
def test_a_published_client_uses_a_real_server_which_logs_no_text_and_ends_on_sigterm(model_folder, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HF_LENGTHREWARD_API_KEY", "key")
    options = ["--model", model_folder, "--prefix", PREFIX, "--max-new-tokens", "6", "--device", "cpu"]
    command = [sys.executable, "-m", "hf_lengthreward", "serve", *options, "--port", "0", "--max-requests", "1"]
    with subprocess.Popen(command, stderr=subprocess.STDOUT, stdout=subprocess.PIPE, text=True) as server:
        try:
            translator = Translator(
                *load_model(model_folder, device="cpu"), prefix=PREFIX, max_new_tokens=6, faithful=True
            )
            url = next(line for line in server.stdout if line.startswith("listening on")).split()[-1]
            assert url.startswith("http://127.0.0.1:")
            client, texts = LibreTranslateAPI(url, "key"), tiny_texts(30)
            assert [each["code"] for each in client.languages()] == ["en", "de"]
            assert [client.translate(text, "auto", "de") for text in texts[:2]] == translator(texts[:2])
            for status, call in {
                400: lambda: client.translate("w5", "en", "es"),
                403: lambda: LibreTranslateAPI(url, "wrong").translate("w5", "en", "de"),
                501: lambda: client.detect("w5"),
            }.items():
                with pytest.raises(HTTPError, match=f"HTTP Error {status}"):
                    call()

            fields = {"source": "en", "target": "de", "api_key": "key"}
            upload = {"file": ("a.json", '{"secret": "w5 w6 w7 w8 w9 w10 w11 w12 w13 w14 w15 w16 w17 w18 w19"}')}
            reply = requests.post(f"{url}/translate_file", data=fields, files=upload).json()
            assert "key secret" in reply["flags"] and reply["translatedFileUrl"].startswith(url)
            assert "secret" in requests.get(reply["translatedFileUrl"]).json()
            assert requests.post(f"{url}/translate", params={"q": "secret"} | fields).ok
            with ThreadPoolExecutor() as pool:
                last = pool.submit(requests.post, f"{url}/translate", json={"q": texts} | fields)
                until(lambda: last.done() or requests.post(f"{url}/translate").status_code == 429)
                server.send_signal(signal.SIGTERM)
                assert len(last.result().json()["translatedText"]) == len(texts)
            assert server.wait(PATIENCE) == 0
            assert "secret" not in server.stdout.read()
        finally:
            server.kill()


def test_serve_refuses_what_cannot_work_before_it_loads_a_model(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "needs the extra hf-lengthreward[serve]" in cli("serve --model none").err
