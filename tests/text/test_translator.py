import json
import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import hf_lengthreward as hlr
from hf_lengthreward import Translator, enable, load_model
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.scorers import GNMTScorer, LogProbScorer, WordRewardScorer
from hf_lengthreward.errors import InputError
from tests.text.tokenizer.test_codes import KINDS, make
from tests.tiny import EOS, tiny_model, tiny_texts

TEXTS = tiny_texts(9)


def by_transformers(model, tokenizer, texts, **options):
    outputs = [model.generate(**tokenizer(text, return_tensors="pt"), **options)[0] for text in texts]
    return tokenizer.batch_decode(outputs, skip_special_tokens=True)


@pytest.mark.parametrize("options", [{}, {"length_penalty": 0.0}, {"length_penalty": 2.0}])
@pytest.mark.parametrize("family", ["marian", "t5"])
def test_without_a_correction_it_equals_transformers_one_by_one(tokenizer, family, options):
    model, options = tiny_model(family), options | {"num_beams": 3, "max_new_tokens": 20}
    expected = by_transformers(model, tokenizer, [f"w7 {text}" for text in TEXTS], **options)
    assert len(set(expected)) > 1
    assert Translator(model, tokenizer, prefix="w7 ", batch_size=4, faithful=False, **options)(TEXTS) == expected


def test_one_beam_is_greedy_search(model, tokenizer):
    options = {"num_beams": 1, "max_new_tokens": 20}
    assert Translator(model, tokenizer, faithful=False, **options)(TEXTS) == by_transformers(
        model, tokenizer, TEXTS, **options
    )


def test_replaying_its_candidates_gives_its_translations(model, tokenizer):
    candidates = Translator(model, tokenizer, faithful=False).candidates(["", *TEXTS])
    outputs = []
    for scorer in (LogProbScorer(), WordRewardScorer(4.0), GNMTScorer(1.5)):
        outputs.append(Translator(model, tokenizer, beam_scorer=scorer, faithful=False)(["", *TEXTS]))
        assert [candidate.text for candidate in candidates.best(scorer)] == outputs[-1]
    assert outputs[0] != outputs[1]
    assert [sentence.plain.text for sentence in candidates] == Translator(model, tokenizer, faithful=False)(
        ["", *TEXTS]
    )


def test_scores_are_the_models_log_probability_plus_the_reward(model, tokenizer):
    translator = Translator(model, tokenizer, word_reward=0.5)
    best = translator.candidates(TEXTS).best(WordRewardScorer(0.5))
    for text, candidate, translation in zip(TEXTS, best, translator.translate(TEXTS), strict=True):
        loss = model(**tokenizer(text, return_tensors="pt"), labels=torch.tensor([candidate.tokens])).loss.item()
        assert translation.log_prob == pytest.approx(-loss * len(candidate.tokens), abs=1e-3)
        assert translation.score == pytest.approx(translation.log_prob + 0.5 * len(candidate.tokens))


def test_scores_do_not_depend_on_the_order_of_the_texts_or_on_earlier_calls(model, tokenizer):
    translator = Translator(model, tokenizer, word_reward=0.5, batch_size=4)
    expected = dict(zip(TEXTS, translator.translate(TEXTS), strict=True))
    translator(tiny_texts(3, seed=1))
    shuffled = random.Random(0).sample(TEXTS * 2, 2 * len(TEXTS))
    assert translator.translate(shuffled) == [expected[text] for text in shuffled]


def test_blank_lines_stay_blank_in_place_and_count_as_progress(model, tokenizer):
    translator, steps = Translator(model, tokenizer, batch_size=1), []
    results = translator.translate(["", TEXTS[0], " \t\r", TEXTS[1], "\ufeff", TEXTS[0]], on_progress=steps.append)
    first, second = translator(TEXTS[:2])
    assert [result.text for result in results] == ["", first, " \t\r", second, "\ufeff", first]
    assert [results[i].flags for i in (0, 2, 4)] == [()] * 3
    assert sum(steps) == 6 and len(steps) == 3
    assert translator([]) == [] and len(translator.candidates([])) == 0


@pytest.mark.parametrize("line_break", ["\n", "\r", " \r\n ", "\u2028", "\u2029", "\x85", "\f", "\v", "\x1c"])
def test_a_generated_line_break_becomes_a_space(scripted, line_break):
    assert scripted(lambda _: f"eins{line_break}zwei{line_break}")(["one two"]) == ["eins zwei"]


