"""Hides all libraries but torch, Transformers and what they require. `python -m tests.alone MODULE ...` runs one so."""

import runpy
import sys
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def hide_other_libraries(*also_allowed):
    allowed, names = {"hf-lengthreward"}, ["torch", "transformers", *also_allowed]
    while names:
        if (name := canonicalize_name(names.pop())) not in allowed:
            allowed.add(name)
            needs = map(Requirement, metadata.requires(name) or ())
            names += [each.name for each in needs if each.marker is None or each.marker.evaluate({"extra": ""})]
    for module, owners in metadata.packages_distributions().items():
        is_ours = module in ("hf_lengthreward", "tests", *sys.stdlib_module_names)
        if not is_ours and allowed.isdisjoint(map(canonicalize_name, owners)):
            sys.modules[module] = None  # import fails, and find_spec finds nothing
    assert all(sys.modules[name] is None for name in ("accelerate", "babel", "cffi", "datasets", "hypothesis", "xopen"))


if __name__ == "__main__":
    del sys.argv[0]
    hide_other_libraries(*{"pytest"} & {sys.argv[0]})
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
