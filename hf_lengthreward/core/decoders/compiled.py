"""`compile=True`: the GPU decoder's step under `torch.compile`, in a few shapes, with CUDA graphs on a GPU."""

import math
import sys
import threading
import types
import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from ..kernels.linear import plain_product
from ..models.network import Network
from ..wrappers import inner_model
from .decoder import Decoder, ModelInput, is_out_of_memory
from .first_use import disagree
from .gpu import Buffers, GpuDecoder, Plan, Shape, step
from .native import read_network

MOST_GRAPHS = 12
_SENTENCES = (1, 8, 64, 256)
_SHORTEST = 64


def _step_in_place(
    network: Network, buffers: Buffers, plan: Plan, x: Tensor, biases: Sequence[Tensor], normalize: bool
) -> Tensor:
    scores, past_mask = step(network, buffers, plan, x, biases, normalize)
    buffers.past_mask.copy_(past_mask)
    return scores


class _Graphs:
    """What one thread has compiled for one model. A CUDA graph holds addresses, so its buffers outlive the call."""

    def __init__(self, device: torch.device) -> None:
        self._mode = "reduce-overhead" if device.type == "cuda" else None
        self.checked = self.failed = False
        self.room = sys.maxsize  # the most tokens of a KV cache that is kept. A larger one runs without compiling.
        self.latest = 0  # the tokens of the KV cache that the current batch last asked for
        self._start_over()

    def _start_over(self) -> None:
        self.buffers: dict[Shape, Buffers] = {}
        # torch counts recompilations by code object, so each model gets its own.
        function = types.FunctionType(_step_in_place.__code__.replace(), globals())
        self.step = torch.compile(function, fullgraph=True, dynamic=False, mode=self._mode)

    def shrink(self) -> None:
        """Halve the room. Not for a cache that was too large to keep: each such batch would recompile the others."""
        if self.latest <= self.room:
            self.room = self.latest // 2 or self.room
            self._start_over()

    def give_up(self, cause: str) -> None:
        self.failed, self.buffers = True, {}
        warnings.warn(f"compile=True is off for this model, because the compiled step {cause}", stacklevel=2)


# model → (thread, device, type of the weights, whether scores are normalised) → its graphs
_graphs: weakref.WeakKeyDictionary[Any, dict[tuple, _Graphs]] = weakref.WeakKeyDictionary()


def forget_graphs(model: Any) -> None:
    _graphs.pop(model, None)


def shrink_graphs(model: Any) -> None:
    """Memory has run out in this thread: free its buffers, and keep smaller ones from now on."""
    for (thread, *_), graphs in list(_graphs.get(inner_model(model), {}).items()):
        if thread == threading.get_ident():
            graphs.shrink()


def compiled_maker(model: Any, eager: Callable[[], Decoder], width: int, normalize: bool) -> Callable[[], Decoder]:
    """`eager` checks the first batch, and takes over if the compiled step fails."""
    key = threading.get_ident(), model.device, model.dtype, normalize
    store = _graphs.setdefault(model, {})
    graphs = store[key] = store.get(key) or _Graphs(model.device)
    # The graphs read the model's own parameters, which keep their addresses and cannot be stale.
    compiled = partial(_CompiledDecoder, model, read_network(model, product=plain_product), graphs, width, normalize)

    def make() -> Decoder:
        graphs.latest = 0
        if graphs.failed:
            return eager()
        return compiled() if graphs.checked else _CheckedDecoder(compiled(), eager(), graphs, model)

    return make


