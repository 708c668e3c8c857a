"""The text-to-text pipelines of Transformers 4, on our beam search."""

import re
from collections.abc import Mapping
from os import PathLike
from typing import Any

import torch
import transformers as tf

from hf_lengthreward.core.config.in_force import config_for
from hf_lengthreward.core.config.length_config import LengthConfig
from hf_lengthreward.core.declarations import options_of
from hf_lengthreward.core.decoders.generic import learns_prompts
from hf_lengthreward.core.engine.scheduler import sentences_per_batch
from hf_lengthreward.core.engine.settings import own_max_length
from hf_lengthreward.core.generate.enable import generate_enabled
from hf_lengthreward.core.options import Correction, Task
from hf_lengthreward.core.wrappers import inner_model
from hf_lengthreward.errors import InputError

from .language.language import Language
from .tokenizer.codes import NO_TAG, ModelCodes, resolve_codes

_TASKS = {  # each one's name for its outputs, and its model if none is given
    "translation": ("translation", "google-t5/t5-base"),
    "summarization": ("summary", "sshleifer/distilbart-cnn-12-6"),
    "text2text-generation": ("generated", "google-t5/t5-base"),
}
_PAIR = re.compile(r"translation_([^_]+)_to_([^_]+)")
_OF_HUB = ("revision", "token", "trust_remote_code", "cache_dir", "local_files_only", "subfolder")
_LENGTHS = {"max_length", "max_new_tokens"}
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


class TextPipeline(tf.Pipeline):
    """Transformers' base class gives devices, batches, datasets and generators."""

    def __init__(self, model: Any, tokenizer: Any, task: str, output: str, tuned: LengthConfig, **kwargs: Any) -> None:
        self.length_config, self._output = tuned, output
        self._languages: dict[tuple[str | None, str | None], tuple[ModelCodes, Mapping[str, Any]]] = {}
        super().__init__(model, tokenizer, task=task, **kwargs)

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, tuple) or type(inputs).__name__ == "Column":  # what `datasets` gives for dataset["text"]
            inputs = list(inputs)
        if isinstance(inputs, list) and not inputs:
            return []
        as_text = not (self._postprocess_params | kwargs).get("return_tensors")  # a batch would pad token ids
        if isinstance(inputs, list) and as_text and self._batch_size is None and "batch_size" not in kwargs:
            kwargs["batch_size"] = sentences_per_batch(self.model, self.length_config.search())
        results = super().__call__(inputs, **kwargs)
        if isinstance(inputs, list) and all(len(each) == 1 for each in results):
            return [each[0] for each in results]
        return results

    def _sanitize_parameters(self, return_text: Any = None, **kwargs: Any) -> tuple[dict[str, Any], ...]:
        def take(*names: str) -> dict[str, Any]:
            return {name: value for name in names if (value := kwargs.pop(name, None)) is not None}

        reading, languages = take("truncation", "prefix"), take("src_lang", "tgt_lang")
        writing = take("return_tensors", "clean_up_tokenization_spaces")
        if (stop := kwargs.pop("stop_sequence", None)) is not None:
            kwargs |= {"stop_strings": stop, "tokenizer": self.tokenizer}
        kwargs |= kwargs.pop("generate_kwargs", None) or {}
        return reading | languages, kwargs | languages, writing

    def preprocess(self, text: Any, truncation: Any = False, prefix: str | None = None, **languages: str) -> Any:
        if not isinstance(text, str):
            raise InputError(f"each input must be a string, not {type(text).__name__}")
        own, task_params = self._for_languages(**languages)
        if prefix is None:
            prefix = self.length_config.prefix or task_params.get("prefix") or getattr(self.model.config, "prefix", "")
        if own.token_ids:
            self.tokenizer.src_lang = own.source
        tag = "" if own.tag_of(text) or own.tag_of(prefix or "") or not own.tag else f"{own.tag} "
        encoded = self.tokenizer(tag + (prefix or "") + text, truncation=truncation, return_tensors="pt")
        return {name: encoded[name] for name in ("input_ids", "attention_mask")}

    def _forward(self, inputs: Any, src_lang: str | None = None, tgt_lang: str | None = None, **given: Any) -> Any:
        own, task_params = self._for_languages(src_lang, tgt_lang)
        defaults = {} if "generation_config" in given else self._defaults(task_params, given)
        settings = {**defaults, **own.generate_kwargs, **given}
        found = generate_enabled(inner_model(self.model), self.length_config, **inputs, **settings)
        return {"output_ids": getattr(found, "sequences", found).unflatten(0, (len(inputs["input_ids"]), -1))}

    def postprocess(
        self, outputs: Any, return_tensors: bool = False, clean_up_tokenization_spaces: bool = False
    ) -> list[dict[str, Any]]:
        if return_tensors:
            return [{f"{self._output}_token_ids": ids} for ids in outputs["output_ids"][0]]
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": clean_up_tokenization_spaces}
        codes = set(getattr(self.tokenizer, "lang_code_to_id", {}).values())  # M2M100's tokenizer does not skip them
        words = ([token for token in ids if token not in codes] for ids in outputs["output_ids"][0].tolist())
        return [{f"{self._output}_text": self.tokenizer.decode(ids, **options)} for ids in words]

    def _defaults(self, task_params: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """The task's settings, over those that the pipelines always had, but under a tuned config and the caller."""
        own, tuned = self.model.generation_config, self.length_config
        defaults = {"num_beams": tuned.search(own.num_beams).num_beams} | dict(task_params)
        corrected = tuned.corrects or given.keys() & options_of(Correction).keys() - {"length_penalty"}
        overruled = {"prefix", *(name for name in defaults if getattr(tuned, name, None) is not None)}
        overruled |= {"length_penalty", "early_stopping"} if corrected else set()
        overruled |= _LENGTHS if given.keys() & _LENGTHS else set()
        if not ((given.keys() | defaults.keys()) & _LENGTHS or own.max_new_tokens or own_max_length(self.model)):
            defaults["max_new_tokens"] = _NEW_TOKENS
        return {name: value for name, value in defaults.items() if name not in overruled}

    def _for_languages(self, src_lang: str | None = None, tgt_lang: str | None = None) -> tuple[Any, Mapping[str, Any]]:
        """How the model is told the languages, and what its config has for the task."""
        key, tuned = (src_lang, tgt_lang), self.length_config
        if key not in self._languages:
            in_task = pair.groups() if (pair := _PAIR.fullmatch(self.task)) else (tuned.source_lang, tuned.target_lang)
            source, target = src_lang or in_task[0], tgt_lang or in_task[1]
            if target is None and getattr(self.tokenizer, "supported_language_codes", None):
                target = NO_TAG  # the texts may bring their own tags
            params = self._task_params(source, target)
            task = Task(prefix=tuned.prefix or params.get("prefix", ""), source_lang=source, target_lang=target)
            own = resolve_codes(task, self.tokenizer, self.model.generation_config)
            self._languages[key] = own, params
        return self._languages[key]

    def _task_params(self, source: str | None, target: str | None) -> Mapping[str, Any]:
        tasks = getattr(self.model.config, "task_specific_params", None) or {}
        pairs = [name for name in tasks if _PAIR.fullmatch(name)]
        if not self.task.startswith("translation") or not pairs:
            return tasks.get(self.task, {})
        if not target:
            return tasks[pairs[0]]
        return tasks.get(f"translation_{Language.of(source or 'en').code}_to_{Language.of(target).code}", {})