def test_n_best_lists_are_distinct_and_sorted_and_start_with_the_translation(model, tokenizer):
    translator = Translator(model, tokenizer, word_reward=0.5)
    lists = translator.candidates(TEXTS).n_best(WordRewardScorer(0.5), 3)
    for translation, expected in zip(translator.translate(TEXTS, n_best=3), lists, strict=True):
        assert [entry.text for entry in translation.n_best] == list(dict.fromkeys(c.text for c, _ in expected))
        assert json.loads(json.dumps(translation.to_dict()))["n_best"][0]["text"] == translation.text
    assert "n_best" not in translator.translate(TEXTS[:1])[0].to_dict()


def test_certified_translations_carry_bounds_around_their_score(model, tokenizer):
    translator = Translator(
        model, tokenizer, length_normalization="none", certify=True, max_new_tokens=6, faithful=False
    )
    for translation in translator.translate(TEXTS[:2]):
        assert translation.certificate.lower_bound == pytest.approx(translation.score, abs=1e-4)
        assert translation.to_dict()["certificate"]["certified"] == translation.certificate.certified


def test_it_starts_from_the_config_that_the_model_carries_or_a_folder(tokenizer, tmp_path):
    config = LengthConfig(WordRewardScorer(0.7), num_beams=3, prefix="w9 ")
    config.save_pretrained(tmp_path)
    assert Translator(enable(tiny_model(), config), tokenizer).config == config
    assert Translator(tiny_model(), tokenizer, tmp_path).config == config
    assert Translator(tiny_model(), tokenizer, tmp_path, word_reward=0.1).config.word_reward == 0.1
    assert Translator(tiny_model(), tokenizer).config.num_beams == 4


def test_a_literal_end_token_is_text(model, tokenizer):
    seen = []
    hook = model.get_encoder().embed_tokens.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    try:
        Translator(model, tokenizer)(["w5 </s> w6"])
    finally:
        hook.remove()
    assert seen[0].flatten().tolist().count(EOS) == 1 and 6 in seen[0]


def test_token_lengths_count_the_prefix_and_the_end_token(model, tokenizer):
    translator = Translator(model, tokenizer, prefix="w4 w5 ")
    assert translator.token_lengths(["w6 w7 w8"], target=False) == [6]
    assert translator.candidates(["w6 w7 w8"])[0].source_length == 6
    assert translator.token_lengths(["w6 w7 w8", ""], target=True) == [4, 1]


def test_a_training_model_is_decoded_without_dropout_and_keeps_each_modules_mode(tokenizer):
    model = tiny_model(dropout=0.5)
    expected = Translator(model, tokenizer).translate(TEXTS)
    model.train().get_encoder().layers[0].eval()
    modes, random_state = [module.training for module in model.modules()], torch.get_rng_state()
    assert Translator(model, tokenizer).translate(TEXTS) == expected
    assert [module.training for module in model.modules()] == modes
    assert torch.equal(torch.get_rng_state(), random_state)


def test_the_mode_comes_back_after_an_error(tokenizer):
    model = tiny_model().train()
    model.get_encoder().register_forward_pre_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Translator(model, tokenizer)(TEXTS)
    assert all(module.training for module in model.modules())


def test_the_tokenizers_truncation_and_padding_are_neither_used_nor_changed(model, tokenizer):
    expected = Translator(model, tokenizer).translate(TEXTS)
    tokenizer(TEXTS, truncation=True, max_length=3, padding="max_length", padding_side="left")
    state = tokenizer.backend_tokenizer.to_str()
    assert Translator(model, tokenizer).translate(TEXTS) == expected
    assert tokenizer.backend_tokenizer.to_str() == state


def test_threads_may_share_translators_and_a_training_model(tokenizer):
    model = tiny_model(dropout=0.5).train()
    translators = [
        Translator(model, tokenizer, word_reward=reward, batch_size=1, max_new_tokens=6) for reward in (0.0, 1.0)
    ]
    jobs = [(translators[seed % 2], tiny_texts(3, seed)) for seed in range(6)]
    expected = [translator.translate(texts) for translator, texts in jobs]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda job: job[0].translate(job[1]), jobs)) == expected
    assert all(module.training for module in model.modules())


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ("w4 w5", {}, "list of strings"),
        (["w4", None], {"line_numbers": [7, 8]}, "line 8 must be a string"),
        (["w4 \udc80"], {}, "line 1 is not valid Unicode"),
        (["w4"], {"n_best": 5}, "needs as many beams"),
        (["w4"], {"n_best": 0}, "n_best must be at least 1"),
    ],
)
def test_bad_input_is_refused_by_name(model, tokenizer, texts, options, message):
    with pytest.raises(InputError, match=message):
        Translator(model, tokenizer).translate(texts, **options)


