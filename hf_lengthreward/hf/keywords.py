"""Our options among the keywords of `generate()`."""

from collections.abc import Callable, Mapping
from typing import Any

from ..config import LengthConfig, lay_over
from ..config.data import warn_once
from ..declarations import options_of
from ..errors import InputError
from ..options import Correction, Search, taken_by

KEYWORDS = tuple(taken_by("generate"))
_FILLED_IN = {"num_beam_groups": 1, "diversity_penalty": 0}  # by Transformers, which still knows these two by name


def take_keywords(kwargs: dict[str, Any], *generation_configs: Any) -> dict[str, Any]:
    """Remove our keywords from `kwargs`, and lay them over those that are attributes of the generation configs.

    Later ones win, and one that names a correction replaces the correction of those before it.
    """
    attributes = ({name: getattr(config, name, None) for name in KEYWORDS} for config in generation_configs)
    layers = [{name: value for name, value in each.items() if value != _FILLED_IN.get(name)} for each in attributes]
    corrections = options_of(Correction).keys()
    merged: dict[str, Any] = {}
    for layer in (*layers, {name: kwargs.pop(name, None) for name in KEYWORDS}):
        given = {name: value for name, value in layer.items() if value is not None}
        replaced = corrections if given.keys() & corrections else ()
        merged = {name: value for name, value in merged.items() if name not in replaced} | given
    return merged


def names_options(kwargs: Mapping[str, Any], own: Any, passed: Any) -> bool:
    """Whether the call itself has keywords of ours, or a generation config with others than the model's `own`."""
    in_call = take_keywords(dict(kwargs))
    return bool(in_call) or take_keywords({}, own, passed) != take_keywords({}, own)


def read_options(
    config: LengthConfig, ours: Mapping[str, Any], given: Callable[[str], Any], model_beams: int | None
) -> tuple[LengthConfig, Search]:
    """Lay a call over `config`: `ours` has its keywords, and `given(name)` what it sets of Transformers' own."""
    settings = {name: value for name in ("num_beams", "length_penalty") if (value := given(name)) is not None}
    if lay_over(config, {**ours, **settings}, model_beams)[0].split_sentences:
        warn_once(
            "this config says to split lines into sentences. generate() cannot do that, so it uses the best setting "
            "for whole lines. To split them, use Translator or `hf-lengthreward translate`"
        )
        config = config.without_splitting()
    config, search = lay_over(config, {**ours, **settings}, model_beams)
    if not search.is_drop_in and given("early_stopping") not in (None, True):
        raise InputError(
            f"a length correction cannot be combined with early_stopping={given('early_stopping')!r}: "
            "use patience or search_ratio to search longer"
        )
    return config, search
