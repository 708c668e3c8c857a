"""What clients of LibreTranslate's API expect."""

import gzip
import tempfile
from urllib.parse import urlsplit

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_lengthreward.apps.serve import app as downloads
from tests.apps.serve.conftest import PAIR
from tests.text.crowd import PATIENCE, until

SUBTITLE = "1\n00:00:01,000 --> 00:00:04,000\n{}\n"


def test_a_text_may_come_as_json_as_a_form_or_in_the_url(serve, service_of):
    server, fields = serve(service_of()), {"q": "Go to the café.\nStop %(who)s now."} | PAIR
    ways = [{"json": fields}, {"data": fields}, {"params": fields}, {"data": fields, "files": {"unused": b""}}]
    ways += [{"data": "&".join(f"{name}={value.replace('%', '%25')}" for name, value in fields.items()).encode()}]
    for way in ways:
        reply = server.post(**way).json()
        assert reply.keys() == {"translatedText", "flags", "confidence"}
        assert (reply["translatedText"], reply["flags"]) == ("Gu tu the café.\nStup %(who)s nuw.", [])
    assert (
        server.translate("Go.", target="fr-CA", format="", api_key="any", alternatives=None).json()["translatedText"]
        == "Gi."
    )


def test_a_list_gets_a_list_in_every_field(serve, service_of):
    server = serve(service_of(lambda source: [("Eins.", -1.0), ("Zwei.", -2.0), ("Drei.", -3.0), ("Vier", -0.1, True)]))
    one = server.translate("Once.", source="auto", alternatives="1").json()
    assert (one["alternatives"], one["detectedLanguage"]) == (["Zwei."], {"language": "en", "confidence": 100})
    reply = server.translate(["Once.", "", "Once upon a time there was a king."], source="auto", alternatives=99).json()
    assert reply["translatedText"] == ["Eins.", "", "Eins."]
    assert reply["alternatives"] == [["Zwei.", "Drei."], [], ["Zwei.", "Drei."]]
    assert reply["detectedLanguage"] == [one["detectedLanguage"]] * 3 and len(reply["confidence"]) == 3
    assert ["short" in flags for flags in reply["flags"]] == [False, False, True]


def test_html_keeps_its_markup_and_text_stays_text(serve, service_of):
    server = serve(service_of())
    page = '<p class="foo">Go &lt;home&gt; now</p><script>foo()</script><img src="o.png" alt="A dog">'
    reply = server.translate([page, " ", "<br>"], format="html", alternatives=2).json()
    translated = page.replace("Go", "Gu").replace("now", "nuw").replace("dog", "dug")
    assert reply["translatedText"] in ([translated, " ", "<br>"], [translated.replace("home", "hume"), " ", "<br>"])
    assert reply["alternatives"] == [[], [], []]


def test_html_with_no_blocks_keeps_its_line_breaks(serve, service_of):
    texts = ["Go <a\nhref=o>on</a>\n\nStop &amp; go\n", "<p>Go\non", "---\ndog: [\n---"]
    reply = serve(service_of()).translate(texts, format="html").json()
    assert reply["translatedText"] == ["Gu <a\nhref=o>un</a>\n\nStup &amp; gu\n", "<p>Gu un", "---\ndug: [\n---"]


def test_a_bad_request_gets_400_and_the_cause(serve, service_of):
    server = serve(service_of())
    as_json = {"headers": {"Content-Type": "application/json"}}
    cases = [
        ({"json": PAIR}, "has no q"),
        ({"json": {"q": ""} | PAIR}, "has no q"),
        ({"data": {"q": "a", "source": "en"}}, "has no target"),
        ({"json": {"q": ["a", 1]} | PAIR}, "q must be a text or a list of texts"),
        ({"json": {"q": "a\ud800"} | PAIR}, "not valid Unicode"),
        ({"json": {"q": "a", "source": "en", "target": "es"}}, "'es' is not a target language"),
        ({"json": {"q": "a", "source": "de", "target": "fr"}}, "'de' is not a source language"),
        ({"json": {"q": "a", "format": "pdf"} | PAIR}, "format is not valid"),
        ({"data": {"q": "a", "alternatives": "some"} | PAIR}, "alternatives is not valid"),
        ({"json": ["a"]}, "must be an object"),
        ({"data": "[" * 100_000, **as_json}, "not valid JSON"),
        ({"data": b"q=\xff"}, "must be in UTF-8"),
        ({"data": "a", "headers": {"Content-Type": "multipart/form-data; boundary=b"}}, "multipart"),
    ]
    for request, cause in cases:
        reply = server.post(**request)
        assert reply.status_code == 400 and reply.json().keys() == {"error"} and cause in reply.json()["error"], cause


