"""`WordRewardCallback`: when to tune, and where the result goes."""

import inspect
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from hf_lengthreward.core.config.data import SIDES, TuningRecord, is_same_task, untuned
from hf_lengthreward.core.config.in_force import ENABLED, enabled_config, unchecked_config
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.config.loading import ConfigNotFoundError
from hf_lengthreward.core.config.saving import write_beside_adapter, write_rewards
from hf_lengthreward.core.generate.enable import enable, generate_enabled
from hf_lengthreward.core.internals import device_of
from hf_lengthreward.core.ranks import Ranks
from hf_lengthreward.core.wrappers import inner_model
from hf_lengthreward.errors import DecodingError, InputError, whole_number
from hf_lengthreward.text.purpose import Purpose
from hf_lengthreward.text.readers.pairs import Pairs
from hf_lengthreward.text.tasks import for_task
from hf_lengthreward.text.translator import Translator

from .api import tune
from .methods import Method
from .pairs import is_indexed
from .result import TuneResult
from .tasks import TaskOptions, pairs_by_task
from .trainer import (
    EvaluationStep,
    calling_trainer,
    carry,
    is_adapter,
    refuse_sharding,
    refuse_unsavable,
    resumed_checkpoint,
    training_set_aside,
)

logger = logging.getLogger(__name__)

_DEFAULT_PAIRS = 1000  # taken from an evaluation set, or from a stream, which may have no end
_NOT_OPTIONS = {"model", "tokenizer", "sources", "references", "config", "accelerator", "candidate_file", "resume"}


@dataclass(frozen=True)
class TaskSet:
    """The pairs of one prefix or language pair, and the settings that each of its tunings starts from."""

    name: str  # in the logs; "" for the callback's own task
    config: LengthConfig
    pairs: Pairs
    truncation: bool | None  # a summariser's long article is cut, as it is for training, and must not stop the run


