"""The text-to-text pipelines of Transformers 4, on our search. They translate and summarise with a `Translator`."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers as tf

from hf_lengthreward.core.config.in_force import config_for
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.declarations import options_of
from hf_lengthreward.core.decoders.generic import learns_prompts
from hf_lengthreward.core.engine.scheduler import sentences_per_batch
from hf_lengthreward.core.engine.settings import own_max_length
from hf_lengthreward.core.internals import pipeline_batch_size
from hf_lengthreward.core.options import Correction, Task, part_for
from hf_lengthreward.errors import InputError

from .keywords import KeywordTranslator, generated, search_options
from .language.language import Language, Languages
from .options import for_each_text
from .purpose import Purpose, purpose_of, with_defaults
from .tasks import for_task
from .tokenizer.codec import in_languages, private_copy
from .tokenizer.codes import NO_TAG, ModelCodes, languages_of, resolve_codes
from .translator import MOST_VARIANTS

logger = logging.getLogger(__name__)

_TASKS = {  # each one's name for its outputs, and its model if none is given
    "translation": ("translation", "google-t5/t5-base"),
    "summarization": ("summary", "sshleifer/distilbart-cnn-12-6"),
    "text2text-generation": ("generated", "google-t5/t5-base"),
}
_PAIR = re.compile(r"translation_([^_]+)_to_([^_]+)")
_OF_HUB = ("revision", "token", "trust_remote_code", "cache_dir", "local_files_only", "subfolder")
_OWN = (  # the keywords that are not for generate()
    *("src_lang", "tgt_lang", "truncation", "return_tensors", "clean_up_tokenization_spaces"),
    *("prefix", "faithful", "split_sentences", "protect", "glossary", "memory", "target_words"),
)
_OF_TOKENS = ("return_tensors", "decoder_input_ids", "prefix_allowed_tokens_fn", "streamer")  # they need the raw output
_OF_WHOLE_TEXTS = ("force_words_ids", "stop_strings")  # they would apply to each sentence
_LENGTHS = {"max_length", "max_new_tokens"}
_MINIMUMS = {"min_length", "min_new_tokens"}
_NEW_TOKENS = 256  # where nothing else gives a length


def pipeline(
    task: str,
    model: Any = None,
    config: Any = None,
    tokenizer: Any = None,
    *,
    length_config: LengthConfig | str | PathLike[str] | None = None,
    model_kwargs: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Any:
    """As in Transformers 4, for "translation", "translation_xx_to_yy", "summarization" and "text2text-generation".

    `config` is the model's config, as it was there. `length_config` is a tuned one; by default, the model's own.
    """
    kind = "translation" if _PAIR.fullmatch(str(task)) else task
    if kind not in _TASKS:
        raise InputError(f"the task {task!r} is not translation_xx_to_yy or one of {', '.join(_TASKS)}")
    if kwargs.pop("framework", None) not in (None, "pt"):
        raise InputError("only PyTorch models are supported: leave out framework")
    hub = {name: value for name in _OF_HUB if (value := kwargs.pop(name, None)) is not None}
    dtype, device_map = kwargs.pop("torch_dtype", None) or kwargs.pop("dtype", None), kwargs.pop("device_map", None)
    use_fast = kwargs.pop("use_fast", True)
    if model is None or isinstance(model, str | PathLike):
        if isinstance(config, str | PathLike):
            config = tf.AutoConfig.from_pretrained(config, **hub)
        loading = {"config": config, "dtype": dtype or torch.float32, "device_map": device_map, **hub}
        model = tf.AutoModelForSeq2SeqLM.from_pretrained(model or _TASKS[kind][1], **loading | dict(model_kwargs or {}))
    if tokenizer is None or isinstance(tokenizer, str | PathLike):
        if not (name := tokenizer or model.config.name_or_path):
            raise InputError("this model has no name to find its tokenizer by: pass tokenizer=")
        tokenizer = tf.AutoTokenizer.from_pretrained(name, use_fast=use_fast, **hub)
    if learns_prompts(model):
        raise InputError("a pipeline cannot run a prompt-learning adapter: use Translator")
    tuned = config_for(model, length_config)
    tuned.check_model(model.config.name_or_path)
    return TextPipeline(model, tokenizer, task, _TASKS[kind][0], tuned, **kwargs)


class _Setup(NamedTuple):
    """What follows from a call's languages and prefix."""

    tuned: LengthConfig
    prefix: str
    codes: ModelCodes
    task_params: Mapping[str, Any]  # what the model's config has for the task


class _Result(NamedTuple):
    outputs: list[Any]  # texts, or tensors of tokens
    flags: tuple[str, ...] = ()  # of the first, if it is a summary


