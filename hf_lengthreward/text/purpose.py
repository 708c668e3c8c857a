"""What a model and its prompt are used for. The defaults follow from it: only translations are split and repaired.

Where nothing tells, the model is taken to translate. A summary of each sentence is a mistake that its user sees at
once, but a sentence that is missing from a translation may never be noticed.
"""

import re
from dataclasses import replace
from enum import Enum
from pathlib import PurePath
from typing import Any

from hf_lengthreward.core.options import SOURCE_FIELD, Task

from .language.language import Language, Languages


class Purpose(Enum):
    TRANSLATION = "translation"
    SUMMARY = "summary"
    OTHER = "other"  # such as answering, paraphrasing or correcting


# In the languages that prompts are most often written in.
_SUMMARISE = re.compile(
    r"\bsummar|tl;?dr|zusammenfass|\bfasse\b|\br[eé]sum|riassu|samenvat|резюм|摘要|总结|要約|요약", re.IGNORECASE
)
_TRANSLATE = re.compile(
    r"translat(?!e \w+ (?:in)?to (?:sql|sparql|python|bash|code)\b)|übersetz|tradu[cizk]|vertaa?l|översätt"
    r"|tłumacz|přelož|çevir|terjemah|перев[ео]д|перекла|ترجم|अनुवाद|翻[译譯訳]|번역",
    re.IGNORECASE,
)
_LANGUAGE_PLACE = re.compile(
    r"\A(?:to ?|2)?([a-z]{2})\W*\Z|[<\[_]2?([a-z]{2}|[a-z]{3}(?=_[A-Z]))(?:[_-]\w+)?[>\]_]"
    r"|\b(?:in|to|into) (\w+)(?= ?[:.]|\s*\n)|(\w+) ?:"
)
_CODE_PAIR = re.compile(r"(?<![a-z])([a-z]{2,3})(?:2|[-_ ]to[-_ ]|[-_]| ?-?> ?)(?=([a-z]{2,3})(?![a-z]))")

_WIDELY_USED = {
    *("ar", "bn", "cs", "da", "de", "el", "en", "es", "fa", "fi", "fr", "he", "hi", "hu", "id", "it", "ja", "ko"),
    *("nl", "pl", "pt", "ro", "ru", "sv", "sw", "ta", "th", "tr", "uk", "ur", "vi", "zh"),
}

_TRANSLATING_TYPES = ("marian", "fsmt", "m2m_100", "nllb-moe")
_SUMMARISING_TYPES = ("pegasus", "pegasus_x", "bigbird_pegasus", "led")
_SUMMARISER_NAME = re.compile(r"summar|(?<![a-z])(?:cnn|cnndm|xsum|samsum|xlsum|billsum|headlines?)(?![a-z])")
_OTHER_NAME = re.compile(r"paraphras|grammar|spelling|question|(?<![a-z])(?:qa|qg|gec|squad|coedit)(?![a-z])")


def purpose_of(model_config: Any, task: Task, languages: Languages) -> Purpose:
    """What the caller says counts first: the prompt, and then the languages. After that, what the model says."""
    if task.target_words:
        return Purpose.SUMMARY
    prompt = (task.prompt_template or SOURCE_FIELD).replace(SOURCE_FIELD, f"{task.prefix} ")
    if len(labels := _languages_named(prompt)) > 1:  # examples of translations, which may have any word in them
        return Purpose.TRANSLATION
    asked = [(_SUMMARISE.search(prompt), Purpose.SUMMARY), (_TRANSLATE.search(prompt), Purpose.TRANSLATION)]
    if places := {found.start(): purpose for found, purpose in asked if found}:
        return places[min(places)]
    source, target = languages
    own = _of_model(model_config)
    if source and source == target:
        return Purpose.SUMMARY if own is Purpose.SUMMARY else Purpose.OTHER
    # A summariser may be told just the language that it writes, which is English for those that we recognise.
    if labels or _has_code_pair(prompt) or (target and (source or own is not Purpose.SUMMARY or target.code != "en")):
        return Purpose.TRANSLATION
    if task.truncation and not own:  # no translation is wanted without its end
        return Purpose.SUMMARY
    is_instructed = any(map(str.isalpha, prompt)) or _needs_prompt(model_config, task)
    return own or (Purpose.OTHER if is_instructed else Purpose.TRANSLATION)


def with_defaults(task: Task, purpose: Purpose) -> Task:
    """The task with `faithful` and `split_sentences` decided. Without `faithful`, the output is the model's own."""
    faithful = purpose is Purpose.TRANSLATION if task.faithful is None else task.faithful
    split = faithful if task.split_sentences is None else task.split_sentences
    return replace(task, faithful=faithful, split_sentences=split)


def _languages_named(prompt: str) -> set[str]:
    """Those that it has as a label, a goal or a tag: "German:", "into German", "<de>", or just "de: "."""
    codes = set()
    for *tags, goal, label in _LANGUAGE_PLACE.findall(prompt):
        word, tag = goal or label, "".join(tags)
        language = Language.of(word or tag)
        if language.name and (tag == language.code or len(tag) == 3 or word.lower() == language.name.lower()):
            codes.add(language.code)
    return codes


def _has_code_pair(text: str) -> bool:
    """As in "en2de" and "en-de". Nearly any three letters are some language's code, so only widely used ones count."""
    pairs = (map(Language.of, pair) for pair in _CODE_PAIR.findall(text.lower()))
    return any(a != b and {a.code, b.code} <= _WIDELY_USED for a, b in pairs)


def _of_model(config: Any) -> Purpose | None:
    name, tasks = PurePath(config.name_or_path or "").name.lower(), getattr(config, "task_specific_params", None) or {}
    if config.model_type in _TRANSLATING_TYPES or _TRANSLATE.search(name):
        return Purpose.TRANSLATION
    if _OTHER_NAME.search(name):
        return Purpose.OTHER
    if config.model_type in _SUMMARISING_TYPES or _SUMMARISER_NAME.search(name):
        return Purpose.SUMMARY
    if _has_code_pair(name):
        return Purpose.TRANSLATION
    return Purpose.SUMMARY if tasks and all(each.startswith("summarization") for each in tasks) else None


def _needs_prompt(config: Any, task: Task) -> bool:
    """Then each text must bring its own instruction, which splitting would take from all but its first sentence."""
    tasks = getattr(config, "task_specific_params", None) or {}
    return not task.prefix and (
        task.chat or any(isinstance(each, dict) and "prefix" in each for each in tasks.values())
    )
