import pytest

from hf_lengthreward import generation
from hf_lengthreward.candidates import Candidate, Candidates, SentenceCandidates
from hf_lengthreward.translation import Translator
from tests.models import tiny_model, tiny_tokenizer


@pytest.fixture(scope="module")
def model():
    return tiny_model("marian")


@pytest.fixture
def tokenizer():
    return tiny_tokenizer()


@pytest.fixture
def scripted(monkeypatch):
    """Make a Translator of any text, a byte to a token, whose search answers `script(source)`.

    A script returns one text, or a list of (text, log_prob) or (text, log_prob, cut). `plain`, Transformers' own
    output, is by default the first of them.
    """
    from transformers import ByT5Tokenizer

    def make(script, limit=1000, plain=None, **options):
        tokenizer = ByT5Tokenizer(model_max_length=limit)

        def candidate(text, log_prob=-1.0, cut=False):
            return Candidate(tuple(tokenizer(text).input_ids), log_prob, cut)

        def find_candidates(model, inputs, config, replayable=False, **_):
            sentences = []
            for ids, mask in zip(inputs["input_ids"], inputs["attention_mask"], strict=True):
                assert mask.sum() <= limit
                answer = script(tokenizer.decode(ids, skip_special_tokens=True))
                found = [candidate(answer)] if isinstance(answer, str) else [candidate(*each) for each in answer]
                sentences.append(
                    SentenceCandidates(tuple(found), int(mask.sum()), plain=candidate(*plain) if plain else found[0])
                )
            return Candidates(tuple(sentences), config.settings(), None if replayable else config.scorer)

        monkeypatch.setattr(generation, "find_candidates", find_candidates)
        return Translator(tiny_model("t5"), tokenizer, **{"word_reward": 0.0} | options)

    return make
