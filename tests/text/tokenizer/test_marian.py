"""opus-mt's tokenizer, with a segmenter for each side and one vocabulary or two."""

import pickle
from itertools import pairwise

import pytest
import torch
from transformers.modeling_outputs import Seq2SeqLMOutput

from hf_lengthreward import InputError, Translator, enable, load_model
from hf_lengthreward.core.search.pruning import LEAST_SHARE
from tests.tiny import EOS, tiny_model
from tests.tiny_marian import CHINESE, SAMPLE, marian_tokenizer

KINDS = ["marian", "marian with two vocabularies"]
TAGS = [f">>{code}<<" for code in ("por", "pob", "cmn", "cmn_Hans", "cmn_Hant", "fra")]


def real(separate_vocabs=False, **options):
    model = tiny_model("marian", vocab_size=800, share_encoder_decoder_embeddings=not separate_vocabs)
    tokenizer = marian_tokenizer(separate_vocabs=separate_vocabs)
    with torch.no_grad():
        model.final_logits_bias[0, len(tokenizer.decoder) :] = -1e4
    return Translator(model, tokenizer, **options), tokenizer


@pytest.mark.parametrize("kind", KINDS)
def test_text_survives_a_round_trip(scripted, kind):
    lines = [line for side in ("en", "de") for line in (SAMPLE / f"sample.{side}").read_text("utf-8").splitlines()]
    lines = [line for line in [*lines, *CHINESE] if not {*"’„“–"} & {*line}]
    assert scripted(str, kind=kind)(lines) == lines


@pytest.mark.parametrize("kind", KINDS)
def test_typographic_punctuation_is_read_as_ascii_and_any_other_unknown_character_is_flagged(scripted, kind):
    translator = scripted(lambda source: source.replace("<unk>", ""), kind=kind, faithful=False)
    results = translator.translate(["I don’t know.", "“No” – he said…", "A ☃ melts", "¿Why", "我在龘工作"])
    assert [each.text for each in results[:2]] == ["I don't know.", '"No" - he said...']
    assert ["unknown_token" in each.flags for each in results] == [False, False, True, True, True]


def test_a_character_that_the_vocabulary_lacks_does_not_hide_the_rest_of_a_chinese_sentence(scripted):
    seen = []
    translator = scripted(lambda text: seen.append(text) or text.replace("<unk>", ""), kind="marian", faithful=True)
    assert (translator(["我在龘工作"]), seen[-1]) == (["我在龘工作"], "我在X1工作")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tags", [(), TAGS])
def test_only_the_models_own_tags_are_tags(scripted, kind, tags):
    translator = scripted(
        lambda source: source.replace(">>fra<<", "fr:"), kind=kind, tags=tags, target_lang="none", faithful=False
    )
    assert translator([">>Do not open the door<<", ">>deu<< Go"]) == [">>Do not open the door<<", ">>deu<< Go"]
    if tags:
        assert translator([">>fra<< >>Stop<< now"]) == ["fr: >>Stop<< now"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("given", "tag"),
    {"pt-BR": "pob", "pt": "por", "pt-PT": "por", "zh-TW": "cmn_Hant", "zh_CN": "cmn_Hans", "French": "fra"}.items(),
)
def test_a_language_picks_its_tag(scripted, kind, given, tag):
    assert scripted(lambda source: source[2:], kind=kind, tags=TAGS, target_lang=given)(["Go"]) == [f"{tag}<< Go"]


def test_another_script_is_refused_with_the_models_tags(scripted):
    with pytest.raises(InputError, match=r"did you mean zho_Hans\? It has fra, zho_Hans"):
        scripted(str, kind="marian", tags=[">>zho_Hans<<", ">>fra<<"], target_lang="zh_TW")


def test_a_lines_own_tag_chooses_its_typography(scripted):
    translator = scripted(lambda _: "Quoi?", kind="marian", tags=TAGS, target_lang="por", faithful=True)
    assert translator(["What?", ">>fra<< What?"]) == ["Quoi?", "Quoi\xa0?"]


