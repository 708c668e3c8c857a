"""A small tokenizer that is built as opus-mt's are: two SentencePiece models that cut the same word differently."""

import io
import json
import string
import tempfile
from functools import cache
from pathlib import Path

import sentencepiece
import transformers as tf

from tests.tiny import EOS, PAD, UNK

SAMPLE = Path(__file__).parent.parent / "hf_lengthreward" / "apps" / "sample"
CHINESE = ["我在北京工作", "他住在北京", "北京的天气很好", "我们喜欢猫", "我的猫在睡觉", "这只猫很小", "在北京的朋友"]
# It has no typographic punctuation but for guillemets, which the shared tests use.
CHARACTERS = string.ascii_letters + string.digits + string.punctuation + "äöüßÄÖÜéè«»水"
_FOLDER = tempfile.TemporaryDirectory()


@cache
def _segmenter(side):
    lines = (
        (SAMPLE / f"sample.{side}").read_text(encoding="utf-8").translate(dict.fromkeys(map(ord, "’„“–"))).splitlines()
    )
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*lines, *CHINESE * 5, " ".join(CHARACTERS)]),
        model_writer=trained,
        vocab_size=400,
        hard_vocab_limit=False,
        character_coverage=1,
        minloglevel=2,
    )
    (path := Path(_FOLDER.name, f"{side}.spm")).write_bytes(trained.getvalue())
    model = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    return str(path), [model.id_to_piece(token) for token in range(3, model.get_piece_size())]


def marian_tokenizer(tags=(), separate_vocabs=False, **options):
    """With two vocabularies, the source's padding token has the number of one of the target's pieces."""
    (source, source_pieces), (target, target_pieces) = _segmenter("en"), _segmenter("de")
    special = [name for _, name in sorted({PAD: "<pad>", EOS: "</s>", UNK: "<unk>"}.items())]
    vocabularies = [[*special, *tags, *source_pieces, *target_pieces]]
    if separate_vocabs:
        own = [*source_pieces[:50], "<pad>", *source_pieces[50:], *tags]
        vocabularies = [["<s>", *special[1:], *own], [*special, *target_pieces[::-1]]]
    paths = []
    for pieces in vocabularies:
        paths.append(tempfile.mkstemp(".json", dir=_FOLDER.name)[1])
        Path(paths[-1]).write_text(json.dumps({piece: token for token, piece in enumerate(dict.fromkeys(pieces))}))
    return tf.MarianTokenizer(source, target, *paths, separate_vocabs=separate_vocabs, **options)
