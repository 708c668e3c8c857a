"""T5, Flan-T5, mT5, UMT5 and MADLAD-400 as a `Network`."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from ..internals import t5_position_buckets
from ..kernels.products import Function
from .network import Activation, Layer, Network, Norm, PositionBias, Product, Stack, Sublayer


def read_t5(model: Any, product: Product) -> Network:
    scaled = getattr(model.config, "scale_decoder_outputs", model.config.tie_word_embeddings)
    scaled = scaled and model.config.model_type != "mt5"
    return Network(
        encoder=lambda: _stack(model.encoder, product, 1.0),
        decoder=_stack(model.decoder, product, model.config.d_model**-0.5 if scaled else 1.0),
        output=product(model.lm_head),
        vocabulary=model.lm_head.weight.shape[0],
    )


def _stack(stack: Any, product: Product, output_scale: float) -> Stack:
    attention = stack.block[0].layer[0].SelfAttention
    shares_bias = stack.config.model_type != "umt5"  # whether the first layer's position bias serves them all
    return Stack(
        embed=lambda ids, start: stack.embed_tokens(ids).float(),
        layers=[_layer(block, product, shares_bias) for block in stack.block],
        final=_norm(stack.final_layer_norm, output_scale),
        norm_first=True,
        heads=attention.n_heads,
        position_bias=_position_bias(attention) if shares_bias else None,
    )


def _layer(block: Any, product: Product, shares_bias: bool) -> Layer:
    first, last = block.layer[0], block.layer[-1]
    own, dense, cross = first.SelfAttention, last.DenseReluDense, getattr(block.layer[1], "EncDecAttention", None)
    gated = hasattr(dense, "wi_0")
    widen = product(dense.wi_0, dense.wi_1) if gated else product(dense.wi)
    return Layer(
        _attention(own, first.layer_norm, product, own.q, own.k, own.v),
        Sublayer(_norm(last.layer_norm), widen, _finite(product, dense.wo)),
        Activation.of(dense.act, gated),
        cross and _attention(cross, block.layer[1].layer_norm, product, cross.q),
        cross and product(cross.k, cross.v),
        None if shares_bias else _position_bias(own),
    )


def _attention(attention: Any, norm: Any, product: Product, *first: Any) -> Sublayer:
    scale = getattr(attention, "scaling", 1.0)  # older versions of Transformers have none
    return Sublayer(_norm(norm), product(*first), _finite(product, attention.o), scale)


def _finite(product: Product, layer: Any) -> Function:
    """T5's sublayers overflow float16, and the model goes on with the largest value that it can hold."""
    function, largest = product(layer), torch.finfo(torch.float16).max
    return (lambda x: function(x).clamp_(-largest, largest)) if layer.weight.dtype == torch.float16 else function


def _norm(norm: Any, scale: float = 1.0) -> Function:
    return Norm(norm.weight.float() if scale == 1 else norm.weight.float() * scale, None, norm.variance_epsilon, False)


def _position_bias(attention: Any) -> PositionBias:
    table = attention.relative_attention_bias.weight

    @cache
    def by_distance(reach: int) -> Tensor:
        """[heads, 2 · reach + 1], for keys from `reach` places before the query to as many after it."""
        distances = torch.arange(-reach, reach + 1, device=table.device)
        return table[t5_position_buckets(attention, distances)].T.contiguous()

    def bias(queries: int, keys: int) -> Tensor:
        reach = max(128, 2 ** keys.bit_length())
        windows = by_distance(reach)[:, reach + 1 - keys : reach + queries].unfold(1, keys, 1)  # the last query first
        return windows if queries == 1 else windows.flip(1)

    return bias
