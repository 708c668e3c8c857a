"""The files that hold a config, and how they are read."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from ..errors import InputError

CONFIG_NAME = "length_config.json"
GENERATION_CONFIG_KEY = "hf_lengthreward"  # a config beside its model is this one key of generation_config.json
GENERATION_CONFIG_NAME = "generation_config.json"
MODEL_CONFIG_NAME = "config.json"
ADAPTER_CONFIG_NAME = "adapter_config.json"
CARD_NAME = "README.md"
CUSTOM_GENERATE_NAME = "custom_generate/generate.py"
MAX_BYTES = 4_000_000  # one tuning takes under 1 kB, and Whisper's generation config 4 kB


def read_json(path: Path, label: str) -> dict[str, Any]:
    """Read a JSON object in UTF-8, -16 or -32, with or without a byte-order mark. Errors call the file `label`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {label}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{label} is too large for a config: the limit is {MAX_BYTES:,} bytes")
    if not data.strip():
        raise InputError(f"{label} is empty")
    try:
        stored = json.loads(data, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError as error:
        raise InputError(f"{label} is not UTF-8 or UTF-16 text (byte {error.start}): save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{label} is nested too deeply for a config") from None
    except ValueError as error:
        raise InputError(f"{label} is not valid JSON: {error}") from None
    if not isinstance(stored, dict):
        raise InputError(f"{label} must hold a JSON object, not a {type(stored).__name__}")
    return stored


def json_text(stored: dict[str, Any]) -> str:
    return json.dumps(stored, indent=2) + "\n"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # json would keep the last one, and so silently undo an edit of the first.
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} appears {count} times")
    return dict(pairs)
