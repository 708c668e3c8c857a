import re
from pathlib import Path

import pytest
import transformers as tf

import hf_lengthreward as hlr
from tests.models import tiny_batch, tiny_model, tiny_texts, tiny_tokenizer

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/generate.md", "docs/certify.md"])
def test_the_python_examples_run(page, monkeypatch):
    monkeypatch.setattr(tf.AutoModelForSeq2SeqLM, "from_pretrained", lambda name: tiny_model())
    monkeypatch.setattr(tf.AutoTokenizer, "from_pretrained", lambda name: tiny_tokenizer())
    model = hlr.enable(tiny_model())
    model.generation_config.max_length = 12
    names = {"__name__": __name__, "model": model, "tokenizer": tiny_tokenizer(), "batch": tiny_batch(2)}
    names |= {"sources": tiny_texts(6), "references": tiny_texts(6, seed=1)}
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
