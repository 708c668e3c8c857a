"""Every number on the page, as plain data that is also written as JSON."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import Any

import numpy as np

from ..candidates import Candidate
from ..errors import InputError
from ..metrics import corpus_value, largest_changes
from ..metrics.extra import installed_metric
from ..options import stored_values
from ..scorers import LengthNormalizationScorer, LogProbScorer, WordRewardScorer
from ..tuning.alignment import shift_warning, swap_warning
from ..tuning.descriptions import describe
from ..tuning.methods import Method
from ..tuning.replay import ALL, Replay, texts_of
from ..tuning.setting import Setting, cross_validated
from ..tuning.summary import result_and_setting
from .advice import code_for, recommend

FORMAT_VERSION = 1
RATIO_BINS = np.arange(21) / 10  # the bins' centres; the last bin also holds all higher ratios
CHANGES_SHOWN = 5

Figures = dict[str, Any]
Systems = dict[str, Sequence[Candidate]]
Tracer = Callable[[str, tuple[int, ...]], Any]  # a source and a translation's tokens → their trace
Meteor = Callable[[int, str], float]


def _check_replays(replays: Sequence[Replay]) -> None:
    """Refuse decodes that cannot be compared with each other."""
    first = replays[0]
    if not first.pairs.references or len(first) < 2:
        raise InputError("a report needs at least two sentences with references")
    if len({replay.config.num_beams for replay in replays}) < len(replays):
        raise InputError("a report takes one decode for each beam size")
    if any(_task(replay) != _task(first) for replay in replays):
        raise InputError(
            "the decodes of a report must have the same texts, model, prefix, languages and kind of search"
        )


def _task(replay: Replay) -> tuple[Any, ...]:
    config = replace(replay.config, scorer=None, num_beams=None, search_ratio=0.0, tunings=())
    origin = replay.origin
    return replay.pairs, config, origin.model, origin.revision, origin.weights, origin.int8


def collect_figures(replays: Sequence[Replay], tracer: Tracer | None = None) -> Figures:
    """`replays` has one decode for each beam size. `tracer` needs the model; without it one plot shows less."""
    _check_replays(replays)
    replays = sorted(replays, key=lambda replay: replay.candidates.search.num_beams)
    first, meteor = replays[0], _meteor(replays[0])
    results, settings = zip(*(result_and_setting(replay, Method("auto")) for replay in replays), strict=True)
    confidence = 1 - 0.05 / sum(len(result.compared) for result in results)  # Bonferroni's correction
    beams = []
    for replay, result, best in zip(replays, results, settings, strict=True):
        is_plain = best.replay is replay and best.scorer is None
        gain = best.gain_over(Setting(first, None), "bleu", confidence)
        config = result.recommended
        config = replace(config, tunings=tuple(t for t in config.tunings if t.num_beams == config.num_beams))
        beams.append(_beam(replay, None if is_plain else best, meteor))
        beams[-1]["best"] = {
            "num_beams": config.num_beams,
            "setting": best.name,
            "verdict": result.verdict,
            "code": code_for(config, replay),
            "gain": None if is_plain else result.recommended_gain and result.recommended_gain.to_dict(),
            "config": config.to_dict(),
            "lines_needed": result.lines_needed,
            "gain_over_narrowest": gain.to_dict(),
        }
        beams[-1]["compared"] = {name: gain.to_dict() for name, gain in result.compared.items()}
    return {
        "format_version": FORMAT_VERSION,
        "model": first.origin.model,
        "revision": first.origin.revision,
        "decoded_with": {name: getattr(first.origin, name) for name in ("dtype", "int8", "max_new_tokens")},
        "plain_setting": describe(first.origin.own_scorer),
        "sentences": len(first),
        "skipped": first.origin.skipped,
        "length_unit": first.language.unit,
        "signature": first.references.signature(),
        "warnings": list(filter(None, [shift_warning(first.pairs, first.origin.skipped), swap_warning(first)])),
        "recommendation": beams[settings.index(recommend(settings))]["best"],
        "beams": beams,
        "example": _example(replays[-1], beams[-1]["word_reward"], tracer),
    }


def _beam(replay: Replay, best: Setting | None, meteor: Meteor | None) -> Figures:
    started, tuner = time.perf_counter(), Method().tuner(replay)
    found = tuner(ALL)
    seconds, reward = time.perf_counter() - started, vars(found.scorer)["reward"]
    systems: Systems = {
        "plain": replay.outputs(None),
        "none": replay.outputs(LogProbScorer()),
        "normalisation": replay.outputs(LengthNormalizationScorer()),
        "reward": cross_validated(tuner, "bleu").outputs,
    }
    if best:
        systems["best"] = best.outputs
    return {
        "num_beams": replay.config.num_beams,
        "search": stored_values(replay.candidates.search),
        "word_reward": reward,
        "converged": found.converged,
        "note": found.note,
        "decode_seconds": replay.seconds,
        "perceptron_seconds": seconds,
        "systems": {name: _row(replay, outputs, meteor, name != "plain") for name, outputs in systems.items()},
        "reward_curve": _reward_curve(replay, reward),
        "length_ratio_histograms": _histograms(replay, systems),
        "bleu_by_length": _bleu_by_length(replay, systems),
        "changed_most": _changed_most(replay, systems),
    }


def _meteor(replay: Replay) -> Meteor | None:
    metric = installed_metric("meteor") if replay.language.unit == "words" else None
    references = replay.references.by_sentence
    return None if metric is None else cache(lambda line, text: 100 * metric([text], [references[line]])["meteor"])


def _row(replay: Replay, outputs: Sequence[Candidate], meteor: Meteor | None, compare: bool) -> Figures:
    gain = Setting(replay, None, held_out=outputs).gain_over(Setting(replay, None), "bleu") if compare else None
    return replay.scores(outputs) | {
        "meteor": meteor and fmean(meteor(line, text) for line, text in enumerate(texts_of(outputs))),
        "gain": gain and gain.to_dict(),
    }


def _reward_curve(replay: Replay, tuned: float) -> Figures:
    low, high = min(0, math.floor(20 * tuned) - 4), max(40, math.ceil(20 * tuned) + 10)
    rewards = sorted({tuned, *(step / 20 for step in range(low, high + 1))})
    curves = {m: [replay.value(m, WordRewardScorer(reward)) for reward in rewards] for m in ("bleu", "length_ratio")}
    return {"rewards": rewards, **curves}


def _histograms(replay: Replay, systems: Systems) -> Figures:
    counts = {}
    for name, outputs in systems.items():
        output, reference = replay.references.statistics("length_ratio", texts_of(outputs)).T
        bins = np.minimum(np.floor(10 * output / np.maximum(reference, 1) + 0.5), len(RATIO_BINS) - 1)
        counts[name] = np.bincount(bins.astype(int), minlength=len(RATIO_BINS)).tolist()
    return {"centres": RATIO_BINS.tolist(), "counts": counts}


def _bleu_by_length(replay: Replay, systems: Systems) -> Figures:
    """BLEU on the sentences whose reference is no longer than each limit."""
    lengths = np.array([replay.language.length(row[0]) for row in replay.references.by_sentence])
    limits = np.unique(np.quantile(lengths, np.linspace(0.1, 1, 19), method="higher"))
    within = lengths <= limits[:, None]  # [limits, sentences]
    bleu = {
        name: corpus_value("bleu", within @ replay.references.statistics("bleu", texts_of(outputs))).tolist()
        for name, outputs in systems.items()
    }
    return {"limits": limits.tolist(), "sentences": within.sum(1).tolist(), "bleu": bleu}


def _changed_most(replay: Replay, systems: Systems) -> list[Figures]:
    """The lines whose chrF differs most between plain generate() and the best setting, or the reward if none won."""
    before, after = texts_of(systems["plain"]), texts_of(systems.get("best", systems["reward"]))
    return [
        {
            "source": replay.pairs.sources[change.index],
            "reference": replay.references.by_sentence[change.index][0],
            "plain": change.before,
            "corrected": change.after,
            "chrf_change": change.chrf_change,
        }
        for change in largest_changes(replay.references, before, after)[:CHANGES_SHOWN]
    ]


def _example(replay: Replay, reward: float, tracer: Tracer | None) -> Figures:
    """The sentence that loses the largest share of its length when the reward is taken away."""
    pairs = list(zip(replay.outputs(WordRewardScorer(reward)), replay.outputs(LogProbScorer()), strict=True))
    line = min(range(len(pairs)), key=lambda i: (pairs[i][0].cut, len(pairs[i][1].tokens) / len(pairs[i][0].tokens)))
    (translation, uncorrected), source = pairs[line], replay.pairs.sources[line]
    endings = sorted((len(c.tokens), c.log_prob) for c in replay.candidates[line].candidates if not c.cut)
    trace = (tracer and tracer(source, translation.tokens)) or {"running": [], "stopping": list(dict(endings).items())}
    return {
        "num_beams": replay.config.num_beams,
        "word_reward": reward,
        "source": source,
        "translation": translation.text,
        "uncorrected": uncorrected.text,
        **{name: [[step, score] for step, score in points if math.isfinite(score)] for name, points in trace.items()},
    }
