"""Every number on the page, as plain data that is also written as JSON."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import Any

import numpy as np
import torch

from hf_lengthreward.core.candidates import Candidate
from hf_lengthreward.core.config.data import SHARED, changed_options
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.internals import device_of
from hf_lengthreward.core.options import stored_values
from hf_lengthreward.core.scorers import LengthNormalizationScorer, LogProbScorer, WordRewardScorer
from hf_lengthreward.errors import InputError
from hf_lengthreward.text.tokenizer import codec_for
from hf_lengthreward.text.tokenizer.codes import resolve_codes
from hf_lengthreward.text.tokenizer.prompts import PromptCodec

from ..methods import Method, cross_validated
from ..metrics.corpus import installed_metric
from ..metrics.significance import largest_changes
from ..metrics.statistics import corpus_value
from ..pairs import shift_warning, swap_warning
from ..recommendation import recommend
from ..replay import ALL, Replay, Setting, describe, texts_of

FORMAT_VERSION = 1
RATIO_BINS = np.arange(21) / 10  # the bins' centres; the last bin also holds all higher ratios
CHANGES_SHOWN = 5
CONFIG_FOLDER = "config"

Figures = dict[str, Any]
Systems = dict[str, Sequence[Candidate]]  # each row of a beam's table, with its outputs
Trace = dict[str, list[tuple[int, float]]]  # "running" and "stopping": (tokens, log-probability)
Tracer = Callable[[str, tuple[int, ...]], Trace | None]  # `trace`, given a source and a translation's tokens
Meteor = Callable[[int, str], float]  # a line's number and an output → its score


def collect_figures(replays: Sequence[Replay], tracer: Tracer | None = None) -> Figures:
    """`replays` has one decode for each beam size. `tracer` needs the model; without it one plot shows less."""
    _check_replays(replays)
    replays = sorted(replays, key=lambda replay: replay.candidates.search.num_beams)
    first, meteor = replays[0], _meteor(replays[0])
    results, settings = zip(*(recommend(replay, Method("auto")) for replay in replays), strict=True)
    confidence = 1 - 0.05 / sum(len(result.compared) for result in results)  # Bonferroni's correction
    beams = []
    for replay, result, best in zip(replays, results, settings, strict=True):
        is_plain = best.replay is replay and best.scorer is None
        gain = best.gain_over(Setting(first, None), "bleu", confidence)
        config = result.recommended
        config = replace(config, tunings=tuple(t for t in config.tunings if t.num_beams == config.num_beams), others=())
        beams.append(_beam(replay, None if is_plain else best, meteor))
        beams[-1]["best"] = {
            "num_beams": config.num_beams,
            "setting": best.name,
            "verdict": result.verdict,
            "code": _code_for(config, replay),
            "gain": None if is_plain else result.recommended_gain and result.recommended_gain.to_dict(),
            "config": config.to_dict(),
            "lines_needed": result.lines_needed,
            "gain_over_narrowest": gain.to_dict(),
        }
        beams[-1]["learned"] = result.learned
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
        "recommendation": beams[_best_beam(settings)]["best"],
        "beams": beams,
        "example": _example(replays[-1], beams[-1]["word_reward"], tracer),
    }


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
    config = replace(replay.config.bare(), scorer=None, num_beams=None, search_ratio=0.0)
    origin = replay.origin
    return replay.pairs, config, origin.model, origin.revision, origin.weights, origin.int8


def _best_beam(settings: Sequence[Setting]) -> int:
    """Given each beam's best setting, start with the narrowest, and take a wider one only if it is reliably better."""
    chosen, confidence = 0, 1 - 0.05 / max(len(settings) - 1, 1)
    for place, wider in enumerate(settings[1:], 1):
        if wider.gain_over(settings[chosen], "bleu", confidence).reliable:
            chosen = place
    return chosen


def _code_for(config: LengthConfig, replay: Replay) -> str:
    """The line of Python that applies `config`."""
    int8 = ", int8=True" * replay.origin.int8
    options = [f"hlr.{config.scorer!r}" * bool(config.scorer), f"num_beams={config.num_beams}", changed_options(config)]
    if config.split_sentences:  # only a Translator can split, and it needs the prefix and the languages
        options += [f"{name}={value!r}" for name in SHARED if (value := getattr(config, name))]
    made = f"hlr.LengthConfig({', '.join(filter(None, options))})"
    if config.rewards:  # which are no code, but a file in the report's folder
        made = f'"{CONFIG_FOLDER}"'
    if config.split_sentences:
        return f"hlr.Translator(model, tokenizer, {made}{int8})"
    return f"hlr.enable(model, {made}{int8})" if config.corrects else replay.generate_call()


def _beam(replay: Replay, best: Setting | None, meteor: Meteor | None) -> Figures:
    started, tuner = time.perf_counter(), Method("perceptron").tuner(replay)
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


@torch.no_grad()
def trace(model: Any, tokenizer: Any, config: LengthConfig, source: str, tokens: tuple[int, ...]) -> Trace | None:
    """Force the model through `tokens`. At each one, give the score so far and what stopping there would score.

    None for a source that was too long to be decoded in one piece.
    """
    codes = resolve_codes(config, tokenizer, model.generation_config)
    codec = codec_for(model, tokenizer, codes, config)
    (source_ids,) = codec.encode([source.strip()])
    if len(source_ids) > codec.source_limit:
        return None
    settings = model.generation_config.to_dict() | dict(codes.generate_kwargs)
    start = settings["decoder_start_token_id"]
    prompt = settings["bos_token_id"] if start is None else start
    inputs = {"input_ids": source_ids, "decoder_input_ids": (prompt, *tokens[:-1])}
    if isinstance(codec, PromptCodec):
        inputs, settings["eos_token_id"] = {"input_ids": (*codec.contexts([source_ids])[0], *tokens[:-1])}, codec.end_id
    logits = model(**{name: torch.tensor([ids], device=device_of(model)) for name, ids in inputs.items()}).logits
    log_probs = logits[0, -len(tokens) :].float().log_softmax(-1).cpu()  # [tokens, vocabulary]
    steps = log_probs[range(len(tokens)), list(tokens)]
    forced = int(settings.get("forced_bos_token_id") is not None)  # such a token scores 0, and comes before any end
    steps[:forced] = 0
    running = steps.cumsum(0)
    stopping = running - steps + log_probs[:, torch.tensor(settings["eos_token_id"]).flatten()].amax(-1)
    return {"running": list(enumerate(running.tolist(), 1)), "stopping": list(enumerate(stopping.tolist(), 1))[forced:]}
