from pathlib import Path

import pytest

from hf_lengthreward import InputError, Translator, load_model, translate_file
from hf_lengthreward.text.terms import Glossary
from tests.apps.cli.conftest import model_folder  # noqa: F401 (a fixture)
from tests.stub import Stub

TERMS = "oil,Öl\n"


class Listener(Stub):
    def translate(self, texts, **options):
        self.options = options
        return super().translate(texts)


@pytest.mark.parametrize("given_to", ["the call", "the Translator"])
@pytest.mark.parametrize("written", ["output", "review"])
@pytest.mark.parametrize("option", ["glossary", "memory"])
def test_no_output_replaces_a_glossary_or_a_memory(model_folder, option, written, given_to):  # noqa: F811
    Path("in.txt").write_text("oil\n")
    Path("terms.csv").write_text(TERMS, "utf-8")
    own, of_call = ({option: "terms.csv"} if given_to == each else {} for each in ("the Translator", "the call"))
    translator = Translator(*load_model(model_folder), max_new_tokens=4, **own)
    with pytest.raises(InputError, match="would overwrite an input"):
        translate_file(translator, "in.txt", **{"output": "out.txt", written: "./terms.csv"}, **of_call)
    assert Path("terms.csv").read_text("utf-8") == TERMS


def test_no_output_replaces_a_file_of_the_model(model_folder):  # noqa: F811
    Path("en.json").write_text('{"a": "oil"}')
    with pytest.raises(InputError, match="would overwrite an input"):
        translate_file(Translator(*load_model(model_folder)), "en.json", Path(model_folder, "config.json"))


@pytest.mark.parametrize("saved_as", ["cp1252", "utf-8"])
def test_the_encoding_serves_a_glossary_and_a_memory_that_are_not_utf8(saved_as):
    Path("in.txt").write_text("café oil\n", "cp1252")
    Path("terms.csv").write_text(TERMS, saved_as)
    translate_file(stub := Listener(), "in.txt", "out", encoding="cp1252", glossary="terms.csv", memory="terms.csv")
    assert stub.options["glossary"].digest() == Glossary.of({"oil": "Öl"}).digest()
    assert stub.options["memory"].get("oil") == "Öl"
