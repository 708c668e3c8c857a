"""`public_names.txt` is what releases have promised. Lines may be added to it, and never changed or taken out."""

import dataclasses
import inspect
import re
from pathlib import Path

import hf_lengthreward as hlr
from hf_lengthreward import hub, optbeam
from hf_lengthreward.apps.cli.main import build_parser
from hf_lengthreward.core.config import loading as reader
from hf_lengthreward.core.config import saving as writer
from hf_lengthreward.core.generate.output import BeamSearchOutput
from hf_lengthreward.core.generate.router import KEYWORDS
from hf_lengthreward.text.translation import FLAGS

REFERENCE = (Path(__file__).parent.parent / "docs/reference.md").read_text(encoding="utf-8")
MEMBERS = {
    "BeamScorer": ["score"],
    "Candidates": ["best", "n_best"],
    "LengthConfig": ["from_dict", "from_pretrained", "push_to_hub", "save_pretrained", "to_dict"],
    "Translation": ["to_dict"],
    "optbeam.ProblemBuilder": ["add_edge", "build", "require"],
    "Translator": ["__call__", "atranslate", "candidates", "score", "token_lengths", "translate"],
    "TuneResult": ["table", "to_dict"],
}


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if (
            parameter.name not in ("self", "cls", "held_out")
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
            elif name not in ("Candidates", "beam_search") and not name.endswith("Error"):
                yield from parameters(prefix + name, value)
            for member in MEMBERS.get(prefix + name, ()):
                yield f"{name}.{member}"
                yield from parameters(f"{name}.{member}", getattr(value, member))
    yield from parameters("hub.generate_with_config", hub.generate_with_config)
    for name, function in {
        "from_pretrained": reader.load_config,
        "push_to_hub": writer.push_config,
        "save_pretrained": writer.save_config,
    }.items():
        yield from (line for line in parameters(f"LengthConfig.{name}", function) if " at " not in line)
    yield from (f"generate({name})" for name in KEYWORDS)
    yield from (
        f"generate().{field.name}"
        for field in dataclasses.fields(BeamSearchOutput)
        if field.name in vars(BeamSearchOutput)
    )
    yield from (f"flag {name}" for name in FLAGS)
    for command, parser in build_parser()._subparsers._group_actions[0].choices.items():
        for flag, action in parser._option_string_actions.items():
            yield from (f"{command} {flag} {choice}".strip() for choice in action.choices or [""])


def test_the_names_arguments_and_flags_are_the_promised_ones():
    assert set(promises()) == set(Path(__file__).with_name("public_names.txt").read_text(encoding="utf-8").splitlines())


def test_the_reference_has_every_public_name():
    quoted = set(re.findall(r"`\.?(\w+)", REFERENCE))
    members = {member for name, members in MEMBERS.items() if "." not in name for member in members} - {"__call__"}
    assert {*hlr.__all__, *optbeam.__all__, *members} <= quoted
