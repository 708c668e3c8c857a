"""Llama, Mistral, Qwen and SmolLM as a `Network`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .network import Activation, Layer, Network, Norm, Product, Stack, Sublayer

Rotation = tuple[Tensor, Tensor]  # cosines and signed sines, each [rows, 1, head width]


@dataclass(frozen=True, kw_only=True)
class RotaryNetwork(Network):
    rotation: Callable[[Tensor], Rotation]  # of positions [rows]
    # For each layer: a projection → queries [rows, heads, head width], and [rows, 2, key heads, head width]
    splitters: list[Callable[[Tensor, Rotation], tuple[Tensor, Tensor]]]


def read_llama(model: Any, product: Product) -> Network:
    body, heads = model.model, model.config.num_attention_heads
    layers = body.layers[: model.config.num_hidden_layers]
    decoder = Stack(
        embed=lambda ids, start: body.embed_tokens(ids).float(),
        layers=[_layer(layer, product) for layer in layers],
        final=_norm(body.norm),
        norm_first=True,
        heads=heads,
    )
    return RotaryNetwork(
        encoder=lambda: decoder,  # the prompt goes through the same layers
        decoder=decoder,
        output=product(model.lm_head),
        vocabulary=model.lm_head.weight.shape[0],
        rotation=partial(_rotation, body.rotary_emb),
        splitters=[partial(_split, layer.self_attn, heads) for layer in layers],
    )


def _layer(layer: Any, product: Product) -> Layer:
    own, dense = layer.self_attn, layer.mlp
    project, widen = product(own.q_proj, own.k_proj, own.v_proj), product(dense.gate_proj, dense.up_proj)
    return Layer(
        Sublayer(_norm(layer.input_layernorm), project, product(own.o_proj), own.scaling),
        Sublayer(_norm(layer.post_attention_layernorm), widen, product(dense.down_proj)),
        Activation.of(dense.act_fn, gated=True),
    )


def _norm(norm: Any) -> Norm:
    return Norm(norm.weight.float(), None, norm.variance_epsilon, centered=False)


def _rotation(rotary: Any, positions: Tensor) -> Rotation:
    cosines, sines = (x[0, :, None] for x in rotary(positions.float(), positions[None]))
    first, second = sines.chunk(2, dim=-1)
    return cosines, torch.cat([-first, second], dim=-1)


def _split(attention: Any, heads: int, projected: Tensor, rotation: Rotation) -> tuple[Tensor, Tensor]:
    width = attention.head_dim
    parts = projected.unflatten(1, (-1, width))
    turned = parts[:, : (parts.shape[1] + heads) // 2]  # the queries and the keys
    if hasattr(attention, "q_norm"):
        for part, norm in ((turned[:, :heads], attention.q_norm), (turned[:, heads:], attention.k_norm)):
            part.copy_(F.rms_norm(part.float(), (width,), norm.weight.float(), norm.variance_epsilon))
    if getattr(attention, "use_rope", True):
        swapped = turned.roll(width // 2, -1)
        turned.mul_(rotation[0]).addcmul_(swapped, rotation[1])
    return parts[:, :heads], parts[:, heads:].unflatten(1, (2, -1))
