"""A model's generation settings, as the caps, end tokens and constraints of requests."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
import transformers as tf

from hf_lengthreward.errors import InputError

from .. import internals
from ..declarations import Instance, Several, Whole
from ..internals import device_of
from ..options import Search
from ..scorers import BeamScorer, LengthNormalizationScorer
from ..search.phrases import ForcedPhrases
from ..search.strategy import Cap, Request
from ..wrappers import inner_model
from .processors import Layout, OutOfTime, StopsOnWholeBatch, after_tokens, as_constraints
from .warpers import Warp, is_warper

TRANSFORMERS_DEFAULT = 20  # its max_length
NO_LIMIT = 2**20

# Each option that our loop does not implement, with the values besides None that leave it off.
_UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    "assistant_early_exit": (),
    "assistant_model": (),
    "cache": (),
    "cache_implementation": ("dynamic", "hybrid"),
    "constraints": (),
    "dola_layers": (),
    "guidance_scale": (1,),
    "low_memory": (False,),
    "output_attentions": (False,),
    "output_hidden_states": (False,),
    "output_logits": (False,),
    "past_key_values": (),
    "penalty_alpha": (0,),
    "prefill_chunk_size": (),
    "prompt_lookup_num_tokens": (),
    "return_token_timestamps": (False,),
    "streamer": (),
    "synced_gpus": (False,),
    "token_healing": (False,),
    "use_mtp": (False,),
}
WITH_ONE_BEAM = ("output_logits", "streamer")  # these it does implement where there is one beam


def position_limit(model: Any) -> int | None:
    """The longest output, prompt included, that the model has positions for."""
    config = getattr(model.config, "decoder", None) or getattr(model.config, "text_config", None) or model.config
    names = ("max_target_positions", "max_decoder_position_embeddings", "max_position_embeddings")
    return min((limit for name in names if (limit := getattr(config, name, None))), default=None)


def own_max_length(model: Any) -> int | None:
    """That of its generation config. Old checkpoints store the library's default, which nobody chose."""
    max_length = model.generation_config.max_length
    return None if max_length == TRANSFORMERS_DEFAULT else max_length


def model_limit(model: Any) -> int:
    return min(position_limit(model) or NO_LIMIT, own_max_length(model) or NO_LIMIT)


def sharding(model: Any) -> list[str]:
    """The setting that a sharded model implies: all its ranks must take every step together."""
    sharded = internals.is_sharded(model)
    return ["synced_gpus"] * (sharded and torch.distributed.is_initialized() and torch.distributed.get_world_size() > 1)


def unsupported_options(setting: Callable[[str], Any]) -> list[str]:
    return [name for name, off in _UNSUPPORTED.items() if setting(name) is not None and setting(name) not in off]


def refuse_unsupported(names: list[str], advice: str = "") -> None:
    if names:
        sharded = " (a sharded model: gather its weights first)" if "synced_gpus" in names else ""
        raise InputError(f"hf_lengthreward's beam search does not support {', '.join(names)}{sharded}{advice}")


def own_scorer(model: Any) -> BeamScorer:
    """The model's own `length_penalty` as a scorer."""
    alpha = model.generation_config.length_penalty
    return LengthNormalizationScorer(1.0 if alpha is None else alpha)


def blank_request(
    config: Any,
    processors: Iterable[Any],
    criteria: Iterable[Any],
    prompt: int,
    layout: Layout | None,
    *,
    own_cap: bool,
    drop_in: bool,
) -> Request:
    """What all the requests of a call have in common, for prompts of this length. Both entrances read settings here.

    `layout` is that of the caller's tensors. Without one, every processor must treat all rows alike.
    """
    max_length, end_tokens = config.max_length, []
    clocks: list[Any] = []
    others: list[Any] = []
    for criterion in criteria:
        if type(criterion) is tf.MaxLengthCriteria:
            max_length = min(max_length, criterion.max_length)
        elif type(criterion) is tf.EosTokenCriteria:
            end_tokens += criterion.eos_token_id.flatten().tolist()
        else:
            (clocks if type(criterion) is tf.MaxTimeCriteria else others).append(criterion)
    constraints = as_constraints(processors, layout, max_length, drop_in)
    if config.force_words_ids is not None:
        constraints.append(ForcedPhrases(_phrases(config.force_words_ids, end_tokens)))
    if others and layout is not None:
        constraints.append(StopsOnWholeBatch(others, layout))
    if clocks:
        constraints.append(OutOfTime(clocks, foreign=layout is not None))
    cap = Cap(max(1, max_length - prompt), own_cap, (config.min_length or 0) - prompt)
    return Request(source=(), prompt=(), cap=cap, end_tokens=tuple(end_tokens), constraints=tuple(constraints))


