"""The layers of a native decoder during one search, with the keys that they keep: in C, or in torch."""

import numpy as np
from torch import Tensor

from .history import History
from .kernel_stack import KernelStack
from .network import Network
from .slots import Slots
from .source import Memory, Padding


class KernelStepper:
    """Each row reads its sentence's keys where the product left them, so no keys ever move."""

    def __init__(self, network: Network, encoded: Tensor, padding: Padding) -> None:
        """`encoded` holds the real tokens alone."""
        layers, self._stack, self._spans = network.decoder.layers, KernelStack(network.decoder), padding.spans()
        self._sources = [layer.memory(encoded).to(network.key_type) for layer in layers if layer.memory]
        self._pools = [encoded.new_empty(0, 2 * size, dtype=network.key_type) for size in self._stack.sizes]
        self.slots = Slots(len(self._spans))

    def reorder(self, parents: np.ndarray) -> None:
        self._spans = self._spans[parents]
        self.slots.reorder(parents)

    def run(self, x: Tensor) -> Tensor:
        self.slots.extend()
        for layer, pool in enumerate(self._pools):  # one at a time, so that each old pool is freed before the next
            self._pools[layer] = self.slots.grown(pool)
        return self._stack.step(x, self._spans, self.slots.paths, self._sources, self._pools)


class TorchStepper:
    def __init__(self, network: Network, encoded: Tensor, padding: Padding) -> None:
        self._decoder, self.slots = network.decoder, Slots(len(padding.mask))
        self._memory = Memory(network.decoder, encoded, padding)
        self._history = History(network.decoder, self.slots, encoded.device)

    def reorder(self, parents: np.ndarray) -> None:
        self._memory.reorder(parents)
        self.slots.reorder(parents)

    def run(self, x: Tensor) -> Tensor:
        self._history.extend()
        return self._decoder.run(x.contiguous(), self._history.attend, self._memory.attend)
