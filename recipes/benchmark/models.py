"""The models that the benchmark makes for itself."""

import random
from pathlib import Path
from typing import Any

import torch
import transformers as tf
from tokenizers import Tokenizer, models, pre_tokenizers, processors

T5 = "google-t5/t5-small"
VOCABULARY = 65_001
END, PAD = 0, VOCABULARY - 1


def save_random_opus_mt(folder: Path) -> None:
    """opus-mt's sizes and generation settings with random weights, which needs no download."""
    torch.manual_seed(0)
    ids = {"pad_token_id": PAD, "eos_token_id": END, "decoder_start_token_id": PAD}
    sizes = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
    config = tf.MarianConfig(
        vocab_size=VOCABULARY,
        d_model=512,
        activation_function="swish",
        max_position_embeddings=512,
        scale_embedding=True,
        **{f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()},
        **ids,
    )
    model = tf.MarianMTModel(config)
    model.generation_config = tf.GenerationConfig(
        bad_words_ids=[[PAD]], forced_eos_token_id=END, renormalize_logits=True, **ids
    )
    model.save_pretrained(folder)

    words = {"</s>": END, "<unk>": 1, "<pad>": PAD} | {f"w{index}": index for index in range(2, PAD)}
    tokenizer = Tokenizer(models.WordLevel(words, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", END)])
    special = {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
    tf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)


def save_tuned_t5(folder: Path) -> None:
    """t5-small's weights happen to be exact in bfloat16, which halves our packed copy. Any fine-tuning ends that."""
    model = tf.AutoModelForSeq2SeqLM.from_pretrained(T5)
    for weight in model.parameters():
        weight.data *= 1 + 2**-20
    _save_with_t5s_tokenizer(model, folder)


def save_wide_t5(folder: Path) -> None:
    """A stand-in for opus-mt that prunes as a trained model does. t5-small's layers have opus-mt's sizes already.

    It gets opus-mt's vocabulary, filled with copies of a token that it never writes, and its ban and renormalisation.
    It also gets opus-mt's activation, since we skip the zeros of a ReLU. swish(k · x) / k is a ReLU for a large k.
    """
    model = tf.AutoModelForSeq2SeqLM.from_pretrained(T5, feed_forward_proj="swish", dense_act_fn="swish")
    for name, weight in model.named_parameters():
        weight.data *= 2**10 if name.endswith("wi.weight") else 2**-10 if name.endswith("wo.weight") else 1
    known = model.config.vocab_size
    weight = model.resize_token_embeddings(VOCABULARY, mean_resizing=False).weight.data
    weight[known:] = weight[known - 1]
    model.generation_config.update(bad_words_ids=[[PAD]], renormalize_logits=True)
    _save_with_t5s_tokenizer(model, folder)


def _save_with_t5s_tokenizer(model: Any, folder: Path) -> None:
    model.save_pretrained(folder)
    tf.AutoTokenizer.from_pretrained(T5).save_pretrained(folder)


MAKERS = {"random-opus-mt": save_random_opus_mt, "tuned-t5": save_tuned_t5, "wide-t5": save_wide_t5}


def random_sentences(count: int, shortest: int, longest: int) -> list[str]:
    """Sentences of `shortest` to `longest` tokens, the end token included."""
    draw = random.Random(0)
    lengths = [draw.randint(shortest, longest) for _ in range(count)]
    return [" ".join(f"w{draw.randrange(2, PAD)}" for _ in range(length - 1)) for length in lengths]
