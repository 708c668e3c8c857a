"""The codec of a decoder-only model: a text goes into a prompt, and its translation ends at a stop string."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hf_lengthreward.core import engine
from hf_lengthreward.core.options import SOURCE_FIELD, Search
from hf_lengthreward.core.search.bans import StopString
from hf_lengthreward.core.search.strategy import Request
from hf_lengthreward.errors import InputError

from .codec import DEFAULT_SOURCE_LIMIT, Codec, on_one_line
from .codes import ModelCodes

_LEAST_ROOM = 8  # tokens for a text


class PromptCodec(Codec):
    """A source is the tokens of the text alone, so that lengths, caps and checks do not count the prompt."""

    def __init__(self, model: Any, tokenizer: Any, codes: ModelCodes, task: Any) -> None:
        if not (task.prompt_template or task.chat):
            raise InputError(
                "a decoder-only model needs a prompt: give prompt_template (--prompt-template), as in "
                f"'English: {SOURCE_FIELD}\\nGerman:', or chat (--chat) with an instruction as the prefix"
            )
        if task.chat and not tokenizer.chat_template:
            raise InputError("this tokenizer has no chat template: use prompt_template without chat")
        super().__init__(tokenizer, model.config, codes, task.prefix)
        self._template, self._chat = task.prompt_template or SOURCE_FIELD, task.chat
        self._stop = ("" if task.chat else "\n") if task.stop_string is None else task.stop_string
        # What the translation is tokenised after.
        self._lead = "\n" if task.chat or self._prompt("a")[-1].isspace() else "a "
        if self.unknown_id in (tokenizer.eos_token_id, tokenizer.bos_token_id, tokenizer.pad_token_id):
            self.unknown_id = self.source_unknown_id = None
        special = {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}
        self.control_tokens = sorted({*self.control_tokens, *special - {tokenizer.unk_token}})

        own_ends = model.generation_config.eos_token_id
        own_ends = own_ends if isinstance(own_ends, list) else [own_ends]
        self._stop_ids = self._after("a", [self._stop])[0]
        one_token = self._stop_ids if len(self._stop_ids) == 1 and self._stop in self._spelled(self._stop_ids) else ()
        self._ends = [end for end in dict.fromkeys([*one_token, tokenizer.eos_token_id, *own_ends]) if end is not None]
        self.end_id = next(iter(self._ends), 0)

        positions, used = engine.position_limit(model), len(self.contexts([()])[0])
        self.source_limit = min((positions - used) // 2, DEFAULT_SOURCE_LIMIT) if positions else DEFAULT_SOURCE_LIMIT
        if self.source_limit < _LEAST_ROOM:
            raise InputError(f"the prompt has {used} tokens, which leaves too few of the model's {positions} positions")

    def encode(self, texts: Sequence[str]) -> list[tuple[int, ...]]:
        return self._tokenize("text", [on_one_line(self._as_text(text)) for text in texts], add_special_tokens=False)

    def contexts(self, sources: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
        """Each whole prompt. It is tokenised in one piece, since the text's first token depends on what precedes it."""
        prompts = [self._prompt(self._spelled(source).strip()) for source in sources]
        contexts = self._tokenize("text", prompts, add_special_tokens=not self._chat)
        return [ids[:-1] if ids[-1:] == (self.tokenizer.eos_token_id,) and not self._chat else ids for ids in contexts]

    def requests(self, model: Any, sources: Sequence[tuple[int, ...]], search: Search) -> list[Request]:
        ends = {"eos_token_id": self._ends or None, "pad_token_id": self.end_id}
        requests = engine.requests_for(model, sources, search, ends, self.contexts(sources))
        stopping = (StopString(self._stop, self._spelled),) if self._stop else ()
        return [replace(request, constraints=request.constraints + stopping) for request in requests]

    def target_ids(self, texts: Sequence[str]) -> list[tuple[int, ...]]:
        found = self._after(self._lead, [*map(self._as_text, texts)])
        return [ids if text else () for text, ids in zip(texts, found, strict=True)]  # not even a space

    def ending(self) -> tuple[int, ...]:
        return self._stop_ids or (self.end_id,)

    def target_lengths(self, texts: Sequence[str]) -> list[int]:
        return [len(ids) + len(self.ending()) for ids in self.target_ids(texts)]

    def _finished(self, text: str) -> str:
        return on_one_line(text.partition(self._stop)[0] if self._stop else text)

    def _prompt(self, text: str) -> str:
        filled = self._template.replace(SOURCE_FIELD, self._prefix + text)
        if not self._chat:
            return filled.rstrip(" ")  # a space belongs to the token after it
        options = {"add_generation_prompt": True, "tokenize": False, "enable_thinking": False}
        return self.tokenizer.apply_chat_template([{"role": "user", "content": filled}], **options)

    def _after(self, lead: str, texts: list[str]) -> list[tuple[int, ...]]:
        own, *led = self._tokenize(
            "text", [lead.rstrip(" "), *(lead + text for text in texts)], add_special_tokens=False
        )
        return [ids[len(own) :] for ids in led]

    def _spelled(self, tokens: Sequence[int]) -> str:
        with self._lock:
            return self.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False)