class TextPipeline(tf.Pipeline):
    """Transformers' base class gives devices, batches, datasets and generators. No call changes what another reads."""

    def __init__(self, model: Any, tokenizer: Any, task: str, output: str, tuned: LengthConfig, **kwargs: Any) -> None:
        self.length_config, self._output = tuned, output
        self._setups: dict[tuple[str | None, ...], _Setup] = {}
        self._translators: dict[str, KeywordTranslator] = {}
        self._own_tokenizer = private_copy(tokenizer)
        super().__init__(model, tokenizer, task=task, **kwargs)

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, tuple) or type(inputs).__name__ == "Column":  # what `datasets` gives for dataset["text"]
            inputs = list(inputs)
        if isinstance(inputs, list) and not inputs:
            return []
        if np.ndim(lengths := kwargs.get("target_words", 0)):  # one for each text, so the texts must stay together
            if not isinstance(inputs, list):
                raise InputError("target_words has a length for each text, so the texts must be a list")
            kwargs |= {"target_words": for_each_text("target_words", list(lengths), len(inputs))}
            kwargs["batch_size"] = len(inputs)
        if isinstance(inputs, list) and pipeline_batch_size(self) is None and "batch_size" not in kwargs:
            kwargs["batch_size"] = len(inputs)  # they are shared out in `_forward`
        results = super().__call__(inputs, **kwargs)
        if isinstance(inputs, list) and all(len(each) == 1 for each in results):
            return [each[0] for each in results]
        return results

    def _sanitize_parameters(self, return_text: Any = None, **kwargs: Any) -> tuple[dict[str, Any], ...]:
        if (stop := kwargs.pop("stop_sequence", None)) is not None:
            kwargs |= {"stop_strings": stop, "tokenizer": self.tokenizer}
        kwargs |= kwargs.pop("generate_kwargs", None) or {}
        return {}, {name: value for name, value in kwargs.items() if value is not None or name not in _OWN}, {}

    def preprocess(self, text: Any) -> Any:
        if not isinstance(text, str):
            raise InputError(f"each input must be a string, not {type(text).__name__}")
        return {"text": text}

    def _forward(self, inputs: Any, **given: Any) -> Any:
        is_batch = not isinstance(inputs["text"], str)
        results = self._results(inputs["text"] if is_batch else [inputs["text"]], given)
        return {"results": results if is_batch else results[0]}

    def postprocess(self, outputs: Any) -> list[dict[str, Any]]:
        found, flags = outputs["results"]
        first, *others = (
            {f"{self._output}_{'text' if isinstance(each, str) else 'token_ids'}": each} for each in found
        )
        return [first | ({"flags": list(flags)} if flags else {}), *others]

    def _results(self, texts: list[str], given: dict[str, Any]) -> list[_Result]:
        own = {name: given.pop(name) for name in _OWN if name in given}
        tuned, prefix, codes, task_params = self._for_call(own.get("src_lang"), own.get("tgt_lang"), own.get("prefix"))
        of_call = {name: own.pop(name, None) for name in ("target_words", "truncation")}
        task, truncation = Task(**part_for(Task, own | {"prefix": prefix})), of_call["truncation"] or False
        has_target = of_call["target_words"] is not None or given.get("target_length") is not None
        defaults = {} if "generation_config" in given else self._defaults(tuned, task_params, given)
        settings = {name: value for name, value in defaults.items() if not (has_target and name in _LENGTHS)} | given
        of_tokens = [name for name in _OF_TOKENS if not any((own | given).get(name) is no for no in (None, False))]
        languages = languages_of(codes, task.prefix, self.tokenizer)
        translates = self._output == "translation" and purpose_of(self.model.config, task, languages) != Purpose.SUMMARY
        summarises = has_target or (self._output == "summary" and task.faithful is None and not of_tokens)
        decided = with_defaults(task, Purpose.TRANSLATION if translates and not of_tokens else Purpose.OTHER)
        clean_up = own.get("clean_up_tokenization_spaces", False)
        if summarises or decided.faithful or decided.split_sentences or task.glossary or task.memory or task.protect:
            if of_tokens:
                needs = "no target length" if has_target else "faithful=False"
                raise InputError(f"{of_tokens[0]} works on the model's own tokens, so it needs {needs}")
            if summarises:
                translator = self._translator(task, tuned, codes, settings)
                translator = translator.for_summaries(any(given.get(name) is not None for name in _MINIMUMS))
                of_call["truncation"] = truncation not in (False, "do_not_truncate")  # a tokenizer's names count too
                found = translator.outputs(texts, settings, **of_call)
            else:
                split = own.get("split_sentences", False if any(map(given.get, _OF_WHOLE_TEXTS)) else None)
                translator = self._translator(replace(decided, split_sentences=split), tuned, codes, settings)
                found = translator.outputs(texts, settings)
            _warn_of_flags([flags for _, flags in found], summarises)
            clean = self.tokenizer.clean_up_tokenization if clean_up else str
            return [_Result(list(map(clean, each)), flags * summarises) for each, flags in found]
        # A batch would pad the tokens.
        size = 1 if own.get("return_tensors") else sentences_per_batch(self.model, tuned.search())
        tags = ["" if codes.tag_of(text) or codes.tag_of(task.prefix) else codes.tag for text in texts]
        sources = [(tag and f"{tag} ") + task.prefix + text for tag, text in zip(tags, texts, strict=True)]
        with in_languages(self._own_tokenizer, codes) as tokenizer:
            encoded = tokenizer(sources, truncation=truncation)["input_ids"]
        outputs = generated(self.model, tuned, encoded, {**codes.generate_kwargs, **settings}, size)
        if own.get("return_tensors"):
            return [_Result(list(each)) for each in outputs]
        return [_Result([self._text_of(ids.tolist(), codes, clean_up) for ids in each]) for each in outputs]

    def _text_of(self, tokens: list[int], codes: ModelCodes, clean_up: bool) -> str:
        of_languages = set(codes.token_ids.values())  # M2M100's tokenizer does not skip them
        words = [token for token in tokens if token not in of_languages]
        return self.tokenizer.decode(words, skip_special_tokens=True, clean_up_tokenization_spaces=clean_up)

    def _translator(
        self, task: Task, tuned: LengthConfig, codes: ModelCodes, settings: dict[str, Any]
    ) -> KeywordTranslator:
        options = {name: value for name, value in vars(task).items() if name in _OWN}
        if codes.token_ids or codes.tags or not Languages.of(prefix=task.prefix).target:
            options |= {"source_lang": codes.source, "target_lang": codes.target}
        options |= search_options(settings)
        if (translator := self._translators.get(key := repr(options))) is None:
            translator = KeywordTranslator(self.model, self._own_tokenizer, tuned, **options)
            self._translators = dict([*self._translators.items(), (key, translator)][-MOST_VARIANTS:])
        return translator

    def _defaults(
        self, tuned: LengthConfig, task_params: Mapping[str, Any], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The task's settings, over those that the pipelines always had, but under a tuned config and the caller."""
        own = self.model.generation_config
        defaults = {"num_beams": tuned.search(own.num_beams).num_beams} | dict(task_params)
        corrected = tuned.corrects or given.keys() & options_of(Correction).keys() - {"length_penalty"}
        overruled = {"prefix", *(name for name in defaults if getattr(tuned, name, None) is not None)}
        overruled |= {"length_penalty", "early_stopping"} if corrected else set()
        overruled |= _LENGTHS if given.keys() & _LENGTHS else set()
        if not ((given.keys() | defaults.keys()) & _LENGTHS or own.max_new_tokens or own_max_length(self.model)):
            defaults["max_new_tokens"] = _NEW_TOKENS
        return {name: value for name, value in defaults.items() if name not in overruled}

    def _for_call(self, src_lang: str | None, tgt_lang: str | None, prefix: str | None) -> _Setup:
        if (key := (src_lang, tgt_lang, prefix)) not in self._setups:
            tuned, generation_config = self.length_config, self.model.generation_config
            in_task = pair.groups() if (pair := _PAIR.fullmatch(self.task)) else (None, None)
            source, target = src_lang or in_task[0], tgt_lang or in_task[1]
            if prefix is None and tuned.prefix:
                prefix = Languages.of(source, target).named_in(tuned.prefix)
            named = {"source_lang": source, "target_lang": target, "prefix": None if prefix == tuned.prefix else prefix}
            tuned = for_task(tuned, named, self.tokenizer, generation_config)
            source, target = tuned.source_lang, tuned.target_lang
            if target is None and getattr(self.tokenizer, "supported_language_codes", None):
                target = NO_TAG  # the texts may bring their own tags
            params = self._task_params(source, target)
            if prefix is None:
                prefix = params.get("prefix") or getattr(self.model.config, "prefix", None) or ""
            task = Task(prefix=prefix, source_lang=source, target_lang=target)
            codes = resolve_codes(task, self.tokenizer, generation_config)
            self._setups[key] = _Setup(tuned, prefix, codes, params)
        return self._setups[key]

    def _task_params(self, source: str | None, target: str | None) -> Mapping[str, Any]:
        tasks = getattr(self.model.config, "task_specific_params", None) or {}
        pairs = [name for name in tasks if _PAIR.fullmatch(name)]
        if not self.task.startswith("translation") or not pairs:
            return tasks.get(self.task, {})
        if not target:
            return tasks[pairs[0]]
        return tasks.get(f"translation_{Language.of(source or 'en').code}_to_{Language.of(target).code}", {})


def _warn_of_flags(of_each: list[tuple[str, ...]], summarises: bool) -> None:
    if flagged := list(filter(None, of_each)):
        names = ", ".join(sorted({flag for flags in flagged for flag in flags}))
        if summarises:
            message = '%d of %d summaries are flagged (%s): see each result\'s "flags"'
        else:
            message = "%d of %d translations may be faulty (%s): Translator.translate gives the flags of each"
        logger.warning(message, len(flagged), len(of_each), names)
