"""A few numbers that tell whether a model's weights have been trained since it was tuned.

A checksum cannot: it also changes when a LoRA adapter is merged, or when the weights are saved in half precision. And
it reads all the weights, where a sketch reads a few numbers of each matrix, so every call can afford one.
It can miss a slight change, which a length correction survives. Learned rewards are tied to `checksums_of` as well.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

_WIDTH, _SIZE = 16, 8  # the numbers that are read from each matrix, and those of a sketch
# The largest relative change of the weights that is no training: what merging does in float32, and three times what
# rounding to bfloat16 does.
_EXACT, _ROUNDED = 2e-6, 5e-3
_checksums: WeakKeyDictionary[Any, tuple[Any, np.ndarray]] = WeakKeyDictionary()


def sketch_of(model: Any) -> tuple[float, ...] | None:
    """The change that rounding explains, followed by projections of the weights.

    None if the weights cannot be read: they are quantised, offloaded or sharded, or their adapter is no plain LoRA.
    """
    import torch

    with torch.no_grad():
        rows = list(_first_rows(model))
        if not rows or any(row is None for row in rows):
            return None
        sample = torch.cat([row.to(rows[0].device, torch.float32) for row in rows]).cpu()
    halves = (torch.float16, torch.bfloat16)
    rounded = model.dtype in halves or any(torch.equal(sample.to(half).float(), sample) for half in halves)
    parts = np.split(sample.double().numpy(), np.cumsum([len(row) for row in rows])[:-1])
    units = np.concatenate([part / (np.linalg.norm(part) or 1) for part in parts])  # so every matrix counts alike
    directions = np.cos(np.arange(1, _SIZE + 1)[:, None] * np.arange(len(units)) ** 1.5)  # fixed, but as if random
    projections = directions @ units * (2 / len(rows)) ** 0.5
    if not np.isfinite(projections).all():
        return None
    return (_ROUNDED if rounded else _EXACT, *projections.round(8).tolist())


def differs(a: Sequence[float], b: Sequence[float]) -> bool:
    """The root mean square of two sketches' difference is about the relative change of the weights."""
    return len(a) != len(b) or float(np.mean(np.subtract(a[1:], b[1:]) ** 2)) ** 0.5 > max(a[0], b[0])


def checksums_of(model: Any) -> np.ndarray:
    """[tensors, 2]: of all of each weight, rounded to float16 and to bfloat16. So one of the two survives either cast.

    They are computed again once torch counts a write. A write through `.data` is left to the sketch.
    """
    import torch

    def checksum(weight: Any, half: Any) -> int:
        parts = torch.atleast_2d(weight.detach()).flatten(1).split(4096)
        sums = torch.cat([part.to(half).view(torch.int16).sum(1, dtype=torch.int32) for part in parts])
        return zlib.crc32(sums.cpu().numpy().tobytes())

    weights = [weight for weight in model.parameters() if not weight.is_meta]  # offloaded ones cannot be read
    state = [(id(each), each.data_ptr(), each.is_inference() or each._version) for each in weights]
    if (known := _checksums.get(model)) is None or known[0] != state:
        found = [[checksum(weight, half) for half in (torch.float16, torch.bfloat16)] for weight in weights]
        known = _checksums[model] = state, np.array(found, dtype=np.int64).reshape(-1, 2)
    return known[1]


def _first_rows(module: Any) -> Iterator[Any]:
    """The start of each layer's matrix, as it would be with its adapters merged. None for one that cannot be read."""
    children, weight = module._modules, module._parameters.get("weight")
    if "base_layer" in children:
        yield from (row if row is None else _adapted(module, row) for row in _first_rows(module.base_layer))
    elif "modules_to_save" in children:  # PEFT trains a copy of the whole layer
        copies = [module.modules_to_save[name] for name in _active(module) if name in module.modules_to_save]
        yield from _first_rows(copies[0] if copies else module.original_module)
    elif "qweight" in module._buffers or hasattr(weight, "ds_id") or hasattr(weight, "device_mesh"):
        yield None
    elif weight is None:
        for child in module.children():
            yield from _first_rows(child)
    elif weight.dim() == 2 and not hasattr(module, "num_embeddings"):
        yield weight[0, :_WIDTH] if weight.is_floating_point() and weight.itemsize > 1 and not weight.is_meta else None


def _adapted(layer: Any, row: Any) -> Any:
    if not hasattr(layer, "lora_A") or getattr(layer, "lora_variant", None) or hasattr(layer, "lora_E"):
        return None
    for name in _active(layer):
        if name in layer.lora_A and not layer.merged:
            down, up = layer.lora_A[name].weight, layer.lora_B[name].weight
            change = up[:_WIDTH] @ down[:, 0] if layer.fan_in_fan_out else up[0] @ down[:, :_WIDTH]
            row = row + layer.scaling[name] * change
    return row


def _active(layer: Any) -> list[str]:
    return [] if layer.disable_adapters else layer.active_adapters
