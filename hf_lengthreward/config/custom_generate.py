"""Transformers' own route: `generate(custom_generate="user/repo", trust_remote_code=True)`."""

from pprint import pformat

from .data import ConfigData

FIRST_LINE = "# Written by hf-lengthreward, and written again whenever the config is saved."

# Transformers does not tell the function which repo it came from, so the file carries the config itself.
_MODULE = """{first_line}
from hf_lengthreward.hub import generate_with_config

CONFIG = {config}


def generate(*args, model, **kwargs):
    return generate_with_config(CONFIG, model, *args, **kwargs)
"""


def module_source(config: ConfigData) -> str:
    """The text of `custom_generate/generate.py`."""
    return _MODULE.format(first_line=FIRST_LINE, config=pformat(config.to_dict(), width=110, sort_dicts=False))
