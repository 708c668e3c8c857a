"""Which of a config's tasks each row of a `generate()` call is for, and how a batch that mixes tasks is run.

`generate()` gets no prefix and no language, only their tokens. Those are compared with each task's `TaskCue`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hf_lengthreward.errors import InputError

from ..config.data import task_name, warn_once
from ..config.length_config import LengthConfig
from ..decoders.decoder import CACHE_NAMES, select_rows, source_mask
from .output import finished_scores

# These find a row's sentence by its place in the batch.
_BY_PLACE = ("logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn")
_OF_ROWS = ("decoder_start_token_id", "source_ids")  # lists with an item for each row

Group = tuple[LengthConfig, list[int]]  # a task's config, and the rows that are for it


def groups_of(config: LengthConfig, ids: Any, kwargs: Mapping[str, Any], setting: Callable[[str], Any]) -> list[Group]:
    """The rows of the call's `ids`, by task. Those that fit none get `config` without its tunings."""
    tasks = config.tasks
    is_text = isinstance(ids, Tensor) and ids.dim() == 2 and len(ids) > 0 and not ids.is_floating_point()
    if not tasks or (config.tunings and not config.others and not (config.cue and is_text)):
        return [(config, [])]  # no task to mistake the call for, or nothing to tell it by
    # The longest cue is tried first, since one prefix may begin with another.
    known = sorted((task for task in tasks if task.cue is not None), key=lambda task: -len(task.cue or ()))
    places: dict[int | None, list[int]] = {} if is_text else {None: []}
    for row, tokens in enumerate(_rows(ids, kwargs, setting) if is_text else ()):
        fitting = (place for place, task in enumerate(known) if task.cue is not None and task.cue.fits(*tokens))
        places.setdefault(next(fitting, None), []).append(row)
    if None in places and any(task.corrects or task.rewards for task in tasks):
        warn_once(
            "an input lacks the tokens of the prefix or the languages that this config was tuned for, so it gets no "
            f"tuning. The config has: {'; '.join(map(task_name, tasks))}"
        )
    return [(config.without_tunings() if place is None else known[place], rows) for place, rows in places.items()]


def _rows(ids: Tensor, kwargs: Mapping[str, Any], setting: Callable[[str], Any]) -> list[tuple[Any, list[int]]]:
    """Each row's source without its padding, and the tokens that the call puts before its output."""
    mask, pad = kwargs.get("attention_mask"), setting("pad_token_id")
    if mask is None or mask.shape != ids.shape:
        mask = None if pad is None or pad == setting("eos_token_id") else ids != pad
    openings: list[list[int]] = [[] for _ in ids]
    for given in (setting("forced_bos_token_id"), setting("decoder_start_token_id"), kwargs.get("decoder_input_ids")):
        if given is not None:
            tokens = torch.as_tensor(given)
            each = tokens.reshape(len(ids), -1) if tokens.dim() and len(tokens) == len(ids) else tokens.reshape(1, -1)
            openings = [a + b for a, b in zip(openings, each.expand(len(ids), -1).tolist(), strict=True)]
    sources = (tuple(row[kept].tolist()) for row, kept in zip(ids.cpu(), source_mask(ids, mask).cpu(), strict=True))
    return list(zip(sources, openings, strict=True))


def generate_by_group(
    groups: Sequence[Group], kwargs: Mapping[str, Any], generate: Callable[[LengthConfig, Any], Any], padding: int
) -> Any:
    """Call `generate(config, kwargs)` for each group, and join the outputs in the order of the rows."""
    count = sum(len(rows) for _, rows in groups)
    whole = any(kwargs.get(name) for name in _BY_PLACE)  # then each group runs the whole batch, and keeps its own rows
    picks: list[Any] = [None] * count  # for each row: its group's output, its place there, and that output's rows
    for config, rows in groups:
        output = generate(config, dict(kwargs) if whole else _of_rows(kwargs, rows))
        for place, row in enumerate(rows):
            picks[row] = (output, row, count) if whole else (output, place, len(rows))
    return _joined(picks, padding)


def _of_rows(kwargs: Mapping[str, Any], rows: list[int]) -> dict[str, Any]:
    lists = {name: [kwargs[name][row] for row in rows] for name in _OF_ROWS if isinstance(kwargs.get(name), list)}
    settings = {name: value for name, value in kwargs.items() if name.endswith("_token_id") and name not in _OF_ROWS}
    return (
        select_rows({n: value for n, value in kwargs.items() if n not in settings}, torch.tensor(rows))
        | settings
        | lists
    )


def _joined(picks: Sequence[tuple[Any, int, int]], padding: int) -> Any:
    def parts(read: Callable[[Any], Tensor]) -> list[Tensor]:
        """What each sentence has of a tensor that has several rows for each."""
        return [read(output).unflatten(0, (count, -1))[place] for output, place, count in picks]

    def stacked(each: list[Tensor], filler: int) -> Tensor:
        rows = [row for part in each for row in part]
        return pad_sequence(rows, batch_first=True, padding_value=filler) if rows[0].dim() else torch.stack(rows)

    outputs = [output for output, _, _ in picks]
    if isinstance(outputs[0], Tensor):
        return stacked(parts(lambda output: output), padding)
    names = [name for name in outputs[0] if all(name in output for output in outputs) and name not in CACHE_NAMES]
    if others := [name for name in names if name != "scores" and not isinstance(outputs[0][name], Tensor)]:
        raise InputError(
            f"a batch that mixes a config's prefixes or languages has no {others[0]}: make a call for each"
        )
    fields = {name: parts(lambda output, name=name: output[name]) for name in names if name != "scores"}  # type: ignore[misc]
    joined: dict[str, Any] = {name: stacked(each, padding) for name, each in fields.items()}
    # A sentence has one row of `scores` for each of its beams, and `beam_indices` counts those rows.
    joined.pop("beam_indices", None)
    if "scores" in names:
        widths = [len(output.scores[0]) // count for output, _, count in picks]
        first, steps = outputs[0].scores[0], max(len(output.scores) for output in outputs)
        scores = finished_scores((steps, len(picks), max(widths)), first, padding)
        for row, ((output, place, _), width) in enumerate(zip(picks, widths, strict=True)):
            for step, values in enumerate(output.scores):
                scores[step, row, :width] = values[place * width : (place + 1) * width]
            if "beam_indices" in fields:
                own = fields["beam_indices"][row]
                fields["beam_indices"][row] = torch.where(own < 0, own, own % width + row * max(widths))
        joined["scores"] = tuple(scores.flatten(1, 2))
        joined |= {"beam_indices": stacked(fields["beam_indices"], -1)} if "beam_indices" in fields else {}
    return next(type(output) for output in outputs if all(hasattr(output, name) for name in joined))(**joined)
