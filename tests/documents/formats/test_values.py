import json

import pytest

from hf_lengthreward.documents.formats.values import is_value

VALUES = [
    *("true", "false", "null", "12", "-1.5e3", "16px", "#ff00aa", "v1.2.0-beta", "2024-01-01T10:00:00Z", "rtl"),
    *("https://example.com/open-house", "help@example.com", "/account/settings", "./door.png", "img/red-door.svg"),
    *("text/html", "MAX_SIZE", "pt-BR", "arrow_back", "%Y-%m-%d", "%B %-d, %Y", "%n %u"),
]
TEXTS = ["True", "None", "yes", "off", "open", "sign-in", "and/or", "/month", "5 min", "OK", "%s files", "face"]


@pytest.mark.parametrize("kind", ["json", "yaml"])
def test_a_value_that_programs_read_stays(run, kind):
    stub, output, flags = run(kind, json.dumps(VALUES + TEXTS), lambda text: f"{text}!")
    assert (stub.asked, json.loads(output)[: len(VALUES)], flags) == (TEXTS, VALUES, {})


def test_one_word_is_a_value_only_under_a_key_that_names_one(read):
    values = {"type": "string", "icon": "arrow-left", "buttonColor": "red", "user_id": "guest"}
    texts = {"size": "size", "file_type": "type", "color": "Colour", "mode": "dark mode", "unit": "hour"}
    assert read("json", json.dumps(values | texts)).asked == list(texts.values())
    assert read("properties", "cache.enabled=true\nui.theme=dark\nlabel=dark room").asked == ["dark room"]


def test_yes_or_off_is_a_value_only_under_the_key_of_a_switch():
    assert all(map(is_value, ["enabled", "debug", "showMenu", "app.is_admin"], ["True", "off", "yes", "None"]))
    assert not any(map(is_value, ["confirm", "yes", "required"], ["Yes", "Yes", "Required"]))
