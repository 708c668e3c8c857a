"""Which beam to use, and the line of Python that applies its setting."""

from collections.abc import Sequence

from ..config import LengthConfig, changed_options
from ..config.data import SHARED
from ..tuning.replay import Replay
from ..tuning.setting import Setting


def code_for(config: LengthConfig, replay: Replay) -> str:
    int8 = ", int8=True" * replay.origin.int8
    options = [f"hlr.{config.scorer!r}" * bool(config.scorer), f"num_beams={config.num_beams}", changed_options(config)]
    if config.split_sentences:  # only a Translator can split, and it needs the prefix and the languages
        options += [f"{name}={value!r}" for name in SHARED if (value := getattr(config, name))]
    made = f"hlr.LengthConfig({', '.join(filter(None, options))})"
    if config.split_sentences:
        return f"hlr.Translator(model, tokenizer, {made}{int8})"
    return f"hlr.enable(model, {made}{int8})" if config.corrects else replay.generate_call()


def recommend(settings: Sequence[Setting]) -> Setting:
    """Start with the narrowest beam's setting, and move on to a wider one only if it is reliably better."""
    chosen, confidence = settings[0], 1 - 0.05 / max(len(settings) - 1, 1)
    for wider in settings[1:]:
        if wider.gain_over(chosen, "bleu", confidence).reliable:
            chosen = wider
    return chosen
