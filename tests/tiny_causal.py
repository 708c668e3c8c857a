"""Tiny random decoder-only models, and prompts for them that begin with one instruction."""

import torch
import transformers as tf

from tests.tiny import EOS, PAD, VOCAB, tiny_texts, tiny_tokenizer

_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 256}
_LLAMA = _SIZES | {"intermediate_size": 48, "num_key_value_heads": 2}
_LONG = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_theta": 100.0}
NATIVE = {
    "llama": _LLAMA | {"rope_parameters": _LONG | {"original_max_position_embeddings": 16}},
    "mistral": _LLAMA | {"sliding_window": None, "head_dim": 6},
    "qwen2": _LLAMA | {"num_key_value_heads": 4},
    "qwen3": _LLAMA | {"head_dim": 16},
    "smollm3": _LLAMA | {"no_rope_layer_interval": 2},
}
GENERIC = {
    "gpt2": _SIZES,
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},  # takes no positions
    "gemma2": _LLAMA | {"head_dim": 8, "sliding_window": 5},
}
OTHERS = {
    "mamba": {"hidden_size": 32, "num_hidden_layers": 1, "state_size": 4},
    "bart": {"d_model": 32, "decoder_layers": 1, "encoder_layers": 1, "decoder_attention_heads": 4},  # counts padding
}
INSTRUCTION = "w9 w8 w7 w6 w5 w4 w9 w7 "


def tiny_causal(family="llama", seed=0, **overrides):
    """Its outputs end after a few to a few dozen tokens."""
    tokens = {"pad_token_id": PAD, "eos_token_id": EOS, "bos_token_id": 3}
    options = (NATIVE | GENERIC | OTHERS)[family] | {"vocab_size": VOCAB, "tie_word_embeddings": False} | overrides
    torch.manual_seed(seed)
    model = tf.AutoModelForCausalLM.from_config(tf.AutoConfig.for_model(family, **tokens, **options)).eval()
    model.generation_config = tf.GenerationConfig(**tokens)
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(torch.randn_like(weight), alpha=0.2)
        model.lm_head.weight.normal_(0, 0.5)
        states = model.base_model(torch.randint(4, VOCAB, (16, 12)))[0].flatten(0, 1)
        mean = states.mean(0)
        model.lm_head.weight -= (model.lm_head.weight @ mean)[:, None] * mean / mean.dot(mean)
        model.lm_head.weight[EOS] = 0.5 * model.lm_head.weight[EOS] + 3 * mean / mean.dot(mean)
    return model


def tiny_prompts(count=5, seed=0, instruction=INSTRUCTION):
    """Left-padded inputs for `generate()`."""
    texts = [f"{instruction}{text} w5" for text in tiny_texts(count, seed, longest=14)]
    options = {"padding": True, "padding_side": "left", "add_special_tokens": False}
    return dict(tiny_tokenizer()(texts, **options, return_tensors="pt"))


def unpadded(batch):
    pairs = zip(batch["input_ids"], batch["attention_mask"], strict=True)
    return [tuple(ids[mask.bool()].tolist()) for ids, mask in pairs]
