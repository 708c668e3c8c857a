"""Test lines, decoded under tuned configs. Each decode is kept in a file, so a study can resume."""

from dataclasses import dataclass, replace
from pathlib import Path

from hf_lengthreward.core.config.data import search_options
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.tuning.methods import Method
from hf_lengthreward.tuning.replay import TRIED, Replay, texts_of, trial_file
from hf_lengthreward.tuning.runner import Runner


@dataclass(frozen=True)
class HeldOutLines:
    runner: Runner
    pairs: Pairs
    stem: Path  # of the files

    def replay(self, config: LengthConfig, baseline: Replay | None = None) -> Replay:
        """The candidates of `config`'s search, for any scorer."""
        search, path = replace(config, scorer=None, tunings=()), Path(f"{self.stem}-{config.num_beams}.jsonl")
        for option in TRIED:
            path = trial_file(path, option) if getattr(config, option) else path
        return self.runner.replay(self.pairs, search, Method(), path, resume=True, baseline=baseline)

    def translations(self, config: LengthConfig, base: Replay) -> list[str]:
        """What `config` gives. `base` is the decode without the options that `tune` may add."""
        plain = config.scorer is None and not config.corrects and not config.split_sentences
        replay = base if plain or search_options(config) == search_options(base.config) else self.replay(config, base)
        return texts_of(replay.outputs(config.scorer))
