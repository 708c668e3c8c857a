"""A device of torch's PrivateUse1 kind, whose memory is the CPU's.

Like a GPU, it refuses to mix with CPU tensors, and it can record graphs. Like Apple's in torch 2.6 and 2.7, it has no
`index_copy_`.
"""

import ctypes
from collections import Counter
from functools import partial

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
DEVICE, _CPU = torch.device("pretend", 0), torch.device("cpu")
_CPU_CODE, _PRETEND_CODE = 1, 12  # DLPack's names for them
_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")  # their indices may come from the host
_COPYING = ("to", "_to_copy", "copy_")


def _relabelled(tensor, code):
    """The same memory, on the other device."""
    capsule = torch._C._to_dlpack(tensor)
    (ctypes.c_int32 * 2).from_address(_address(capsule, b"dltensor") + 8)[:] = code, 0
    return torch._C._from_dlpack(capsule)


def _sent(value):
    return _relabelled(value, _PRETEND_CODE) if isinstance(value, torch.Tensor) else value


def _flat(values):
    return [each for value in values for each in (value if isinstance(value, list | tuple) else [value])]


def _mapped(function, value):
    return type(value)(_mapped(function, each) for each in value) if type(value) in (list, tuple) else function(value)


def _is_there(value):
    return (value.device if isinstance(value, torch.Tensor) else value).type == DEVICE.type


class PretendDevice(TorchDispatchMode):
    """Runs the device's operations, and counts those that are no mere views, the transfers and the replays.

    The host waits for the device at every download.
    """

    def __init__(self):
        super().__init__()
        self.counts, self._graph = Counter(), None
        self.peak_bytes, self._blocks = None, []  # set the first to 0 to follow the memory that is taken from then on
        # `torch.tensor` goes past any mode, and straight to the device's own kernels.
        self._kernels, aten = torch.library.Library("aten", "IMPL"), torch.ops.aten
        for operation in (aten.empty.memory_format, aten.empty_strided.default, aten.copy_.default):
            self._kernels.impl(operation, partial(self._as_kernel, operation), "PrivateUse1")

    def _as_kernel(self, operation, *args, **kwargs):
        return self.__torch_dispatch__(operation, (), args, kwargs)

    def record(self, step, device):
        """As in a CUDA graph, `step` takes no effect, and a replay repeats its operations on the same memory."""
        self._graph, self._overwritten, before = [], [], self.counts.copy()
        try:
            step()
        finally:
            graph, self._graph = self._graph, None
            for tensor, saved in reversed(self._overwritten):
                tensor.copy_(saved)
            transfers, self.counts = sum((self.counts - before)[name] for name in ("uploads", "downloads")), before
        if transfers:
            raise RuntimeError("operation not permitted when stream is capturing")
        self.counts["captures"] += 1

        def replay():
            self.counts["replays"] += 1
            for operation, args, kwargs, outputs in graph:
                for output, new in zip(outputs, _flat([operation(*args, **kwargs)]), strict=True):
                    output.copy_(new)

        return replay

    def _run(self, operation, args, kwargs):
        """On the CPU's side of the memory."""
        if self._graph is not None:
            given = dict(zip((each.name for each in operation._schema.arguments), args, strict=False)) | kwargs
            written = [given[x.name] for x in operation._schema.arguments if x.alias_info and x.alias_info.is_write]
            self._overwritten += [(tensor, tensor.clone()) for tensor in written]
        result = operation(*args, **kwargs)
        outputs = [each for each in _flat([result]) if isinstance(each, torch.Tensor)]
        memory = {x.untyped_storage().data_ptr() for x in _flat([*args, *kwargs.values()]) if torch.is_tensor(x)}
        is_view = bool(outputs) and all(each.untyped_storage().data_ptr() in memory for each in outputs)
        if operation._schema.is_mutable or not is_view:
            self.counts["operations"] += 1
            if self._graph is not None:
                self._graph.append((operation, args, kwargs, outputs))
        if self.peak_bytes is not None and not is_view:
            self._blocks = [block for block in self._blocks if not block[0].expired()]
            self._blocks += [(StorageWeakRef(x.untyped_storage()), x.untyped_storage().nbytes()) for x in outputs]
            self.peak_bytes = max(self.peak_bytes, sum(size for _, size in self._blocks))
        return result, outputs, is_view

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        given = _flat([*args, *kwargs.values()])
        tensors, devices = ([each for each in given if isinstance(each, kind)] for kind in (torch.Tensor, torch.device))
        if not any(map(_is_there, tensors + devices)):
            return operation(*args, **kwargs)
        if name.startswith("index_copy"):
            raise NotImplementedError(f"{operation} is not implemented for the pretend device")
        strays = [each for each in tensors if not _is_there(each) and each.dim()]
        indexing = name in _INDEXING and _is_there(args[0]) and not any(each.is_floating_point() for each in strays)
        if strays and name not in _COPYING and not indexing:
            raise RuntimeError(f"{operation} got tensors on both the CPU and the pretend device")

        here = {id(each): _relabelled(each, _CPU_CODE) for each in tensors if _is_there(each)}
        originals = {id(here[id(each)]): each for each in tensors if id(each) in here}

        def bring(value):
            return _CPU if isinstance(value, torch.device) else here.get(id(value), value)

        brought = {key: _mapped(bring, value) for key, value in kwargs.items()}
        result, outputs, is_view = self._run(operation, _mapped(bring, args), brought)
        ends_there = _is_there(args[0]) if name == "copy_" else all(map(_is_there, devices))
        if name in ("to", "_to_copy") and ends_there != _is_there(args[0]):
            result, is_view = result.clone(), False

        self.counts["uploads"] += bool(strays)
        self.counts["downloads"] += not ends_there or not outputs or name == "nonzero"
        self.counts["cuDNN allowed"] += "attention" in name and torch.backends.cuda.cudnn_sdp_enabled()
        if not ends_there:
            return result
        with torch.inference_mode(tensors[0].is_inference() if is_view else torch.is_inference_mode_enabled()):
            return _mapped(lambda x: originals[id(x)] if id(x) in originals else _sent(x), result)
