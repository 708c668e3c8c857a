import inspect
import re
from pathlib import Path

import pytest

from hf_lengthreward import optbeam
from hf_lengthreward.optbeam.solver import Round

PAGE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text(encoding="utf-8")


def public_parts(thing):
    """A function's arguments, or a class's fields and methods with their arguments."""
    if inspect.isfunction(thing):
        return {name for name in inspect.signature(thing).parameters if name != "self"}
    methods = [value for name, value in vars(thing).items() if inspect.isfunction(value) and name[0] != "_"]
    names = {*vars(thing), *inspect.get_annotations(thing)}.union(*map(public_parts, methods))
    return {name for name in names if name[0] != "_"}


@pytest.mark.parametrize("name", optbeam.__all__)
def test_the_page_names_all_that_is_public(name):
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", PAGE))))
    thing = getattr(optbeam, name)
    assert {name, *public_parts(thing), *(public_parts(Round) if thing is optbeam.Result else ())} <= documented