def _phrases(force_words_ids: Any, end_tokens: list[int]) -> list[tuple[tuple[int, ...], ...]]:
    """Each entry is a list of tokens, or a list of such lists of which one is enough."""
    phrases = []
    for entry in Several(Several(Instance(object, ""))).check("force_words_ids", _listed(force_words_ids)):
        alternatives = entry if isinstance(entry[0], list) else [entry]
        phrases.append(Several(Several(Whole(0))).check("force_words_ids", alternatives))
    if any(token in end_tokens for phrase in phrases for tokens in phrase for token in tokens):
        raise InputError("force_words_ids holds the end token: tokenise the words with add_special_tokens=False")
    return phrases


def _listed(ids: Any) -> Any:
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    return [*map(_listed, ids)] if isinstance(ids, list | tuple) else ids


def requests_for(
    model: Any,
    sources: Sequence[tuple[int, ...]],
    search: Search,
    overrides: Mapping[str, Any] | None = None,
    contexts: Sequence[tuple[int, ...]] | None = None,
) -> list[Request]:
    """Requests for tokenised sources, under the model's generation config, the search's settings and `overrides`.

    A decoder-only model also needs `contexts`: each source within its prompt.
    """
    model = inner_model(model)
    given = search.settings(model.generation_config) | dict(overrides or {})
    config = _generation_config(model, given | {"num_beams": search.num_beams})
    if (config.num_beam_groups or 1) > search.num_beam_groups:
        raise InputError("the model's generation config has beam groups: give num_beam_groups and diversity_penalty")
    if (prompt := internals.start_tokens(config) if contexts is None else ()) is None:
        raise InputError("the model's generation config has no decoder_start_token_id")
    criteria = internals.stopping_criteria(model, config)

    def blank(source: tuple[int, ...]) -> Request:
        processors = internals.logits_processors(model, config, torch.tensor([source], device=device_of(model)))
        own_cap = search.max_new_tokens is None
        request = blank_request(config, processors, criteria, 1, None, own_cap=own_cap, drop_in=search.is_drop_in)
        return replace(request, prompt=prompt, model_kwargs={"use_cache": config.use_cache})

    reads_source = config.encoder_no_repeat_ngram_size or config.encoder_repetition_penalty not in (None, 1)
    shared = None if reads_source else blank((0,))
    requests = [replace(shared or blank(source), source=source) for source in sources]
    if contexts is None:
        return requests
    return [_in_context(*pair, position_limit(model)) for pair in zip(requests, contexts, strict=True)]


def _in_context(request: Request, context: tuple[int, ...], positions: int | None) -> Request:
    """The search sees just the last token as its prompt, so prompts of all lengths share a batch with no padding."""
    cap = request.cap
    if positions is not None:
        cap = replace(cap, most=min(cap.most, positions - len(context)))
    constraints = tuple(after_tokens(each, context[:-1]) for each in request.constraints)
    return replace(request, context=context, prompt=context[-1:], cap=cap, constraints=constraints)


def warp_for(model: Any, search: Search) -> Warp:
    """How `search` shapes the distribution of its samples. What it leaves open is as in the model's `generate()`."""
    model = inner_model(model)
    config = internals.prepare_generation_config(model, **search.sampling, do_sample=True, num_beams=1)
    return Warp(filter(is_warper, internals.logits_processors(model, config, torch.zeros(1, 1, dtype=torch.int64))))


def _generation_config(model: Any, given: Mapping[str, Any]) -> Any:
    # Only the search decides whether to sample, whatever the model's generation config prefers.
    fixed = {"num_return_sequences": 1, "do_sample": False, "cache_implementation": None}
    config = internals.prepare_generation_config(model, **fixed, **given)
    refuse_unsupported(unsupported_options(lambda name: getattr(config, name, None)) + sharding(model))
    if config.max_new_tokens is None:
        config.max_length = given.get("max_length") or model_limit(model)
    else:  # a cap past the model's positions would end the first runaway output in an index error
        config.max_length = min(config.max_new_tokens + 1, position_limit(model) or config.max_new_tokens + 1)
    if config.min_new_tokens is not None:
        config.min_length = config.min_new_tokens + 1
    return config