class WordRewardCallback(TrainerCallback):
    """Tunes the word reward before each evaluation or save of a `Trainer`, and for the final model.

    The reward is applied only if its gain on held-out lines is reliable. `predict_with_generate` then uses it, and
    every save includes it. The logs get `word_reward`, `word_reward_applied` (1 or 0), `word_reward_gain` and
    `length_ratio`. The callback does not change the weights that training gives. If the data mixes prefixes or
    language pairs, each gets a tuning of its own.

    Args:
        sources: Source texts, (source, reference) pairs, or a dataset, raw or tokenised. By default, 1,000 rows of the
            Trainer's evaluation set.
        references: The references, if `sources` is a list of texts.
        only_at_end: Tune just the final model.
        max_pairs: Use at most this many pairs of each prefix or language pair, evenly spaced.
        num_beams: By default `generation_num_beams` if over 1, else that of the model's config, else the model's if
            over 1, else 4.
        tokenizer: By default the Trainer's.
        source_column, reference_column: Where a raw dataset has its texts, if it has several text columns.
        tune_options: Passed to `tune`: `method`, `keep_reward`, `prefix`, `source_lang`, `target_lang`, ...
            `learned_rewards` is off unless it is given.
    """

    def __init__(
        self,
        sources: Any = None,
        references: Any = None,
        *,
        only_at_end: bool = False,
        max_pairs: int | None = None,
        num_beams: int | None = None,
        tokenizer: Any = None,
        source_column: str | None = None,
        reference_column: str | None = None,
        **tune_options: Any,
    ) -> None:
        if unknown := sorted(set(tune_options) - (set(inspect.signature(tune).parameters) - _NOT_OPTIONS)):
            raise InputError(f"WordRewardCallback has no option {', '.join(unknown)}")
        of_method = {name: tune_options[name] for name in vars(Method()) if name in tune_options}
        self._method = Method(tune_options.get("method"), **of_method)
        if sources is None and references is not None:
            raise InputError("WordRewardCallback was given references but no sources")
        self._sources, self._references, self._tokenizer = sources, references, tokenizer
        self._limit = None if max_pairs is None else whole_number("max_pairs", max_pairs, 1)
        self._num_beams = None if num_beams is None else whole_number("num_beams", num_beams, 2)
        self._columns = {"source_column": source_column, "reference_column": reference_column}
        self._only_at_end = only_at_end
        self._task = {n: value for n in ("prefix", *SIDES) if (value := tune_options.pop(n, None)) is not None}
        self._options: dict[str, Any] = {"progress": False} | tune_options
        self._options["learned_rewards"] = bool(tune_options.get("learned_rewards"))  # training does their job
        if self._options["learned_rewards"] and sources is None:
            raise InputError("learned_rewards needs pairs of its own: rewards from the evaluation set would flatter it")
        self._of_translator = {k: v for k, v in tune_options.items() if k in inspect.signature(Translator).parameters}
        self._sets: list[TaskSet] = []  # made when training begins
        self._last: LengthConfig | None = None  # the perceptron starts from this config's reward
        self._tuned_step: int | None = None

    def on_init_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        trainer = calling_trainer()
        refuse_sharding(trainer)
        EvaluationStep.of(trainer, self._options.get("max_new_tokens"))
        if ENABLED not in vars(inner_model(trainer.model)):  # so an evaluation with no training has the saved setting
            is_replaced = getattr(args, "generation_config", None) is not None  # the model's, straight after this event
            enable(trainer.model, enabled_config(trainer.model) if is_replaced else None)

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        trainer = calling_trainer()
        refuse_sharding(trainer)
        with training_set_aside(trainer.model):
            # Check the options and the data before the first step. Every rank tunes on the first rank's data.
            self._sets = Ranks(trainer.accelerator).gather(lambda: self._prepare(trainer))[0]
        EvaluationStep.of(trainer, self._options.get("max_new_tokens")).num_beams = self._sets[0].config.num_beams
        self._last = unchecked_config(trainer.model, None) if self._method.initial_reward is None else None
        self._tuned_step = None
        carry(trainer.model, None)
        if folder := resumed_checkpoint():
            self._restore(trainer, folder, state.global_step)
        if args.eval_on_start and not self._only_at_end:
            self._tune_once(trainer)

    def on_optimizer_step(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # The last reward was tuned for other weights. Remove it now, since a save after Ctrl-C comes with no event.
        if self._tuned_step == state.global_step:
            carry(kwargs["model"], None)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # The Trainer evaluates and saves straight after this event; on_evaluate and on_save come too late.
        is_final = control.should_training_stop and not args.load_best_model_at_end
        if is_final or (not self._only_at_end and (control.should_evaluate or control.should_save)):
            self._tune_once(calling_trainer())

    on_epoch_end = on_step_end

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self._only_at_end or self._tuned_step == state.global_step:
            return
        # A later callback asked for this save after on_step_end had run here, so the checkpoint has no tuning yet.
        trainer = calling_trainer()
        self._tune_once(trainer)
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        if args.should_save and folder.is_dir():
            if is_adapter(trainer.model):
                write_beside_adapter(enabled_config(trainer.model), folder)
            else:
                write_rewards(enabled_config(trainer.model), folder)
                trainer.model.generation_config.save_pretrained(folder)

    def on_push_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # The Trainer copies a fixed list of files from the checkpoint to the folder that it uploads.
        if args.should_save:
            write = write_beside_adapter if is_adapter(kwargs["model"]) else write_rewards
            write(enabled_config(kwargs["model"]), Path(args.output_dir))

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        trainer = calling_trainer()
        if args.load_best_model_at_end and state.best_model_checkpoint:
            if not self._restore(trainer, state.best_model_checkpoint, state.best_global_step):
                self._tune(trainer)
        else:
            self._tune_once(trainer)

    def _prepare(self, trainer: Any) -> list[TaskSet]:
        """The data and the settings of each task."""
        refuse_unsavable(trainer)
        model, tokenizer = trainer.model, self._tokenizer_of(trainer)
        trainer_beams = getattr(trainer.args, "generation_num_beams", None)
        beams = self._num_beams or (None if trainer_beams == 1 else trainer_beams)
        inherited = unchecked_config(model, None)
        sets = []
        for task, pairs in self._pairs_by_task(trainer, replace(inherited, **self._task)).items():
            named = dict(task)
            # A tag in the text names the target, whatever the callback was told.
            own = {} if named.get("prefix", "").startswith((">>", "<2")) else self._task
            start = untuned(for_task(inherited, own | named, tokenizer, model.generation_config, quiet=True), beams)
            translator = Translator(model, tokenizer, start, num_beams=beams, **self._of_translator)
            self._method.check(bool(pairs.references), translator.config.beam_style)
            name = "-".join(value.strip(": ") for value in named.values())
            sets.append(TaskSet(name, translator.config, pairs, translator.purpose is Purpose.SUMMARY or None))
            self._rehearse(trainer, sets[-1])
        return sorted(sets, key=lambda each: bool(each.name))

    def _pairs_by_task(self, trainer: Any, own: LengthConfig) -> dict[TaskOptions, Pairs]:
        """Of several evaluation sets, each task gets the first that has it."""
        in_full = self._references is not None or is_indexed(self._sources)
        limit = self._limit or (None if in_full else _DEFAULT_PAIRS)
        more = {"length_ratio": self._method.length_ratio, **self._columns} | {s: getattr(own, s) for s in SIDES}
        tokenizer, settings = self._tokenizer_of(trainer), trainer.model.generation_config
        found: dict[TaskOptions, Pairs] = {}
        for data in _evaluation_sets(trainer) if self._sources is None else [self._sources]:
            for task, pairs in pairs_by_task(
                data, self._references, limit, tokenizer, settings, own.prefix, **more
            ).items():
                found.setdefault(task, pairs)
        return found

    def _rehearse(self, trainer: Any, task: TaskSet) -> None:
        """Decode two tokens as tuning and evaluation will: some options are refused only by the search itself."""
        tokenizer, config, source = self._tokenizer_of(trainer), task.config, task.pairs.sources[0]
        options: dict[str, Any] = {"truncation": task.truncation, **self._of_translator, "max_new_tokens": 2}
        with suppress(DecodingError):  # untrained weights may fail to decode, which is no mistake
            Translator(trainer.model, tokenizer, config, **options).candidates([source])
            if getattr(trainer.args, "predict_with_generate", False):
                ids = torch.tensor([tokenizer.encode(source)[:8]], device=device_of(trainer.model))
                generate_enabled(trainer.model, config, input_ids=ids, max_new_tokens=2, word_reward=0.0)

    def _tokenizer_of(self, trainer: Any) -> Any:
        for tokenizer in (self._tokenizer, trainer.processing_class, getattr(trainer.data_collator, "tokenizer", None)):
            if tokenizer is not None:
                return tokenizer
        raise InputError("WordRewardCallback needs a tokenizer: pass it as the Trainer's processing_class")

    def _tune_once(self, trainer: Any) -> None:
        if self._tuned_step != trainer.state.global_step:
            self._tune(trainer)

    def _tune(self, trainer: Any) -> None:
        self._tuned_step = trainer.state.global_step
        carry(trainer.model, None)
        results = {each.name: result for each in self._sets if (result := self._tune_task(trainer, each))}
        if not results:
            return
        # Drop the model's name and revision: they describe the weights that training began with.
        first, *others = (
            replace(r.recommended, tunings=(*map(_nameless, r.recommended.tunings),)) for r in results.values()
        )
        if len(self._sets) > 1 and "" not in results:  # no task is the default, so a call must name its own
            first, others = LengthConfig(num_beams=first.num_beams), [first, *others]
        self._last = replace(first, others=tuple(others))
        carry(trainer.model, self._last)
        for name, result in results.items():
            _log(trainer, result, name if len(self._sets) > 1 else "")

    def _tune_task(self, trainer: Any, task: TaskSet) -> TuneResult | None:
        options: dict[str, Any] = {**self._options, "config": task.config, "accelerator": trainer.accelerator}
        options.setdefault("truncation", task.truncation)
        if self._method.name in (None, "perceptron") and (last := _tuned_reward(self._last, task.config)) is not None:
            options["initial_reward"] = last
        try:
            with training_set_aside(trainer.model):
                return tune(trainer.model, self._tokenizer_of(trainer), task.pairs, **options)
        except (DecodingError, MemoryError) as error:
            if isinstance(error, MemoryError) and trainer.accelerator.num_processes > 1:
                raise  # it may have hit this rank alone, which cannot go on while the others still tune
            logger.warning("step %d has no word reward, and training goes on: %r", self._tuned_step, error)
            return None

    def _restore(self, trainer: Any, checkpoint: str, step: int) -> bool:
        """Apply the checkpoint's config, if the logs show that it was tuned at that step. Return whether it was."""
        keys = (key for entry in trainer.state.log_history if entry["step"] == step for key in entry)
        logged = any(key.startswith("length_ratio") for key in keys)
        config = Ranks(trainer.accelerator).from_first(lambda: _stored_config(checkpoint) if logged else None)
        if config is not None:
            self._last, self._tuned_step = config, step
            carry(trainer.model, config)
        return config is not None


def _evaluation_sets(trainer: Any) -> list[Any]:
    data = trainer.eval_dataset
    if data is None:
        raise InputError("WordRewardCallback has nothing to tune on: give it texts, or the Trainer an eval_dataset")
    return list(data.values()) if isinstance(data, Mapping) and data else [data]


def _nameless(tuning: TuningRecord) -> TuningRecord:
    return replace(tuning, model=None, revision=None, unsplit=tuning.unsplit and _nameless(tuning.unsplit))


def _tuned_reward(last: LengthConfig | None, task: LengthConfig) -> float | None:
    """The γ that the perceptron found last for this task, whether or not it was applied."""
    if last is None or not (config := next((each for each in (*last.tasks, last) if is_same_task(each, task)), None)):
        return None
    if any(tuning.method == "rouge" for tuning in config.tunings):
        return None
    tuned = (tuning.tuned_scorer for tuning in config.tunings if tuning.num_beams == config.num_beams)
    return getattr(next(tuned, None), "reward", config.word_reward)


def _stored_config(checkpoint: str) -> LengthConfig | None:
    try:
        return LengthConfig.from_pretrained(Path(checkpoint).resolve())
    except ConfigNotFoundError:
        return None
    except InputError as error:
        logger.warning("the checkpoint's word reward cannot be read, so it will be tuned again: %s", error)
        return None


def _log(trainer: Any, result: TuneResult, task: str) -> None:
    in_use = result.recommended.without_splitting()  # what generate() gets
    applied = in_use.scorer not in (None, result.own_scorer)
    values = {
        "word_reward": in_use.word_reward if applied else result.word_reward,
        "word_reward_applied": applied,
        "word_reward_gain": result.gain.value if result.gain else None,
        "length_ratio": result.length_ratio,
    }
    if trainer.is_world_process_zero():
        outcome = "applied" if applied else "not applied"
        level, step = logging.INFO if applied else logging.WARNING, trainer.state.global_step
        verdict = next(tuning.verdict for tuning in in_use.tunings if tuning.num_beams == in_use.num_beams)
        logger.log(level, "step %d: the tuned correction%s is %s. %s", step, task and f" for {task}", outcome, verdict)
    should_log = trainer.control.should_log  # logging clears it, and this step's loss would go unlogged
    suffix = task and "/" + re.sub(r"[^\w-]+", "_", task).strip("_")  # trackers allow few signs in a key
    trainer.log({name + suffix: float(value) for name, value in values.items() if value is not None})
    trainer.control.should_log = should_log