class _CompiledDecoder(GpuDecoder):
    def __init__(self, model: Any, network: Network, graphs: _Graphs, width: int, normalize: bool) -> None:
        super().__init__(model, network, normalize=normalize)
        self._graphs, self._width = graphs, width

    def start(self, sentences: np.ndarray) -> Tensor:
        return self._in_one_mode(super().start, sentences)

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        return self._in_one_mode(super().step, tokens, parents)

    def _in_one_mode(self, method: Callable[..., Tensor], *arguments: np.ndarray) -> Tensor:
        """Outside inference mode, torch would compile each graph a second time."""
        with torch.inference_mode():
            scores = method(*arguments)
        return scores if torch.is_inference_mode_enabled() else scores.clone()

    def _shape_for(self, needed: Shape) -> Shape:
        now, known = self._shape, self._graphs.buffers
        width = max(needed.width, self._width, now.width)
        needed = needed._replace(width=width, columns=len(self._positions) + width)
        fitting = [shape for shape in (*known, now) if all(np.greater_equal(shape, needed))]
        fitting = [shape for shape in fitting if shape.columns >= len(self._positions) + shape.width]
        length = 2 ** math.ceil(math.log2(max(_SHORTEST, needed.source, needed.columns / width)))
        sentences = next(
            (count for count in _SENTENCES if count >= needed.sentences), -(-needed.sentences // 256) * 256
        )
        one = Shape(1, width, length, width * length)
        ideal = one._replace(sentences=max(needed.sentences, min(sentences, self._graphs.room // one.tokens)))
        # A search that is under way shrinks only to shapes that are compiled already.
        if fitting and (now in fitting or len(known) == MOST_GRAPHS):
            return min(fitting, key=math.prod)
        return ideal

    def _must_move(self, new: Shape) -> bool:
        return new != self._shape

    def _sizes(self, rows: int) -> tuple[int, int]:
        return self._shape.sentences * self._shape.width, self._shape.columns

    def _allocate(self, shape: Shape) -> Buffers:
        self._graphs.latest = shape.tokens
        if (buffers := self._graphs.buffers.get(shape)) is not None:
            for tensor in tree_leaves((buffers.source, buffers.source_mask, buffers.past)):
                tensor.zero_()  # an earlier batch may have left NaN, which no mask hides
            buffers.past_mask.fill_(-torch.inf)
            return buffers
        buffers = Buffers.of(shape, len(self._network.decoder.layers), self._buffers.source[0], apart=True)
        if len(self._graphs.buffers) < MOST_GRAPHS and shape.tokens <= self._graphs.room and not self._graphs.failed:
            self._graphs.buffers[shape] = buffers
            for tensor in tree_leaves(buffers):
                torch._dynamo.mark_static_address(tensor, guard=False)
        return buffers

    def _run(self, plan: Plan, start: int) -> Tensor:
        x, biases = self._inputs(plan, start)
        arguments = self._network, self._buffers, plan, x, biases, self._normalize
        if self._shape in self._graphs.buffers:
            try:
                torch.compiler.cudagraph_mark_step_begin()
                with torch._dynamo.config.patch(cache_size_limit=MOST_GRAPHS, specialize_float=True):
                    return self._graphs.step(*arguments)
            except Exception as error:  # the compiler's errors have no common class
                if is_out_of_memory(error):
                    raise
                self._graphs.give_up(f"raised {type(error).__name__}: {str(error).strip().partition(chr(10))[0]}")
        return _step_in_place(*arguments)


class _CheckedDecoder:
    """Runs both, and returns the eager scores."""

    def __init__(self, compiled: Decoder, eager: Decoder, graphs: _Graphs, model: Any) -> None:
        self._compiled, self._eager, self._graphs, self._model = compiled, eager, graphs, model
        self._steps = 0

    def encode(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        self._compiled.encode(inputs)
        return self._eager.encode(inputs)

    def start(self, sentences: np.ndarray) -> Tensor:
        return self._compare(lambda decoder: decoder.start(sentences))

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        self._steps += 1
        return self._compare(lambda decoder: decoder.step(tokens, parents))

    def _compare(self, call: Callable[[Decoder], Tensor]) -> Tensor:
        expected = call(self._eager)
        if not self._graphs.failed and disagree(call(self._compiled), expected, self._model):
            self._graphs.give_up("gave other scores than the eager one")
        self._graphs.checked |= self._steps >= 3  # a CUDA graph is warmed up and recorded before it is replayed
        return expected
