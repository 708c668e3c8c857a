"""A model of opus-mt's exact shape with random weights, which needs no download."""

import random
from pathlib import Path

import torch
import transformers as tf
from tokenizers import Tokenizer, models, pre_tokenizers, processors

VOCABULARY = 65_001
END, PAD = 0, VOCABULARY - 1


def save_random_opus_mt(folder: Path) -> None:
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


def random_sentences(count: int, shortest: int, longest: int) -> list[str]:
    """Sentences of `shortest` to `longest` tokens, the end token included."""
    draw = random.Random(0)
    lengths = [draw.randint(shortest, longest) for _ in range(count)]
    return [" ".join(f"w{draw.randrange(2, PAD)}" for _ in range(length - 1)) for length in lengths]
