"""A stand-in for a `Translator`, for tests of files that need no model."""

from types import SimpleNamespace

from hf_lengthreward import Translation
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.text.language.language import Languages
from hf_lengthreward.text.purpose import Purpose


class Stub:
    """`model` is a function of a text, or a table of all texts. It gives a text, or a text and its flags."""

    def __init__(self, model=str, source_lang=None, target_lang=None):
        self.answer = model.__getitem__ if isinstance(model, dict) else model
        self.model = SimpleNamespace(config=SimpleNamespace(name_or_path=""))
        self.languages, self.ranks, self.batch_size = Languages.of(source_lang, target_lang), Ranks(), 512
        self.settings, self.glossary, self.memory = {}, None, None
        self.purpose = Purpose.TRANSLATION
        self.asked, self.limits = [], []

    def variant(self, **_):
        return self

    def identity(self):
        return {}

    def translate(self, texts, max_chars=None, **_):
        self.asked += texts
        self.limits += max_chars or [None] * len(texts)
        answers = [(each, ()) if isinstance(each, str) else each for each in map(self.answer, texts)]
        return [Translation(text, 0.0, 0.0, tuple(flags), confidence=0.1 if flags else 0.9) for text, flags in answers]