@pytest.mark.parametrize("separate_vocabs", [False, True])
def test_the_copy_guard_prunes_a_copy_in_the_targets_tokens(separate_vocabs, tmp_path):
    """The model is made to prefer a copy, which starts with a token that greedy search does not take."""
    source = "The water supply will be switched off on Thursday morning."
    translator, tokenizer = real(separate_vocabs, max_new_tokens=60, word_reward=0.0)
    copy, other = (tokenizer(text_target=text).input_ids for text in (source, "Das Wasser bleibt am Donnerstag aus."))
    assert len({*pairwise(copy)} & {*pairwise(tokenizer(source).input_ids)}) < LEAST_SHARE * len(copy)

    def forward(decoder_input_ids, **_):
        """After its start, the copy costs nothing. The translation loses a tenth at each step, to dead ends."""
        odds = torch.full((len(decoder_input_ids), 1, 800), 1e-9)
        odds[..., EOS] = 1e-20
        for row, (_, *ids) in enumerate(decoder_input_ids.tolist()):
            if copy[: len(ids)] == ids and len(ids) < len(copy):
                odds[row, 0, copy[len(ids)]] += 0.4
            if other[: len(ids)] == ids and len(ids) < len(other):
                odds[row, 0, other[len(ids)]] += 0.9
                odds[row, 0, 700:] = 0.001
        return Seq2SeqLMOutput(logits=odds.log())

    translator.model.forward, translator.model.generation_config.use_cache = forward, False
    guarded = Translator(translator.model, tokenizer, copy_guard=True, max_new_tokens=60, word_reward=0.0)
    assert translator([source]) == [source]
    assert guarded([source]) == ["Das Wasser bleibt am Donnerstag aus."]
    if not separate_vocabs:
        tokenizer.save_pretrained(tmp_path)
        translator.model.config.name_or_path = str(tmp_path)
        options = {"num_beams": 4, "max_new_tokens": 60, "word_reward": 0.0, "copy_guard": True}
        assert (
            enable(translator.model).generate(**tokenizer(source, return_tensors="pt"), **options)[0, 1:].tolist()
            == other
        )


@pytest.mark.parametrize("separate_vocabs", [False, True])
def test_a_chinese_word_is_banned_inside_any_sentence(separate_vocabs):
    translator, tokenizer = real(separate_vocabs, bad_words=["北京", "猫"])
    for sentence in CHINESE:
        ids = tuple(tokenizer(text_target=sentence).input_ids)
        runs = {ids[start:end] for start in range(len(ids)) for end in range(len(ids) + 1)}
        assert bool(runs & {*translator.config.bad_words_ids}) == ("北京" in sentence or "猫" in sentence)


def test_a_chinese_term_is_forced_with_no_space_before_it():
    translator, tokenizer = real(glossary={"dog": "工作"}, max_new_tokens=20)
    ways = [tokenizer.convert_ids_to_tokens(list(ids)) for ids in translator._codec.spellings(["工作"])]
    assert sorted("".join(pieces) for pieces in ways) == ["▁工作", "工作"]
    assert "工作" in translator(["The dog"])[0]


def test_outputs_are_the_tokenizers_own_and_a_translator_can_be_pickled():
    translator, tokenizer = real(max_new_tokens=12, bad_words_ids=[[2]])
    texts = ["The water is cold.", "Das Haus ist alt."]
    expected = [tokenizer.decode(line.plain.tokens, skip_special_tokens=True) for line in translator.candidates(texts)]
    assert translator(texts) == pickle.loads(pickle.dumps(translator))(texts) == expected


def test_a_model_with_only_a_sentencepiece_file_loads(tmp_path):
    tiny_model("t5", vocab_size=800).save_pretrained(tmp_path)
    (tmp_path / "spiece.model").write_bytes(marian_tokenizer().spm_source.serialized_model_proto())
    _, tokenizer = load_model(tmp_path)
    assert tokenizer.decode(tokenizer("The water").input_ids, skip_special_tokens=True) == "The water"
