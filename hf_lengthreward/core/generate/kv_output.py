"""The KV cache among `generate()`'s outputs. Our decoders keep theirs in another form, and few callers read it."""

from collections.abc import Callable
from functools import cache
from typing import Any

_FILL = "_hf_lengthreward_fill"


def filled_on_use(empty: Any, fill: Callable[[Any], None]) -> Any:
    """The `empty` cache of Transformers, to which `fill` is applied as soon as anything looks into it."""
    vars(empty)[_FILL] = fill
    kind: type = type(empty)
    empty.__class__ = _unfilled(kind)
    return empty


@cache
def _unfilled(kind: type) -> type:
    def attribute(self: Any, name: str) -> Any:
        if name == "__class__":  # `isinstance` asks for this
            return kind
        self.__class__ = kind
        vars(self).pop(_FILL)(self)
        return getattr(self, name)

    return type(kind.__name__, (kind,), {"__getattribute__": attribute})
