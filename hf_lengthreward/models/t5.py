"""T5, Flan-T5 and mT5 as a `Network`."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .kernels import Function
from .network import Layer, Network, Product, Stack, Sublayer, activation


def read_t5(model: Any, product: Product) -> Network:
    scaled = model.config.model_type == "t5" and model.config.scale_decoder_outputs
    return Network(
        encoder=lambda: _stack(model.encoder, product, 1.0),
        decoder=_stack(model.decoder, product, model.config.d_model**-0.5 if scaled else 1.0),
        output=product(model.lm_head),
        vocabulary=model.lm_head.weight.shape[0],
    )


def _stack(stack: Any, product: Product, output_scale: float) -> Stack:
    attention = stack.block[0].layer[0].SelfAttention  # its position bias serves every layer
    return Stack(
        embed=lambda ids, start: stack.embed_tokens(ids).float(),
        layers=[_layer(block, product) for block in stack.block],
        final=_norm(stack.final_layer_norm, output_scale),
        norm_first=True,
        heads=attention.n_heads,
        attention_scale=1.0,
        position_bias=partial(_position_bias, attention),
    )


def _layer(block: Any, product: Product) -> Layer:
    first, last = block.layer[0], block.layer[-1]
    own, dense, cross = first.SelfAttention, last.DenseReluDense, getattr(block.layer[1], "EncDecAttention", None)
    act, gated = activation(dense.act), hasattr(dense, "wi_0")
    widen = product(dense.wi_0, dense.wi_1) if gated else product(dense.wi)
    return Layer(
        Sublayer(_norm(first.layer_norm), product(own.q, own.k, own.v), _finite(product, own.o)),
        Sublayer(_norm(last.layer_norm), widen, _finite(product, dense.wo)),
        partial(_gate, act) if gated else act,
        cross and Sublayer(_norm(block.layer[1].layer_norm), product(cross.q), _finite(product, cross.o)),
        cross and product(cross.k, cross.v),
    )


def _finite(product: Product, layer: Any) -> Function:
    """T5's sublayers overflow float16, and the model goes on with the largest value that it can hold."""
    function, largest = product(layer), torch.finfo(torch.float16).max
    return (lambda x: function(x).clamp_(-largest, largest)) if layer.weight.dtype == torch.float16 else function


def _gate(act: Function, x: Tensor) -> Tensor:
    gate, value = x.chunk(2, dim=-1)
    return act(gate) * value


def _norm(norm: Any, scale: float = 1.0) -> Function:
    weight = norm.weight.float() * scale
    epsilon = weight.new_tensor(norm.variance_epsilon)

    def root_mean_square_norm(x: Tensor) -> Tensor:
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
        return (x * torch.addcmul(epsilon, length, length, value=1 / x.shape[-1]).rsqrt_()).mul_(weight)

    return root_mean_square_norm


def _position_bias(attention: Any, queries: int, keys: int) -> Tensor:
    table = attention.relative_attention_bias.weight
    places = torch.arange(keys, device=table.device)
    buckets = attention._relative_position_bucket(
        places - places[keys - queries :, None],
        bidirectional=not attention.is_decoder,
        num_buckets=attention.relative_attention_num_buckets,
        max_distance=attention.relative_attention_max_distance,
    )
    return table[buckets].permute(2, 0, 1)
