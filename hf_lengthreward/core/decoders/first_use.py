"""On first use, a native decoder is compared with the model's own `forward`.

A checkpoint or a release of Transformers may do something that the description of its family knows nothing of.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_lengthreward.errors import InputError

from ..wrappers import no_autocast
from .decoder import Decoder, ModelInput, is_out_of_memory

# The largest error, as a share of the spread of the scores. Rounding stays well below it, and a wrong layer far above.
_TOLERANCES = {torch.float32: 0.002, torch.float16: 0.05, torch.bfloat16: 0.25}
_TYPICAL_TOKENS = 16

# model → (device, type of the weights, whether the encoder was in the check, its settings) → whether they agreed
_verdicts: weakref.WeakKeyDictionary[Any, dict[tuple, bool]] = weakref.WeakKeyDictionary()


def matches_forward(
    model: Any, inputs: Sequence[ModelInput], native: Callable[[], Decoder], generic: Callable[[], Decoder]
) -> bool:
    """Two steps of one of the `inputs` decide, once for each model and its settings."""
    verdicts = _verdicts.setdefault(model, {})
    key = model.device, model.dtype, inputs[0].model_kwargs.get("encoder_outputs") is None, _settings(model)
    if key not in verdicts:
        sample = min(inputs, key=lambda each: abs(each.size - _TYPICAL_TOKENS))
        try:
            with no_autocast(model.device):
                ours, theirs = _two_steps(native(), sample), _two_steps(generic(), sample)
        except Exception as error:
            if not (isinstance(error, InputError) or is_out_of_memory(error)):
                raise
            return True  # the search will meet the same error and deal with it, and the next call checks again
        if not theirs.isfinite().all():
            return True
        verdicts[key] = not disagree(ours, theirs, model)
    return verdicts[key]


def _settings(model: Any) -> int:
    """A hash of the numbers and booleans of the model's layers. `forward` may read one that we know nothing of."""
    values = (value for module in model.modules() for value in vars(module).values())
    return hash(tuple(value for value in values if type(value) in (bool, int, float)))


@torch.inference_mode()
def _two_steps(decoder: Decoder, sample: ModelInput) -> Tensor:
    decoder.encode([sample])
    first = decoder.start(np.zeros(1, dtype=np.int64)).clone()
    ordinary_tokens = first.shape[1] // np.array([3, 2])
    return torch.cat([first, decoder.step(ordinary_tokens, np.zeros(2, dtype=np.int64))])


def disagree(scores: Tensor, expected: Tensor, model: Any) -> bool:
    """Whether they differ by more than rounding. Either may be logits. Rows that should not be finite do not count."""
    if scores.shape != expected.shape:
        return True
    dtypes = {weight.dtype for weight in model.parameters()} | ({torch.float16} if rounds_products(model) else set())
    tolerance = max(_TOLERANCES.get(dtype, 0) for dtype in dtypes)
    close = (scores - expected).std(1) <= tolerance * expected.std(1) + 1e-5
    return not (close | ~expected.isfinite().all(1)).all().item()


def rounds_products(model: Any) -> bool:
    """Whether torch may compute this model's float32 products in TF32 or bfloat16."""
    if model.device.type == "cuda":
        matmul = torch.backends.cuda.matmul
        return matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32
    if precision := getattr(getattr(torch.backends.mkldnn, "matmul", None), "fp32_precision", None):
        return precision == "bf16"
    return torch.get_float32_matmul_precision() == "medium"  # an older torch has one setting for all devices
