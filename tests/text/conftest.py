import pytest

from hf_lengthreward import engine
from hf_lengthreward.candidates import Candidate, Candidates, SentenceCandidates
from hf_lengthreward.text import Translator
from tests.tiny import tiny_model, tiny_tokenizer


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

        def decode(model, requests, search, on_done=lambda places: None, **_):
            sentences = []
            for request in requests:
                assert len(request.source) <= limit
                answer = script(tokenizer.decode(request.source, skip_special_tokens=True))
                found = [candidate(answer)] if isinstance(answer, str) else [candidate(*each) for each in answer]
                own = candidate(*plain) if plain else found[0]
                sentences.append(SentenceCandidates(tuple(found), len(request.source), plain=own))
            on_done(range(len(requests)))
            return Candidates(tuple(sentences), search, None if search.replayable else search.scorer)

        monkeypatch.setattr(engine, "decode", decode)
        return Translator(tiny_model("t5"), tokenizer, **{"word_reward": 0.0} | options)

    return make
