"""Marian, BART, mBART, Pegasus, M2M100/NLLB and Whisper as a `Network`."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hf_lengthreward.errors import InputError

from ..kernels.products import Function
from .network import Activation, Layer, Network, Norm, Product, Stack, Sublayer


def read_bart(model: Any, product: Product) -> Network:
    bias = getattr(model, "final_logits_bias", None)
    return Network(
        encoder=lambda: _stack(model.model.encoder, product),
        decoder=_stack(model.model.decoder, product),
        output=product(model.lm_head, bias=None if bias is None else bias.flatten()),
        vocabulary=model.lm_head.weight.shape[0],
    )


def _stack(stack: Any, product: Product) -> Stack:
    after_embedding, final = (_norm(getattr(stack, name, None)) for name in ("layernorm_embedding", "layer_norm"))
    scale = getattr(stack, "embed_scale", 1.0)  # in the other families the embedding scales itself

    def embed(ids: Tensor, start: int | Tensor) -> Tensor:
        return after_embedding(stack.embed_tokens(ids).float() * scale + _positions(stack.embed_positions, ids, start))

    layers = [_layer(layer, product) for layer in stack.layers]
    # Just the families that normalise before each sublayer have a norm at the end.
    return Stack(embed, layers, final, hasattr(stack, "layer_norm"), stack.layers[0].self_attn.num_heads)


def _layer(layer: Any, product: Product) -> Layer:
    own, cross = layer.self_attn, getattr(layer, "encoder_attn", None)
    return Layer(
        _attention(own, layer.self_attn_layer_norm, product, own.q_proj, own.k_proj, own.v_proj),
        Sublayer(_norm(layer.final_layer_norm), product(layer.fc1), product(layer.fc2)),
        Activation.of(layer.activation_fn),
        cross and _attention(cross, layer.encoder_attn_layer_norm, product, cross.q_proj),
        cross and product(cross.k_proj, cross.v_proj),
    )


def _attention(attention: Any, norm: nn.LayerNorm, product: Product, *first: nn.Linear) -> Sublayer:
    return Sublayer(_norm(norm), product(*first), product(attention.out_proj), attention.scaling)


def _norm(norm: nn.LayerNorm | None) -> Function:
    if norm is None:
        return lambda x: x
    return Norm(norm.weight.float(), None if norm.bias is None else norm.bias.float(), norm.eps)


def _positions(positions: Any, ids: Tensor, start: int | Tensor) -> Tensor:
    """A `start` on the device is [1], for one token a row. The caller must know that it is within the table."""
    end = 0 if isinstance(start, Tensor) else start + ids.shape[1]
    if isinstance(positions, nn.Embedding):
        table = positions.weight[getattr(positions, "offset", 0) :]
        if end > len(table):
            raise InputError(f"a sequence of {end} tokens is longer than the model's {len(table)} positions")
        return table[start] if isinstance(start, Tensor) else table[start:end]
    # M2M100 counts from the padding token's index, skips padding, and has sinusoids for any length.
    table, padding = positions.weights, positions.padding_idx
    if end + padding >= len(table):
        table = positions.get_embedding(end + padding + 1, positions.embedding_dim, padding).to(table)
    real = ids != padding
    return table[torch.where(real, real.cumsum(1) + start + padding, padding)]


def read_whisper(model: Any, product: Product) -> Network:
    body = model.model
    return Network(
        encoder=lambda: replace(_stack(body.encoder, product), embed=partial(_embed_audio, body.encoder)),
        decoder=replace(_stack(body.decoder, product), embed=partial(_embed_text, body.decoder)),
        output=product(model.proj_out),
        vocabulary=model.proj_out.weight.shape[0],
    )


def _embed_text(decoder: Any, ids: Tensor, start: Any) -> Tensor:
    """`start` may be [rows, 1]. Unlike BART, Whisper never applies its embed_scale."""
    positions = start + torch.arange(ids.shape[1], device=ids.device)
    return decoder.embed_tokens(ids).float() + decoder.embed_positions.weight[positions]


def _embed_audio(encoder: Any, features: Tensor, start: int) -> Tensor:
    frames = F.gelu(encoder.conv2(F.gelu(encoder.conv1(features))))
    return (frames.mT.float() + encoder.embed_positions.weight[: frames.shape[-1]]).contiguous()
