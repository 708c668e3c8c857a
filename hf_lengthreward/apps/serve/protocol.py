"""The requests and replies of LibreTranslate's API, and how a request's fields are read."""

import json
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qsl

from fastapi import Request
from pydantic import BaseModel, Field, ValidationError, WithJsonSchema
from starlette.datastructures import UploadFile

from hf_lengthreward.errors import InputError

JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
MOST_FIELDS = 1000

Fields = TypeVar("Fields", bound=BaseModel)
Code = Annotated[str, Field(max_length=40)]


class _PairRequest(BaseModel):
    source: Code = Field(description="A code from /languages, or `auto` if the model has one source language")
    target: Code = Field(description="A code from /languages")
    api_key: str = Field("", description="Needed if the server has a key")


class TextRequest(_PairRequest):
    q: str | list[str] = Field(description="A text, or a list of texts")
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, description="The most further translations to list. HTML gets none.")


class FileRequest(_PairRequest):
    file: Annotated[tuple[str, bytes], WithJsonSchema({"type": "string", "format": "binary"})]  # its name and content


class DetectedLanguage(BaseModel):
    language: str
    confidence: float = Field(description="Always 100: nothing is detected")


class TextReply(BaseModel):
    """If `q` is a list, each field is a list with an entry for each text."""

    translatedText: str | list[str]
    detectedLanguage: DetectedLanguage | list[DetectedLanguage] | None = Field(None, description="With `source=auto`")
    alternatives: list[str] | list[list[str]] | None = Field(None, description="If any were asked for")
    flags: list[str] | list[list[str]] = Field(description="What seems to be wrong with the translation")
    confidence: float | list[float] = Field(description="From 0 to 1. It orders translations for review.")


class FileReply(BaseModel):
    translatedFileUrl: str
    flags: dict[str, list[str]] = Field(description="For each cue, message, key, row or line that has any")


class OfferedLanguage(BaseModel):
    code: str
    name: str
    targets: list[str]


class ErrorReply(BaseModel):
    error: str


def described(kind: type[BaseModel], *media_types: str) -> dict[str, Any]:
    """For the OpenAPI page. FastAPI could read and describe either JSON or a form, but not both on one route."""
    content = {media_type: {"schema": kind.model_json_schema()} for media_type in media_types}
    return {"requestBody": {"required": True, "content": content}}


async def read_fields(request: Request, body: bytes) -> dict[str, Any]:
    """From JSON, or else from the URL and a form. A field that is empty is not given."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == JSON or media_type.endswith("+json"):
        fields = _json(body)
    else:
        pairs = _url_encoded(request.scope["query_string"])
        pairs += await _multipart(request, body) if media_type == MULTIPART else _url_encoded(body)
        texts = [value for name, value in pairs if name == "q"]
        fields = dict(pairs) | ({"q": texts} if len(texts) > 1 else {})
    return {name: value for name, value in fields.items() if value not in (None, "", [])}


def checked(kind: type[Fields], fields: dict[str, Any]) -> Fields:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
    name = first["loc"][0]
    if first["type"] == "missing":
        raise InputError(f"the request has no {name}")
    wanted = {"q": "a text or a list of texts", "file": "a file in a multipart form"}.get(str(name))
    raise InputError(f"{name} must be {wanted}" if wanted else f"{name} is not valid: {first['msg']}")


def _json(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the request is not valid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise InputError("the request's JSON must be an object")
    return fields


def _url_encoded(data: bytes) -> list[tuple[str, Any]]:
    """Starlette would take unescaped text, as `curl -d` sends it, for Latin-1."""
    try:
        return parse_qsl(data.decode(), keep_blank_values=True, errors="strict", max_num_fields=MOST_FIELDS)
    except ValueError:
        raise InputError(f"a form must be in UTF-8, with at most {MOST_FIELDS:,} fields") from None


async def _multipart(request: Request, body: bytes) -> list[tuple[str, Any]]:
    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    try:
        async with Request(request.scope, receive).form(max_files=1, max_part_size=len(body)) as form:
            return [
                (name, (value.filename or "", await value.read()) if isinstance(value, UploadFile) else value)
                for name, value in form.multi_items()
            ]
    except ValueError:
        raise InputError("the request is not a valid multipart form") from None
