"""Tiny random models that end at varied lengths, and a tokenizer for them."""

import torch
import transformers as tf
from tokenizers import Tokenizer, models, pre_tokenizers, processors

VOCAB = 300
PAD, EOS, UNK = 0, 1, 2
FAMILIES = ["marian", "bart", "mbart", "m2m_100", "pegasus", "t5", "flan_t5", "mt5", "umt5", "madlad"]

_TOKENS = {"vocab_size": VOCAB, "pad_token_id": PAD, "eos_token_id": EOS, "decoder_start_token_id": PAD}
_BART = {
    "d_model": 32,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
    "max_position_embeddings": 128,
    "bos_token_id": 3,
}
_T5 = {"d_model": 32, "d_kv": 6, "d_ff": 48, "num_layers": 2, "num_heads": 4}
_CONFIGS = {
    "marian": (tf.MarianConfig, _BART | {"activation_function": "swish", "scale_embedding": True}),
    "bart": (tf.BartConfig, _BART),
    "mbart": (tf.MBartConfig, _BART | {"scale_embedding": True}),
    "m2m_100": (tf.M2M100Config, _BART),
    "pegasus": (tf.PegasusConfig, _BART | {"scale_embedding": True, "activation_function": "relu"}),
    "blenderbot-small": (tf.BlenderbotSmallConfig, _BART),  # has no native decoder
    "t5": (tf.T5Config, _T5),
    "flan_t5": (tf.T5Config, _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    "mt5": (tf.MT5Config, _T5),
    "umt5": (tf.UMT5Config, _T5 | {"attn_implementation": "eager"}),  # in Transformers 5.17, its sdpa looks ahead
    # As MADLAD-400: gated, with an output layer of its own, and heads that are together twice as wide as the model.
    "madlad": (
        tf.T5Config,
        _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_heads": 16, "d_kv": 4},
    ),
}


def tiny_model(family="marian", seed=0, **overrides):
    """A random model whose beam search ends after a few to a few dozen tokens, so that scorers disagree."""
    kind, options = _CONFIGS[family]
    torch.manual_seed(seed)
    model = tf.AutoModelForSeq2SeqLM.from_config(kind(**_TOKENS | options | overrides)).eval()
    model.generation_config = tf.GenerationConfig(pad_token_id=PAD, eos_token_id=EOS, decoder_start_token_id=PAD)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "norm" in name and name.endswith("weight"):
                weight.normal_(1, 0.2)
            elif weight.requires_grad:
                weight.normal_(0, 0.25 if weight.dim() == 2 else 0.1)
        if hasattr(model, "final_logits_bias"):
            model.final_logits_bias.normal_(0, 0.3)
        _calibrate_output_layer(model)
    return model


def _calibrate_output_layer(model):
    """Untie the output layer, make it peaked and dependent on the state, and give the end token a fair chance."""
    model.config.tie_word_embeddings = False
    for stack in (model.get_encoder(), model.get_decoder()):
        stack.embed_tokens.weight = torch.nn.Parameter(stack.embed_tokens.weight.clone())
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    states = []
    hook = model.lm_head.register_forward_pre_hook(lambda _, args: states.append(args[0].flatten(0, 1)))
    words = torch.randint(4, model.config.vocab_size, (2, 16, 12))
    model(input_ids=words[0], decoder_input_ids=words[1])
    hook.remove()
    mean, weight = states[0].mean(0), model.lm_head.weight
    constant = mean / mean.dot(mean)  # adds about 1 to a logit in every state
    weight -= (weight @ mean)[:, None] * constant
    weight *= 3.5 / (states[0] @ weight.T).std()
    weight[EOS] = 0.6 * weight[EOS] + 7 * constant


def tiny_tokenizer():
    """Splits at white space. Its words are w4 ... w299; anything else is <unk>. Appends </s>."""
    vocab = {"<pad>": PAD, "</s>": EOS, "<unk>": UNK, "<s>": 3} | {f"w{i}": i for i in range(4, VOCAB)}
    tokenizer = Tokenizer(models.WordLevel(vocab, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", EOS)])
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token="<pad>",
        eos_token="</s>",
        unk_token="<unk>",
        bos_token="<s>",
        model_input_names=["input_ids", "attention_mask"],
    )


def tiny_texts(count, seed=0, shortest=2, longest=10):
    """Random sentences of the tiny tokenizer's words."""
    random = torch.Generator().manual_seed(seed)
    lengths = torch.randint(shortest, longest + 1, (count,), generator=random).tolist()
    return [" ".join(f"w{i}" for i in torch.randint(4, VOCAB, (n,), generator=random).tolist()) for n in lengths]


def tiny_batch(count=6, seed=0):
    """Padded inputs for `generate()`."""
    return dict(tiny_tokenizer()(tiny_texts(count, seed), padding=True, return_tensors="pt"))
