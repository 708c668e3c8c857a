"""The native decoder of the Llama family."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..inputs import ModelInput
from ..llama import RotaryNetwork, Rotation
from ..native import NativeDecoder
from ..tree import Tree
from .prefix import Keys, SharedPrefix, Tokens

_TOKENS_AT_ONCE = 512  # prompts are read in parts of this size, which bounds the memory of their attention


class NativeCausalDecoder(NativeDecoder):
    _network: RotaryNetwork

    def __init__(self, model: Any, network: RotaryNetwork, prefix: SharedPrefix, *, normalize: bool = True) -> None:
        super().__init__(model, network, normalize=normalize)
        self._prefix = prefix

    def encode(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        contexts = [each.context for each in inputs]
        shared, keys = self._prefix.read(contexts, self._extend)
        self._prompt_tree, self._last = self._read_prompts([context[shared:] for context in contexts], keys)
        self._lengths = np.array([len(context) for context in contexts])
        return np.array([len(each.source) for each in inputs])

    def start(self, sentences: np.ndarray) -> Tensor:
        self._tree, self._positions = self._prompt_tree.branched(sentences), self._lengths[sentences]
        return self._predict(self._network.decoder.final(self._last[torch.from_numpy(sentences).to(self._device)]))

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        self._tree.grow(parents)
        self._positions = self._positions[parents] + 1
        return self._predict(self._network.decoder.final(self._run(self._tree, tokens, self._positions - 1)))

    def _extend(self, keys: Keys, tokens: Tokens) -> Keys:
        tree, _ = self._read_prompts([tokens[_length(keys) :]], keys)
        added = [table[:, :, 0] for table in tree.tables]
        return [torch.cat(both, dim=-2) for both in zip(keys, added, strict=True)] if keys else added

    def _read_prompts(self, prompts: list[Tokens], shared: Keys) -> tuple[Tree, Tensor]:
        """Their keys, and the state at the last token of each."""
        lengths = np.array([len(prompt) for prompt in prompts])
        tree = Tree(lengths, self._device, shared)
        ids = np.array([prompt + (0,) * (lengths.max() - len(prompt)) for prompt in prompts])
        last: dict[int, Tensor] = {}
        columns = max(1, _TOKENS_AT_ONCE // len(prompts))
        for first in range(0, lengths.max(), columns):
            sentences, slots = (np.arange(first, first + columns) < lengths[:, None]).nonzero()
            tree.read(sentences, slots := slots + first)
            x = self._run(tree, ids[sentences, slots], slots + _length(shared))
            last |= {sentences[row]: x[row].clone() for row in np.flatnonzero(slots == lengths[sentences] - 1)}
        return tree, torch.stack([last[sentence] for sentence in range(len(prompts))])

    def _run(self, tree: Tree, tokens: np.ndarray, positions: np.ndarray) -> Tensor:
        ids, places = torch.from_numpy(np.stack([tokens, positions])).to(self._device)
        decoder, rotation = self._network.decoder, self._network.rotation(places)
        return decoder.run(decoder.embed(ids[:, None], 0)[:, 0], partial(self._attend, tree, rotation))

    def _attend(self, tree: Tree, rotation: Rotation, layer: int, scale: float, projected: Tensor) -> Tensor:
        return tree.attend(layer, scale, *self._network.splitters[layer](projected, rotation))


def _length(keys: Keys) -> int:
    return keys[0].shape[-2] if keys else 0
