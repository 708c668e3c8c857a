"""A device of torch's PrivateUse1 kind, whose memory is the CPU's. Like a GPU, it refuses to mix with CPU tensors."""

import ctypes
from collections import Counter
from functools import partial

import torch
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
    """Runs the device's operations, and counts those that are no mere views, and the transfers."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()
        # `torch.tensor` goes past any mode, and straight to the device's own kernels.
        self._kernels, aten = torch.library.Library("aten", "IMPL"), torch.ops.aten
        for operation in (aten.empty.memory_format, aten.empty_strided.default, aten.copy_.default):
            self._kernels.impl(operation, partial(self._as_kernel, operation), "PrivateUse1")

    def _as_kernel(self, operation, *args, **kwargs):
        return self.__torch_dispatch__(operation, (), args, kwargs)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        given = _flat([*args, *kwargs.values()])
        tensors, devices = ([each for each in given if isinstance(each, kind)] for kind in (torch.Tensor, torch.device))
        if not any(map(_is_there, tensors + devices)):
            return operation(*args, **kwargs)
        strays = [each for each in tensors if not _is_there(each) and each.dim()]
        indexing = name in _INDEXING and _is_there(args[0]) and not any(each.is_floating_point() for each in strays)
        if strays and name not in _COPYING and not indexing:
            raise RuntimeError(f"{operation} got tensors on both the CPU and the pretend device")

        here = {id(each): _relabelled(each, _CPU_CODE) for each in tensors if _is_there(each)}
        originals = {id(here[id(each)]): each for each in tensors if id(each) in here}

        def bring(value):
            return _CPU if isinstance(value, torch.device) else here.get(id(value), value)

        result = operation(*_mapped(bring, args), **{key: _mapped(bring, value) for key, value in kwargs.items()})
        ends_there = _is_there(args[0]) if name == "copy_" else all(map(_is_there, devices))
        if name in ("to", "_to_copy") and ends_there != _is_there(args[0]):
            result = result.clone()

        outputs = [each for each in _flat([result]) if isinstance(each, torch.Tensor)]
        memory = {each.untyped_storage().data_ptr() for each in here.values()}
        is_view = outputs and all(each.untyped_storage().data_ptr() in memory for each in outputs)
        self.counts["operations"] += operation._schema.is_mutable or not is_view
        self.counts["uploads"] += bool(strays)
        self.counts["downloads"] += not ends_there or not outputs or name == "nonzero"
        if not ends_there:
            return result
        with torch.inference_mode(tensors[0].is_inference() if is_view else torch.is_inference_mode_enabled()):
            return _mapped(lambda x: originals[id(x)] if id(x) in originals else _sent(x), result)
