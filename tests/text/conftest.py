from functools import cache, partial

import pytest

from hf_lengthreward import Translator
from hf_lengthreward.core import engine
from hf_lengthreward.core.candidates import Candidate, Candidates, SentenceCandidates
from tests.tiny import tiny_model, tiny_tokenizer
from tests.tiny_marian import marian_tokenizer


@pytest.fixture(scope="module")
def model():
    return tiny_model("marian")


@pytest.fixture
def tokenizer():
    return tiny_tokenizer()


@pytest.fixture(params=["t5", "marian", "marian with two vocabularies"])
def any_scripted(request, scripted):
    """`scripted`, on each kind of tokenizer."""
    return partial(scripted, kind=request.param)


@cache
def _marian_model():
    return tiny_model("marian", vocab_size=800, max_position_embeddings=1024)


@pytest.fixture
def scripted(monkeypatch):
    """Make a Translator of any text, by default a byte to a token, whose search answers `script(source)`.

    A script returns one text, or a list of (text, log_prob) or (text, log_prob, cut). `plain`, Transformers' own
    output, is by default the first of them.
    """
    from transformers import ByT5Tokenizer

    def make(script, limit=1000, plain=None, kind="t5", tags=(), **options):
        if kind == "t5":
            tokenizer, model = ByT5Tokenizer(model_max_length=limit), tiny_model("t5")
        else:
            tokenizer = marian_tokenizer(tags, separate_vocabs=kind != "marian", model_max_length=limit)
            model = _marian_model()

        def read(ids):
            if kind == "t5":
                return tokenizer.decode(ids, skip_special_tokens=True)
            pieces = {token: piece for piece, token in tokenizer.encoder.items()}
            return "".join(pieces[token] for token in ids[:-1]).replace("▁", " ").strip()

        def candidate(text, log_prob=-1.0, cut=False):
            return Candidate(tuple(tokenizer(text_target=f" {text}"[kind == "t5" :]).input_ids), log_prob, cut)

        def decode(model, requests, search, on_done=lambda places: None, **_):
            sentences = []
            for request in requests:
                assert len(request.source) <= limit
                answer = script(read(request.source))
                found = [candidate(answer)] if isinstance(answer, str) else [candidate(*each) for each in answer]
                own = candidate(*plain) if plain else found[0]
                sentences.append(SentenceCandidates(tuple(found), len(request.source), plain=own))
            on_done(range(len(requests)))
            return Candidates(tuple(sentences), search, None if search.replayable else search.scorer)

        monkeypatch.setattr(engine, "decode", decode)
        return Translator(model, tokenizer, **{"word_reward": 0.0} | options)

    return make