def test_bad_options_are_refused_at_once(model, tokenizer):
    with pytest.raises(InputError, match="batch_size"):
        Translator(model, tokenizer, batch_size=0)
    with pytest.raises(InputError, match="num_beams=1"):
        Translator(model, tokenizer, num_beams=1, word_reward=0.5)
    with pytest.raises(InputError, match="loaded encoder-decoder"):
        Translator("google-t5/t5-small", tokenizer)


@pytest.mark.parametrize(
    "option", [{"patience": 2}, {"beam_style": "standard"}, {"search_ratio": 1}, {"int8": True}, {"copy_guard": True}]
)
def test_certify_refuses_what_it_cannot_honour(model, tokenizer, option):
    with pytest.raises(InputError, match=f"certify=True .* {next(iter(option))}"):
        Translator(model, tokenizer, certify=True, **option)


def test_max_beams_bounds_certified_search_and_needs_it(model, tokenizer):
    translator = Translator(model, tokenizer, word_reward=3.0, num_beams=2, certify=True, max_beams=2, max_new_tokens=6)
    certificate = translator.translate(TEXTS[:1])[0].certificate
    assert (certificate.num_beams, certificate.certified) == (2, False)
    with pytest.raises(InputError, match="max_beams"):
        Translator(model, tokenizer, max_beams=8)


@pytest.mark.download
def test_t5_small_translates_odd_lines_and_paragraphs():
    model, tokenizer = load_model("google-t5/t5-small", device="cpu")
    translator = Translator(model, tokenizer, prefix="translate English to German: ", split_sentences=True)
    texts = ["Thanks", "2024", "https://example.org/a", "The house is old. The cat sleeps.", "The </s> house is old."]
    word, digits, address, paragraph, literal = translator.translate(texts)
    assert "Dank" in word.text and "2024" in digits.text and "example.org" in address.text
    assert word.flags == digits.flags == address.flags == paragraph.flags == ()
    assert "Haus" in paragraph.text and "Katze" in paragraph.text
    assert (literal.text, literal.flags) == ("Das </s> Haus ist alt.", ())  # T5 has no "<", but the source does


SOURCES, TARGETS = tiny_texts(9), [*tiny_texts(8, seed=1), ""]


@torch.no_grad()
def teacher_forced(model, inputs, labels):
    start = model.generation_config.decoder_start_token_id
    logits = model(**inputs, decoder_input_ids=torch.tensor([[start, *labels[:-1]]])).logits[0]
    return logits.log_softmax(-1)[range(len(labels)), labels].tolist()


@pytest.mark.parametrize("family", ["marian", "t5", "blenderbot-small"])
def test_scores_equal_teacher_forcing_in_any_batches(family, tokenizer):
    model = tiny_model(family)
    scores = hlr.Translator(model, tokenizer, word_reward=0.5, batch_size=4).score(SOURCES, iter(TARGETS))
    for source, target, found in zip(SOURCES, TARGETS, scores, strict=True):
        labels = tokenizer(target).input_ids
        expected = teacher_forced(model, tokenizer(source, return_tensors="pt"), labels)
        assert (found.tokens, found.token_log_probs) == (tuple(labels), pytest.approx(expected, abs=1e-4))
        assert (found.log_prob, found.score) == pytest.approx(
            (sum(expected), sum(expected) + 0.5 * len(labels)), abs=1e-3
        )


def test_a_forced_language_code_costs_nothing(tmp_path):
    (model, tokenizer), (_, source, target) = make("nllb", tmp_path), KINDS["nllb"]
    (found,) = hlr.Translator(model, tokenizer, source_lang=source, target_lang=target).score(["a cat"], ["un chat"])
    tokenizer.src_lang, tokenizer.tgt_lang = source, target
    labels = tokenizer(text_target="un chat").input_ids
    expected = teacher_forced(model, tokenizer("a cat", return_tensors="pt"), labels)
    assert (list(found.tokens), found.token_log_probs) == (labels, pytest.approx([0, *expected[1:]], abs=1e-4))


def test_a_pair_that_is_too_long_or_has_unknown_words_is_flagged_and_the_rest_go_on(model, tokenizer, caplog):
    translator = hlr.Translator(model, tokenizer)
    scores = translator.score(["w5", "w5 " * 200, "w5", "w5"], ["w6 " * 200, "w6", "what", "w6"])
    assert [each.flags for each in scores] == [("failed",), ("failed",), ("unknown_token",), ()]
    assert scores[0].log_prob == -math.inf and "line 2 could not be scored" in caplog.text
    assert json.loads(json.dumps(scores[0].to_dict(), allow_nan=False))["score"] is None
    with pytest.raises(hlr.InputError, match="1 sources and 2 targets"):
        translator.score(["w5"], ["w6", "w7"])
