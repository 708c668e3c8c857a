import pytest

from hf_lengthreward.core.options import Task
from hf_lengthreward.text.examples import examples_of
from hf_lengthreward.text.splitting import numbered_lines
from hf_lengthreward.text.translator import Translator
from tests.tiny import tiny_model
from tests.tiny_marian import marian_tokenizer


@pytest.mark.parametrize(
    ("source", "reference", "expected"),
    [
        ("It rains. We stay.", "Es regnet. Wir bleiben.", [("It rains.", "Es regnet."), ("We stay.", "Wir bleiben.")]),
        ("It rains. We stay.", "Bei Regen bleiben wir.", [("It rains. We stay.", "Bei Regen bleiben wir.")]),
        ("Open <b>the door</b>.", "Mach <b>die Tür</b> auf.", [("Open the door.", "Mach die Tür auf.")]),
        ("Give {thing} to {name}.", "Gib {name} das {thing}.", [("Give X1 to X2.", "Gib X2 das X1.")]),
        ("Hello, {name}.", "Hallo zusammen.", []),
        ("Hello there.", "Hallo, {name}.", []),
    ],
)
def test_a_pair_is_read_as_in_translating(source, reference, expected):
    tokenizer = marian_tokenizer()
    translator = Translator(tiny_model(vocab_size=len(tokenizer)), tokenizer, source_lang="en", target_lang="de")
    codec, task = translator._codec, Task(faithful=True, split_sentences=True)
    found = examples_of(numbered_lines([source]), numbered_lines([reference]), codec, translator.languages, task)
    assert found == [[(*codec.encode([a]), *codec.target_ids([b])) for a, b in expected]]
