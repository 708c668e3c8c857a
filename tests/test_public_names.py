"""`public_names.txt` is what releases have promised. Lines may be added to it, and never changed or taken out."""

import dataclasses
import inspect
import re
from pathlib import Path

import hf_lengthreward as hlr
from hf_lengthreward import hub, optbeam
from hf_lengthreward.cli.main import build_parser

REFERENCE = (Path(__file__).parent.parent / "docs/reference.md").read_text(encoding="utf-8")
MEMBERS = {
    "BeamScorer": ["score"],
    "Candidates": ["best", "n_best"],
    "LengthConfig": ["from_dict", "from_pretrained", "push_to_hub", "save_pretrained", "to_dict"],
    "Translation": ["to_dict"],
    "Translator": ["__call__", "candidates", "token_lengths", "translate"],
    "TuneResult": ["table", "to_dict"],
}


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if (
            parameter.name not in ("self", "cls")
            and parameter.name[0] != "_"
            and parameter.kind is not parameter.VAR_POSITIONAL
        ):
            where = f" at {place}" * (parameter.kind is parameter.POSITIONAL_OR_KEYWORD)
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"{name}({parameter.name}{default}){where}"


def promises():
    for module, prefix in ((hlr, ""), (optbeam, "optbeam.")):
        for name in module.__all__:
            value = getattr(module, name)
            yield prefix + name
            if name in ("Translation", "TuneResult", "Result"):  # users read these, and do not make them
                yield from (f"{prefix}{name}.{field.name}" for field in dataclasses.fields(value))
            elif name != "Candidates" and not name.endswith("Error"):
                yield from parameters(prefix + name, value)
            for member in MEMBERS.get(prefix + name, ()):
                yield f"{name}.{member}"
                yield from parameters(f"{name}.{member}", getattr(value, member))
    yield from parameters("hub.generate_with_config", hub.generate_with_config)
    for command, parser in build_parser()._subparsers._group_actions[0].choices.items():
        yield from (f"{command} {flag}" for flag in parser._option_string_actions if flag not in ("-h", "--help"))


def test_the_names_arguments_and_flags_are_the_promised_ones():
    assert list(promises()) == Path(__file__).with_name("public_names.txt").read_text(encoding="utf-8").splitlines()


def test_the_reference_has_every_public_name():
    quoted = set(re.findall(r"`\.?(\w+)", REFERENCE))
    members = {member for members in MEMBERS.values() for member in members} - {"__call__"}
    assert {*hlr.__all__, *optbeam.__all__, *members} <= quoted
