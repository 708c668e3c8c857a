"""What is timed: a model of opus-mt's shape that needs no download, sentences for it, and their batches."""

import random
from collections.abc import Sequence
from itertools import cycle, islice, product
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import torch
import transformers as tf
from tokenizers import Tokenizer, models, pre_tokenizers, processors

VOCABULARY = 65_001
END, PAD = 0, VOCABULARY - 1
_WORDS = ["".join(letters) for letters in islice(product(ascii_lowercase, repeat=4), VOCABULARY - 3)]


def save_random_opus_mt(folder: Path) -> None:
    """opus-mt's sizes and generation settings, with random weights and a tokenizer of made-up words."""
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
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        model = tf.MarianMTModel(config)
        _end_at_the_sources_length(model.model)
    model.generation_config = tf.GenerationConfig(
        bad_words_ids=[[PAD]], forced_eos_token_id=END, max_length=512, renormalize_logits=True, **ids
    )
    model.save_pretrained(folder)

    vocabulary = {word: index for index, word in enumerate(["</s>", "<unk>", *_WORDS, "<pad>"])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", END)])
    special = {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
    tf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)


def _end_at_the_sources_length(network: Any) -> None:
    """Set a few weights, so that each output ends by itself at about the length of its source.

    A random model would never end, and a forced length would end a whole batch at once, which no real model does.
    Channel 128 of the position embedding is sin(position / 100), and channel 255 is almost 0. Their difference is a
    clock, which the mean that a layer norm subtracts does not move. The end token's logit reads that clock.
    """
    channels, difference = [128, 255], torch.tensor([1.0, -1.0])
    network.shared.weight.mul_(4)[:, channels] = 0  # larger, so that the last token decides the next
    for name, weight in network.named_parameters():  # no layer writes the two channels, or reads them
        if name.endswith(("out_proj.weight", "fc2.weight")):
            weight[channels] = 0
        elif name.endswith(("_proj.weight", "fc1.weight")):
            weight[:, channels] = 0
    network.shared.weight[END, channels] = 40 * difference

    # One head averages the source's clocks, which grows with its length, and sets the decoder's clock back by that.
    attention = network.decoder.layers[0].encoder_attn
    attention.q_proj.weight[: attention.head_dim] = 0
    for projection in (attention.k_proj, attention.v_proj):
        projection.weight[0] = 0
        projection.weight[0, channels] = difference
    attention.q_proj.bias[0] = -3  # it passes over the source's end token, whose embedding is no clock
    attention.out_proj.weight[channels[0], 0] = -2.4
    attention.out_proj.bias[channels[0]] = 0.02

    # Tied embeddings make a token predict itself, so the last layer scrambles them. Its large gains make few tokens
    # likely, as training does.
    last = network.decoder.layers[-1]
    last.fc1.weight.mul_(8)
    gains = last.final_layer_norm.weight
    gains.copy_(2.5 * torch.randn_like(gains).sign())
    gains[channels] = 60


def random_sentences(count: int) -> list[str]:
    """Sentences for that model. Like news, they have about 28 tokens on average, and some are much longer."""
    draw = random.Random(0)
    lengths = (min(70, max(3, round(draw.lognormvariate(3.2, 0.5)))) for _ in range(count))
    return [" ".join(draw.choices(_WORDS, k=length)) for length in lengths]


def repeated(texts: Sequence[Any], count: int) -> list[Any]:
    return list(islice(cycle(texts), count))


def sorted_batches(texts: Sequence[str], size: int, count: int) -> list[list[str]]:
    """`count` batches, each of sentences of like length, as a careful user makes them.

    Short and long batches are mixed evenly, so that the first few are a fair sample if the time runs out.
    """
    different = max(1, min(count, len(texts) // size))
    pool = sorted(repeated(texts, different * size), key=len)
    golden = [(0.5 + 0.618 * turn) % 1 for turn in range(different)]
    places = [sorted(golden).index(share) for share in golden]
    return repeated([pool[place * size : (place + 1) * size] for place in places], count)