def test_any_json_gets_a_translation_or_400(serve, service_of):
    server = serve(service_of())
    values = st.recursive(st.none() | st.integers() | st.text() | st.sampled_from(["html", "auto", "fr"]), st.lists)

    @settings(max_examples=25)
    @given(st.dictionaries(st.sampled_from(["q", "source", "target", "format", "alternatives", "api_key"]), values))
    def check(fields):
        reply = server.post(json={"q": "Go."} | PAIR | fields)
        assert {200: "translatedText", 400: "error"}[reply.status_code] in reply.json()

    check()


def test_a_request_cannot_set_an_option(serve, service_of):
    reply = serve(service_of()).translate("Go home.", protect="Go", prefix="x: ", glossary="terms.csv", model="other")
    assert reply.json()["translatedText"] == "Gu hume."


def test_a_key_is_needed_to_translate_but_not_to_look(serve, service_of):
    server = serve(service_of(), api_key="sésame")
    replies = [server.translate("Go.", api_key=key) for key in ("", "sesame", ["sésame"], "sésame")]
    replies += [server.upload("a.txt", "Go.", api_key=key) for key in ("", "sesame", "sésame")]
    assert [reply.status_code for reply in replies] == [400, 403, 403, 200, 400, 403, 200]
    assert server.get("/frontend/settings").json()["keyRequired"] and server.get("/languages").ok


def test_the_other_routes_answer_or_say_that_they_are_not_offered(serve, service_of):
    server = serve(service_of())
    assert server.get("/health").json() == {"status": "ok"}
    assert server.get("/languages").json() == [
        {"code": "en", "name": "English", "targets": ["de", "fr"]},
        {"code": "de", "name": "German", "targets": []},
        {"code": "fr", "name": "French", "targets": []},
    ]
    assert server.post("/languages").json() == server.get("/languages").json()
    assert requests.head(server.url + "/health", timeout=PATIENCE).status_code == 200
    assert ".srt" in server.get("/frontend/settings").json()["supportedFilesFormat"]
    assert "/spec" in server.get("/").text
    form = server.get("/spec").json()["paths"]["/translate_file"]["post"]["requestBody"]["content"]
    assert form["multipart/form-data"]["schema"]["properties"]["file"]["format"] == "binary"
    refused = [server.post("/detect"), server.post("/suggest"), server.get("/translate"), server.get("/metrics")]
    assert [(each.status_code, *each.json()) for each in refused] == [(s, "error") for s in (501, 403, 405, 404)]
    assert server.post(headers={"Origin": "http://127.0.0.1:1"}).headers["Access-Control-Allow-Origin"] == "*"


def download(server, reply):
    url = reply.json()["translatedFileUrl"]
    assert url.startswith(server.url + "/download_file/")
    return server.get(urlsplit(url).path)


def test_a_file_comes_back_in_its_format_and_nothing_stays_on_disk(serve, service_of, tmp_path, monkeypatch):
    server = serve(service_of(documents={"max_line_chars": 8}))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fetched = download(server, server.upload("../../Mön film.SRT", SUBTITLE.format("Go to our home."), target="fr"))
    assert (
        fetched.text.split() == SUBTITLE.format("Gi ti iur hime.").split()
        and "iur hime" not in fetched.text.split("\n")[2]
    )
    assert fetched.headers["Content-Disposition"] == "attachment; filename*=utf-8''M%C3%B6n%20film_fr.SRT"
    assert download(server, server.upload("en.json", '{"go": "Go on"}')).json() == {"go": "Gu un"}
    assert download(server, server.upload("a.txt", "Go on.\n\nStop.\n")).text == "Gu un.\n\nStup.\n"
    refused = [
        server.upload("a.json", "{"),
        server.upload("a.txt.gz", "a"),
        server.upload("a.txt", gzip.compress(b"Go.")),
        server.post("/translate_file", json={"file": ["a.txt", "Go"]}),
    ]
    assert [reply.status_code for reply in refused] == [400] * 4
    assert refused[0].json()["error"].startswith("upload.json, line 1: not valid JSON")
    assert server.get("/download_file/..%2Fupload.json").status_code == 404
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("limit", "value"), [("KEPT_SECONDS", 0), ("MOST_BYTES", 7), ("MOST_FILES", 1)])
def test_a_download_is_not_kept_for_ever(serve, service_of, monkeypatch, limit, value):
    monkeypatch.setattr(downloads, limit, value)
    server = serve(service_of())
    first, second = (server.upload("a.txt", "Go.") for _ in range(2))
    until(lambda: download(server, first).status_code == 404)
    assert download(server, second).ok == (limit != "KEPT_SECONDS")


def test_an_unforeseen_error_is_500_and_its_message_goes_nowhere(serve, service_of, caplog):
    reply = serve(service_of(float)).translate("A secret.")
    assert (reply.status_code, reply.json()) == (500, {"error": "the translation failed: ValueError"})
    assert "ValueError" in caplog.text and "secret" not in caplog.text
