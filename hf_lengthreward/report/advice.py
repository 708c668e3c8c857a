"""Which beam and which correction to ship."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..config import LengthConfig
from ..metrics import Gain, paired_bootstrap
from ..tuning import TuneResult
from ..tuning.fitting import best_method, fit
from ..tuning.methods import Method
from ..tuning.replay import Replay, texts_of
from ..tuning.validation import gain_over_plain, held_out_outputs


@dataclass(frozen=True, eq=False)
class Option:
    """The setting to use at one beam size: plain generate(), unless something is reliably better."""

    config: LengthConfig
    auto: TuneResult
    gain: Gain | None  # over plain generate() at this beam; None if that is the option
    statistics: np.ndarray  # BLEU's, of its held-out outputs

    @classmethod
    def of(cls, replay: Replay) -> "Option":
        auto = fit(replay, Method("auto"))
        if winner := best_method(auto.compared):
            outputs, gain = held_out_outputs(replay, Method(winner).tuner(replay)), auto.compared[winner]
        else:  # the search itself, with its copy guard say, may still be better
            outputs = replay.outputs(auto.config.scorer)
            gain = gain_over_plain(replay, outputs, "bleu")
        if gain.reliable:
            return cls(auto.config, auto, gain, replay.references.statistics("bleu", texts_of(outputs)))
        texts = {name: getattr(auto.config, name) for name in ("prefix", "source_lang", "target_lang")}
        return cls(LengthConfig(num_beams=auto.config.num_beams, **texts), auto, None, replay.statistics("bleu", None))

    @property
    def code(self) -> str:
        """The line of Python that applies it."""
        config, default = self.config, LengthConfig()
        if not config.corrects:
            return f"model.generate(**batch, num_beams={config.num_beams})"
        names = ("num_beams", "beam_style", "patience", "search_ratio", "copy_guard")
        options = [f"{name}={getattr(config, name)!r}" for name in names if vars(config)[name] != vars(default)[name]]
        return f"hlr.enable(model, hlr.LengthConfig(hlr.{config.scorer!r}, {', '.join(options)}))"


def recommend(options: Sequence[Option]) -> Option:
    """Going from the narrowest beam up, pay for a wider one only if it is reliably better than the choice so far."""
    chosen, confidence = options[0], 1 - 0.05 / max(len(options) - 1, 1)
    for wider in options[1:]:
        if paired_bootstrap("bleu", wider.statistics, chosen.statistics, confidence=confidence).reliable:
            chosen = wider
    return chosen


def shipped_config(option: Option) -> LengthConfig:
    """Its config, without tunings for other beams that the report did not look at."""
    config = option.config
    return replace(config, tunings=tuple(t for t in config.tunings if t.num_beams == config.num_beams))
