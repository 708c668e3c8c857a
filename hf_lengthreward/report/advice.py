"""Which beam to ship, each with the setting that tuning advises for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..candidates import Candidate
from ..config import LengthConfig, changed_options
from ..config.data import SHARED
from ..metrics import Gain, paired_bootstrap
from ..tuning.advice import advise
from ..tuning.methods import Method
from ..tuning.replay import Replay, texts_of
from ..tuning.selection import select
from ..tuning.summary import summarise


@dataclass(frozen=True, eq=False)
class BeamChoice:
    """The setting to use at one beam size: plain generate(), unless something is reliably better."""

    config: LengthConfig
    name: str
    verdict: str
    code: str  # the line of Python that applies it
    gain: Gain | None  # over plain generate() at this beam; None if that is the choice
    compared: Mapping[str, Gain]
    held_out: list[Candidate]
    statistics: np.ndarray  # BLEU's, of those outputs

    @classmethod
    def of(cls, replay: Replay) -> "BeamChoice":
        method = Method("auto")
        selection = select(replay, method)
        advice = advise(replay, method, selection)
        result, best = summarise(replay, method, selection, advice), advice.best
        config = result.recommended
        config = replace(config, tunings=tuple(t for t in config.tunings if t.num_beams == config.num_beams))
        gain = advice.gain if best.scorer or best.replay is not replay else None
        statistics = replay.references.statistics("bleu", texts_of(best.held_out))
        code = _code(config, replay)
        return cls(config, best.name, result.verdict, code, gain, selection.compared, list(best.held_out), statistics)


def _code(config: LengthConfig, replay: Replay) -> str:
    int8 = ", int8=True" * replay.origin.int8
    options = [f"hlr.{config.scorer!r}" * bool(config.scorer), f"num_beams={config.num_beams}", changed_options(config)]
    if config.split_sentences:  # generate() cannot, and a Translator needs the whole task
        options += [f"{name}={value!r}" for name in SHARED if (value := getattr(config, name))]
    made = f"hlr.LengthConfig({', '.join(filter(None, options))})"
    if config.split_sentences:
        return f"hlr.Translator(model, tokenizer, {made}{int8})"
    return f"hlr.enable(model, {made}{int8})" if config.corrects else replay.generate_call()


def recommend(choices: Sequence[BeamChoice]) -> BeamChoice:
    """Going from the narrowest beam up, pay for a wider one only if it is reliably better than the choice so far."""
    chosen, confidence = choices[0], 1 - 0.05 / max(len(choices) - 1, 1)
    for wider in choices[1:]:
        if paired_bootstrap("bleu", wider.statistics, chosen.statistics, confidence=confidence).reliable:
            chosen = wider
    return chosen
