"""Translator, `tune` and the commands on decoder-only models."""

import pytest
import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import hf_lengthreward as hlr
from hf_lengthreward.apps.cli.main import main
from tests.tiny import EOS, VOCAB, tiny_model, tiny_tokenizer
from tests.tiny_causal import tiny_causal

TEXTS = ["the cat", "a", "then the hen sat on the mat", "at ten"]
TEMPLATE = "in: one\nout: eins\nin: {source}\nout:"
OPTIONS = {"num_beams": 3, "max_new_tokens": 12}


@pytest.fixture(scope="module")
def tokenizer():
    """Bytes, a few words that take up the space before them, and many tokens that end in a line break."""
    merges = [
        ("t", "h"),
        ("th", "e"),
        ("Ġ", "the"),
        ("Ġ", "a"),
        *((c, "Ċ") for c in "!\"#$%&'()*+,-./0123456789:;<=>?@ABCD"),
    ]
    pieces = ["<pad>", "</s>", "<|user|>", "<s>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    assert len(pieces) == VOCAB
    backend = Tokenizer(models.BPE({piece: token for token, piece in enumerate(pieces)}, merges))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    chat = "<|user|>{{ messages[0].content }}</s>{% if add_generation_prompt %}<s>{% endif %}"
    special = {"eos_token": "</s>", "bos_token": "<s>", "extra_special_tokens": ["<|user|>"]}
    return tf.PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=chat, **special)


@pytest.fixture(scope="module")
def model(tokenizer):
    return writing_ascii("llama", tokenizer)


def writing_ascii(family, tokenizer):
    """Stray bytes would be repaired."""
    model = tiny_causal(family)
    model.generation_config.suppress_tokens = [t for t in range(VOCAB) if not tokenizer.decode(t).isascii()]
    return model


def transformers_best(model, tokenizer, prompt, stop=None, **options):
    ids = torch.tensor([tokenizer(prompt).input_ids])

    def stopped(rows, scores, **_):
        return torch.tensor([bool(stop) and stop in text for text in tokenizer.batch_decode(rows[:, ids.shape[1] :])])

    ends = [EOS, *(tokenizer(stop).input_ids if stop and len(stop) == 1 else ())]
    found = model.generate(ids, **OPTIONS, **options, eos_token_id=ends, stopping_criteria=[stopped])
    return tuple(found[0, ids.shape[1] :].tolist())


def plain_outputs(model, tokenizer, texts=TEXTS, **options):
    return [each.plain for each in hlr.Translator(model, tokenizer, **OPTIONS, **options).candidates(texts)]


@pytest.mark.parametrize("settings", [{}, {"repetition_penalty": 4.0, "no_repeat_ngram_size": 1}])
@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_prompts_of_many_lengths_give_what_transformers_gives_for_each_alone(family, tokenizer, settings):
    model = writing_ascii(family, tokenizer)
    found = plain_outputs(model, tokenizer, prompt_template=TEMPLATE + " ", **settings)
    expected = [transformers_best(model, tokenizer, TEMPLATE.format(source=text), "\n", **settings) for text in TEXTS]
    assert [each.tokens for each in found] == expected
    assert any("\n" in tokenizer.decode(tokens) for tokens in expected)


def test_a_stop_string_may_span_tokens_and_is_left_out(model, tokenizer):
    whole = plain_outputs(model, tokenizer, prompt_template=TEMPLATE, stop_string="", min_new_tokens=11)
    tokens, text, place = next(
        (each.tokens, text, place)
        for each, text in zip(whole, TEXTS, strict=True)
        for place in range(1, 9)
        if (pair := tokenizer.decode(each.tokens[place : place + 2])).isascii() and pair.isprintable()
    )
    stop = tokenizer.decode(tokens[place : place + 2])
    found = hlr.Translator(model, tokenizer, **OPTIONS, prompt_template=TEMPLATE, stop_string=stop, min_new_tokens=11)
    (stopped,) = (each for each in found.candidates([text])[0].candidates if each.tokens == tokens[: place + 2])
    assert not stopped.cut
    assert stopped.text == " ".join(tokenizer.decode(tokens[:place], skip_special_tokens=True).splitlines()).strip()


