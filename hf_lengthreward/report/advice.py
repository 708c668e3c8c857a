"""Which beam and which correction to ship."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..candidates import Candidate
from ..config import LengthConfig, changed_options
from ..metrics import Gain, paired_bootstrap
from ..tuning.fitting import summarise
from ..tuning.methods import Method
from ..tuning.replay import Replay, texts_of
from ..tuning.selection import select


@dataclass(frozen=True, eq=False)
class Option:
    """The setting to use at one beam size: plain generate(), unless something is reliably better."""

    config: LengthConfig
    code: str  # the line of Python that applies it
    gain: Gain | None  # over plain generate() at this beam; None if that is the option
    compared: Mapping[str, Gain]
    held_out: list[Candidate]
    statistics: np.ndarray  # BLEU's, of those outputs

    @classmethod
    def of(cls, replay: Replay) -> "Option":
        selection = select(replay, Method("auto"))
        config = summarise(replay, Method("auto"), selection).config
        config = replace(config, tunings=tuple(t for t in config.tunings if t.num_beams == config.num_beams))
        code = _enabling(config, replay.origin.int8) if config.corrects else replay.generate_call()
        gain = selection.gain if config.corrects else None
        statistics = replay.references.statistics("bleu", texts_of(selection.held_out))
        return cls(config, code, gain, selection.compared, selection.held_out, statistics)


def _enabling(config: LengthConfig, int8: bool) -> str:
    options = ", ".join(filter(None, [f"num_beams={config.num_beams}", changed_options(config)]))
    return f"hlr.enable(model, hlr.LengthConfig(hlr.{config.scorer!r}, {options}){', int8=True' * int8})"


def recommend(options: Sequence[Option]) -> Option:
    """Going from the narrowest beam up, pay for a wider one only if it is reliably better than the choice so far."""
    chosen, confidence = options[0], 1 - 0.05 / max(len(options) - 1, 1)
    for wider in options[1:]:
        if paired_bootstrap("bleu", wider.statistics, chosen.statistics, confidence=confidence).reliable:
            chosen = wider
    return chosen
