"""Learned rewards on any decoder. `StateReader` gets at the input of its output layer, and `RewardTerm` does the sums.

The softmax comes after the term, so scores stay log-probabilities, and the search needs to know nothing of it.
"""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from hf_lengthreward.errors import InputError

from ..internals import device_of
from ..kernels import simd
from ..kernels.products import Kernel, best_kernel
from ..rewards import BIAS_FEATURE, LearnedRewards
from ..wrappers import inner_model, no_autocast
from .decoder import Decoder, ModelInput
from .native import NativeDecoder


def kernel_of(weight: Tensor, int8: bool = False) -> Kernel:
    """The product with a float32 matrix that is no layer of the model."""
    prepare = best_kernel(int8) if weight.is_cpu else None
    return prepare(weight) if prepare else lambda x, bias: F.linear(x, weight, bias)


class Features:
    """States [n, width] → z. Its length is 1, so a strange state cannot get a huge reward."""

    def __init__(self, mean: Tensor, whitening: Tensor) -> None:
        # Never in int8: T5's states have a few huge entries.
        self._product, self._offset = kernel_of(whitening.T.contiguous()), -mean @ whitening

    def __call__(self, states: Tensor) -> Tensor:
        z = self._product(states.float(), self._offset)
        return z.div_(torch.linalg.vector_norm(z, dim=1, keepdim=True).clamp_min_(1e-12))


class RewardTerm:
    """One config's rewards, laid out for one device."""

    def __init__(self, rewards: LearnedRewards, device: torch.device, int8: bool) -> None:
        self._tokens = torch.tensor(rewards.arrays["tokens"], device=device)
        names = ("mean", "whitening", "table")
        mean, whitening, table = (torch.tensor(rewards.arrays[name]).to(device, torch.float32) for name in names)
        self._features, self._bias = Features(mean, whitening), table[:, -1] * BIAS_FEATURE
        self._product = kernel_of(table[:, :-1].contiguous(), int8)

    def add_(self, logits: Tensor, states: Tensor, strengths: Tensor) -> Tensor:
        """Add the rewards at `states` [rows, width] to the float32 `logits`. `strengths` is [rows, 1]."""
        rewards = self._product(self._features(states), self._bias).mul_(strengths)
        return logits.scatter_add_(1, self._tokens.expand(len(logits), -1), rewards)


_terms: weakref.WeakKeyDictionary[LearnedRewards, dict[tuple, RewardTerm]] = weakref.WeakKeyDictionary()


def output_shape(model: Any) -> tuple[int, ...]:
    """[vocabulary, width], or () if the model has no linear output layer."""
    layer = inner_model(model).get_output_embeddings()
    return tuple(layer.weight.shape) if hasattr(layer, "weight") and layer.weight.dim() == 2 else ()


def rewarded_maker(
    make: Callable[[], Decoder], model: Any, rewards: LearnedRewards, int8: bool, normalize: bool
) -> Any:
    """What makes decoders with the rewards, from what makes them with `normalize=False`."""
    own = int(rewards.arrays["vocabulary"]), len(rewards.arrays["mean"])
    if output_shape(model) != own:
        raise InputError(
            "the config's learned rewards are for another model, with {:,} tokens and a width of {}: ".format(*own)
            + "tune this model, or pass learned_rewards=False"
        )
    terms, key = _terms.setdefault(rewards, {}), (device_of(model), int8)
    if key not in terms:
        with no_autocast(device_of(model)):
            terms[key] = RewardTerm(rewards, *key)
    term = terms[key]
    return lambda: RewardedDecoder(StateReader(make(), model), rewards.gate, term, normalize)


class StateReader:
    """A decoder that also keeps the `states` of its last step: its output layer's input, [rows, width].

    With `states_only` it returns them in place of the scores, which saves a native decoder a third of its work.
    """

    def __init__(self, decoder: Decoder, model: Any, *, states_only: bool = False) -> None:
        self.decoder, self._states_only, self._seen = decoder, states_only, _Seen(output_shape(model))
        if isinstance(decoder, NativeDecoder):
            decoder.predict = partial(self._seen.before, (lambda x: x) if states_only else decoder.predict)

    def encode(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        lengths, self._after_prompts = self._watched(self.decoder.encode, inputs)
        return lengths

    def start(self, sentences: np.ndarray) -> Tensor:
        scores, states = self._watched(self.decoder.start, sentences)
        if states is None and self._after_prompts is not None:  # a decoder-only model has read its prompts already
            states = self._after_prompts[sentences]
        return self._result(scores, states)

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        return self._result(*self._watched(self.decoder.step, tokens, parents))

    def _watched(self, method: Callable[..., Any], *arguments: Any) -> tuple[Any, Tensor | None]:
        self._seen.states = None
        if isinstance(self.decoder, NativeDecoder):
            return method(*arguments), self._seen.states
        with self._seen:
            return method(*arguments), self._seen.states

    def _result(self, scores: Tensor, states: Tensor | None) -> Tensor:
        if states is None:
            raise InputError("learned rewards need a model whose logits come from a plain linear layer")
        self.states = states.to(scores.device)
        return self.states if self._states_only else scores


class _Seen(TorchFunctionMode):
    """Notes the input of the output layer. Unlike a hook on that layer, a mode is unknown to other threads."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._shape = shape
        self.states: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and args[1].shape == self._shape:
            self.states = args[0][:, -1]
        return func(*args, **kwargs or {})

    def before(self, predict: Callable[[Tensor], Tensor], states: Tensor) -> Tensor:
        self.states = states
        return predict(states)


class RewardedDecoder:
    def __init__(self, reader: StateReader, gate: Callable[[Any], float], term: RewardTerm, normalize: bool) -> None:
        self.reader, self._gate, self.term, self.normalize = reader, gate, term, normalize

    def encode(self, inputs: Sequence[ModelInput]) -> np.ndarray:
        self.strengths = np.array([[self._gate(each.context or each.source)] for each in inputs], dtype=np.float32)
        return self.reader.encode(inputs)

    def start(self, sentences: np.ndarray) -> Tensor:
        self._of_rows = self.strengths[sentences]
        return self._scores(self.reader.start(sentences))

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> Tensor:
        self._of_rows = self._of_rows[parents]
        return self._scores(self.reader.step(tokens, parents))

    def _scores(self, logits: Tensor) -> Tensor:
        if self._of_rows.any():
            with no_autocast(logits.device):
                self.term.add_(logits, self.reader.states, torch.from_numpy(self._of_rows).to(logits.device))
        if not self.normalize:
            return logits
        return simd.log_softmax_(logits) if simd.takes(logits) else logits.log_softmax(-1)