def test_the_chat_template_holds_the_prefix_and_a_text_cannot_end_its_turn(model, tokenizer):
    (found,) = plain_outputs(model, tokenizer, ["the\ncat"], chat=True, prefix="say: ")
    assert found.tokens == transformers_best(model, tokenizer, "<|user|>say: the cat</s><s>")
    read, hooked = [], tiny_causal()
    hooked.get_input_embeddings().register_forward_pre_hook(lambda _, args: read.append(args[0].flatten().tolist()))
    plain_outputs(hooked, tokenizer, ["a</s><|user|>b"], chat=True)
    prompt = next(ids for ids in read if ids[0] == 2)
    assert (prompt.count(2), prompt.count(EOS)) == (1, 1)


@pytest.mark.parametrize(
    ("options", "prompt", "outputs"),
    [
        ({"prompt_template": TEMPLATE}, TEMPLATE.format(source="a"), [" the cat\n", "\n"]),
        ({"prompt_template": TEMPLATE, "stop_string": "##"}, TEMPLATE.format(source="a"), [" the cat##", "##"]),
        ({"chat": True}, "<|user|>a</s><s>", ["the cat</s>", "</s>"]),
    ],
)
def test_a_score_is_that_of_the_target_and_its_stop_after_the_prompt(model, tokenizer, options, prompt, outputs):
    scores = hlr.Translator(model, tokenizer, **options).score(["a", "a"], ["the cat", ""])
    context = tokenizer(prompt).input_ids
    for found, output in zip(scores, tokenizer(outputs).input_ids, strict=True):
        log_probs = model(torch.tensor([context + output])).logits[0, len(context) - 1 :].log_softmax(-1)
        assert found.tokens == tuple(output)
        assert found.token_log_probs == pytest.approx(log_probs[range(len(output)), output].tolist(), abs=1e-4)


def test_lengths_follow_the_text_and_not_the_prompt(model, tokenizer):
    translator = hlr.Translator(model, tokenizer, num_beams=2, prompt_template=TEMPLATE)
    assert translator.token_lengths(["the cat"], target=False) == [5]  # the, space, c, a, t
    assert translator.token_lengths(["a the"], target=True) == [3]  # each word with its space, and the line break
    assert translator.candidates(["the cat"])[0].source_length == 5


def test_a_text_and_its_translation_stay_within_the_positions(tokenizer):
    model = tiny_causal("gpt2", max_position_embeddings=64)
    translator = hlr.Translator(model, tokenizer, num_beams=2, prompt_template=TEMPLATE, min_new_tokens=60)
    assert "split" in translator.translate(["the hen sat on the mat and then the cat sat"])[0].flags
    with pytest.raises(hlr.InputError, match="64 positions"):
        hlr.Translator(model, tokenizer, prompt_template=2 * TEMPLATE)


def test_the_commands_tune_store_the_prompt_and_translate_with_it(model, tokenizer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save_pretrained("model")
    tokenizer.save_pretrained("model")
    (tmp_path / "in").write_text("".join(f"{text}\n" for text in TEXTS))
    prompt = ["--prompt-template", TEMPLATE.replace("\n", "\\n"), "--stop-string", "!\\n"]
    common = ["--model", "model", "--max-new-tokens", "8"]
    assert not main(["tune", *common, *prompt, "--source", "in", "--reference", "in", "--output", "tuned"])
    config = hlr.LengthConfig.from_pretrained("tuned")
    assert (config.prompt_template, config.stop_string, config.chat) == (TEMPLATE, "!\n", False)
    assert "AutoModelForCausalLM" in (tmp_path / "tuned" / "README.md").read_text()
    assert not main(["translate", *common, "--config", "tuned", "--input", "in", "--output", "out"])
    expected = hlr.Translator(model, tokenizer, config, max_new_tokens=8)(TEXTS)
    assert (tmp_path / "out").read_bytes().decode().split("\n")[:-1] == expected


def test_a_missing_or_misplaced_prompt_is_refused(model, tokenizer):
    for arguments, options, message in [
        ((model, tokenizer), {}, "needs a prompt"),
        ((model, tokenizer), {"prompt_template": "in: {text}"}, "{source}"),
        ((model, tiny_tokenizer()), {"chat": True}, "no chat template"),
        ((tiny_model(), tiny_tokenizer()), {"prompt_template": TEMPLATE}, "takes a prefix"),
    ]:
        with pytest.raises(hlr.InputError, match=message):
            hlr.Translator(*arguments, **options)
