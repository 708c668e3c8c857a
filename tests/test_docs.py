import os
import re
import shlex
import sys
from functools import partial
from pathlib import Path

import pytest
import transformers as tf
from huggingface_hub import constants

import hf_lengthreward as hlr
from hf_lengthreward.apps.cli.main import build_parser
from hf_lengthreward.apps.serve.settings import ServerOptions
from hf_lengthreward.core.config import data
from hf_lengthreward.core.declarations import options_of
from hf_lengthreward.core.options import OPTIONS, flag
from hf_lengthreward.documents.formats.document import DocumentOptions
from tests.core.config.conftest import hub, module_cache  # noqa: F401 (fixtures)
from tests.core.config.server import TOKEN
from tests.examples import blocks, run_console, run_pycon
from tests.tiny import tiny_batch, tiny_texts, tiny_tokenizer
from tests.tuning.callback.training import marian, tokenised

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def small_model(*_, **__):
    model = marian()
    model.generation_config.max_length = 12
    return model


@pytest.mark.download
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "pycon", "console")], ids=lambda p: p.name)
def test_the_examples_give_the_output_that_is_shown(page, monkeypatch, tmp_path, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(data, "_warned", set())
    model, tokenizer = hlr.load_model("google-t5/t5-small", device="cpu")
    names = {"__name__": __name__, "hlr": hlr, "model": model, "tokenizer": tokenizer}
    for language, text in blocks(page, "pycon", "console"):
        run_pycon(text, names) if language == "pycon" else run_console(text, capfd)


@pytest.mark.download
def test_the_readmes_first_command_prints_what_is_shown(monkeypatch, tmp_path, capfd):
    monkeypatch.chdir(tmp_path)
    (_, command), (_, shown), *_ = blocks(ROOT / "README.md", "sh", "text")
    run_console(f"$ {command.removeprefix('pip install . && ')}{shown}", capfd)


def test_an_example_with_another_output_fails(capfd):
    with pytest.raises(AssertionError):
        run_pycon(">>> 1 + 1\n3\n", {})
    with pytest.raises(AssertionError):
        run_console("$ echo one\ntwo\n", capfd)


@pytest.mark.usefixtures("hub", "module_cache")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_examples_run(page, monkeypatch, tmp_path):
    """Those that train or push, and show no output: on a tiny model and a local Hub."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setattr(tf.AutoModelForSeq2SeqLM, "from_pretrained", small_model)
    monkeypatch.setattr(tf.AutoTokenizer, "from_pretrained", lambda name: tiny_tokenizer())
    monkeypatch.setattr(hlr, "load_model", lambda name: (small_model(), tiny_tokenizer()))
    monkeypatch.setattr(tf, "Seq2SeqTrainingArguments", partial(tf.Seq2SeqTrainingArguments, use_cpu=True))
    hlr.LengthConfig(hlr.WordRewardScorer(0.5)).save_pretrained("tuned")
    sources, references = tiny_texts(6), tiny_texts(6, seed=1)
    names = {"__name__": __name__, "hlr": hlr, "model": small_model(), "tokenizer": tiny_tokenizer()}
    names |= {"batch": tiny_batch(2), "texts": sources[:3], "sources": sources, "references": references}
    names |= dict.fromkeys(("train", "dev"), tokenised(sources, references))
    for _, example in blocks(page, "python"):
        exec(example, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_parse_and_the_flags_in_the_text_exist(page):
    parser, text = build_parser(), "\n".join(text for _, text in blocks(page, "sh")).replace("\\\n", " ")
    text = text.replace("$NEWS", "--source news.en --reference news.de")
    for command in re.findall(r"(?:^hf-|&& hf-|-m hf_)lengthreward (.*)", text, re.MULTILINE):
        assert parser.parse_args(shlex.split(command, comments=True)).run
    sources = "".join(
        path.read_text("utf-8") for top in ("hf_lengthreward", "recipes") for path in (ROOT / top).rglob("*.py")
    )
    sources += "".join(
        f'"{flag(name)}"' for name in (*OPTIONS, *options_of(DocumentOptions), *options_of(ServerOptions))
    )
    # Other toolkits' flags are not ours, and the classical recipe makes its own from a dataclass.
    ours = re.sub(r"(?ms)^## (Other toolkits|Classical decoding).*?(?=^## |\Z)", "", page.read_text(encoding="utf-8"))
    flags = set(re.findall(r"`(?:--no(?=-)|-)(-[a-z][a-z0-9-]*)", ours)) - {"-help"}
    assert [each for each in flags if f'"-{each}"' not in sources] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
