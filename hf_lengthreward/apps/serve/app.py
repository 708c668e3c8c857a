"""The HTTP side of a server: its routes, which requests it takes on, and the files that wait to be fetched."""

import asyncio
import hmac
import logging
import secrets
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import PureWindowsPath
from typing import Any, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hf_lengthreward.core.callers import in_thread
from hf_lengthreward.errors import DecodingError, InputError

from . import protocol
from .protocol import FORM, JSON, MULTIPART, Fields, FileRequest, TextRequest
from .service import AUTO, Service, name_of
from .settings import ServerOptions

logger = logging.getLogger(__name__)

LARGEST_AT_ONCE = 4  # all unanswered requests together may be as large as so many of the largest
KEPT_SECONDS = 600  # for which a translated file can be fetched
MOST_BYTES = 64_000_000  # past either of these, the oldest files go sooner
MOST_FILES = 1000

T = TypeVar("T")

_REFUSALS = {
    400: "The request is not valid, or lacks the key",
    403: "The key is wrong",
    413: "The request is too large",
    429: "Too many requests are unanswered",
    500: "The translation failed",
    503: "The server is shutting down",
}
_RESPONSES: Any = {status: {"model": protocol.ErrorReply, "description": text} for status, text in _REFUSALS.items()}
_UNREAD_STATUS = 499  # for a client that has hung up


class Admission:
    """Refuses a request that is too large, or one too many. Used from the event loop alone."""

    def __init__(self, options: ServerOptions) -> None:
        self._options = options
        self.sizes: list[int] = []  # of the requests that are unanswered
        self.is_closing = False

    def check(self, size: int) -> None:
        """Raise the refusal that a request of `size` bytes would get now."""
        most = self._options.max_request_bytes
        if size > most:
            raise HTTPException(413, f"the request is over the limit of {most:,} bytes")
        self.check_open()
        if len(self.sizes) >= self._options.max_requests or sum(self.sizes) + size > LARGEST_AT_ONCE * most:
            raise HTTPException(429, "the server is busy: try again shortly", {"Retry-After": "1"})

    def check_open(self) -> None:
        if self.is_closing:
            raise HTTPException(503, "the server is shutting down")

    @contextmanager
    def admitted(self, size: int) -> Iterator[None]:
        self.check(size)
        self.sizes.append(size)
        try:
            yield
        finally:
            self.sizes.remove(size)


@dataclass
class Download:
    name: str
    content: bytes
    expiry: asyncio.TimerHandle
    is_fetched: bool = False


class Downloads:
    """Translated files that wait for their clients, in memory. Used from the event loop alone."""

    def __init__(self) -> None:
        self._files: dict[str, Download] = {}

    def add(self, name: str, content: bytes) -> str:
        """The file's name in its URL. Nobody can guess it, so a download needs no key."""
        while self._files and (
            len(self._files) >= MOST_FILES
            or sum(len(each.content) for each in self._files.values()) + len(content) > MOST_BYTES
        ):
            self._remove(next(iter(self._files)))
        token = f"{secrets.token_hex(16)}.{name.rpartition('.')[2].lower()}"
        expiry = asyncio.get_running_loop().call_later(KEPT_SECONDS, self._remove, token)
        self._files[token] = Download(name, content, expiry)
        return token

    def fetch(self, token: str) -> Download | None:
        if download := self._files.get(token):
            download.is_fetched = True
        return download

    @property
    def are_all_fetched(self) -> bool:
        return all(download.is_fetched for download in self._files.values())

    def _remove(self, token: str) -> None:
        self._files.pop(token).expiry.cancel()


router = APIRouter()


def make_app(service: Service, options: ServerOptions) -> FastAPI:
    about = {"title": "hf-lengthreward", "version": version("hf-lengthreward"), "summary": "LibreTranslate's API"}
    # A trace would have the texts of clients that put them in the URL.
    app = FastAPI(openapi_url="/spec", redoc_url=None, telemetry={"tracing": False}, **about)  # type: ignore[arg-type]
    app.state.service, app.state.options, app.state.languages = service, options, service.pairs.listing()
    app.state.admission, app.state.downloads = Admission(options), Downloads()
    app.include_router(router)
    app.add_middleware(CORSMiddleware, allow_origins=["*"], allow_methods=["GET", "POST"], allow_headers=["*"])
    app.add_exception_handler(HTTPException, _refusal)
    return app


@router.post(
    "/translate",
    response_model=protocol.TextReply,
    response_model_exclude_none=True,
    responses=_RESPONSES,
    openapi_extra=protocol.described(TextRequest, JSON, FORM, MULTIPART),
)
async def translate(request: Request) -> Any:
    """Translate a text, or a list of texts."""
    return await _answer(request, TextRequest, _translated_texts)


def _translated_texts(service: Service, asked: TextRequest) -> dict[str, Any]:
    pair, texts = service.pairs.find(asked.source, asked.target), [asked.q] if isinstance(asked.q, str) else asked.q
    wanted = max(asked.alternatives, 0)
    found: Any = service.fragments(texts, pair) if asked.format == "html" else service.texts(texts, pair, wanted)
    reply: dict[str, list[Any]] = {
        "translatedText": [each.text for each in found],
        "flags": [each.flags for each in found],
        "confidence": [each.confidence for each in found],
    }
    if asked.source == AUTO:
        reply["detectedLanguage"] = [{"language": pair[0], "confidence": 100}] * len(found)
    if wanted:
        others = (getattr(each, "n_best", ())[1:] for each in found)
        reply["alternatives"] = [[other.text for other in listed if other.text and not other.cut] for listed in others]
    return {name: values[0] for name, values in reply.items()} if isinstance(asked.q, str) else reply


@router.post(
    "/translate_file",
    response_model=protocol.FileReply,
    responses=_RESPONSES,
    openapi_extra=protocol.described(FileRequest, MULTIPART),
)
async def translate_file(request: Request) -> Any:
    """Translate a file into one of the same kind. The reply says where to fetch it."""
    name, content, flags = await _answer(request, FileRequest, _translated_file)
    token = request.app.state.downloads.add(name, content)
    return {"translatedFileUrl": str(request.url_for("download_file", filename=token)), "flags": flags}


def _translated_file(service: Service, asked: FileRequest) -> tuple[str, bytes, Any]:
    pair, path = service.pairs.find(asked.source, asked.target), PureWindowsPath(asked.file[0])  # knows both slashes
    return f"{path.stem[:100]}_{pair[1]}{path.suffix}", *service.file(path.suffix, asked.file[1], pair)


@router.get("/download_file/{filename}", response_class=Response)
async def download_file(request: Request, filename: str) -> Response:
    """Fetch a translated file."""
    if not (download := request.app.state.downloads.fetch(filename)):
        raise HTTPException(404, "there is no such file: it has expired, or another server has it")
    # A browser must save a translated page, and never run it as one of ours.
    disposition = f"attachment; filename*=utf-8''{quote(download.name, safe='', errors='replace')}"
    headers = {"Content-Disposition": disposition, "X-Content-Type-Options": "nosniff"}
    return Response(download.content, media_type="application/octet-stream", headers=headers)


@router.api_route("/languages", methods=["HEAD", "POST"], include_in_schema=False)  # old clients post
@router.get("/languages", response_model=list[protocol.OfferedLanguage])
async def languages(request: Request) -> Any:
    """List the languages, each with those that it can be translated into."""
    return request.app.state.languages


@router.head("/health", include_in_schema=False)
@router.get("/health")
async def health(request: Request) -> dict[str, str]:
    """Say that the model is loaded. The status is 503 once the server is shutting down."""
    request.app.state.admission.check_open()
    return {"status": "ok"}


@router.get("/frontend/settings")
async def frontend_settings(request: Request) -> dict[str, Any]:
    """Tell a client what this server takes."""
    service, options = request.app.state.service, request.app.state.options
    source = next(filter(service.pairs.targets_of, service.pairs.sources))
    sides = {"source": source, "target": service.pairs.targets_of(source)[0]}
    return {
        "apiKeys": bool(options.api_key),
        "keyRequired": bool(options.api_key),
        "charLimit": -1,  # the limit is on a request's bytes
        "frontendTimeout": 500,
        "suggestions": False,
        "filesTranslation": True,
        "supportedFilesFormat": [f".{suffix}" for suffix in service.suffixes],
        "language": {side: {"code": code, "name": name_of(code)} for side, code in sides.items()},
    }


@router.post("/detect", include_in_schema=False)
async def detect() -> None:
    raise HTTPException(501, "this server does not detect languages")


@router.post("/suggest", include_in_schema=False)
async def suggest() -> None:
    raise HTTPException(403, "this server takes no suggestions")


@router.get("/", include_in_schema=False)
async def home() -> Response:
    return RedirectResponse("docs")


async def _answer(request: Request, kind: type[Fields], work: Callable[[Service, Fields], T]) -> T:
    """Read and check a request, and do its `work` in a thread for as long as the client waits."""
    state = request.app.state
    try:
        body = await _body(request, state.admission)
        fields = await protocol.read_fields(request, body)
        _check_key(fields.get("api_key"), state.options.api_key)
        asked = protocol.checked(kind, fields)
        with state.admission.admitted(len(body) + len(request.scope["query_string"])):
            answer = asyncio.ensure_future(in_thread(lambda: work(state.service, asked)))
            hang_up = asyncio.ensure_future(request.receive())  # after the body, there is no other message
            try:
                await asyncio.wait([answer, hang_up], return_when=asyncio.FIRST_COMPLETED)
                if not answer.done():
                    raise ClientDisconnect
                return answer.result()
            finally:
                answer.cancel()
                hang_up.cancel()
    except Exception as error:
        raise _as_refusal(error) from None


async def _body(request: Request, admission: Admission) -> bytes:
    body, in_url = bytearray(), len(request.scope["query_string"])
    admission.check(in_url + int(request.headers.get("content-length", 0)))
    async for chunk in request.stream():  # a body in chunks states no length
        body += chunk
        admission.check(in_url + len(body))
    return bytes(body)


def _check_key(given: Any, key: str) -> None:
    if key and given is None:
        raise InputError("this server needs an api_key")
    if key and not hmac.compare_digest(ascii(given), ascii(key)):
        raise HTTPException(403, "the api_key is wrong")


def _as_refusal(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, ClientDisconnect):
        return HTTPException(_UNREAD_STATUS, "the client has hung up")
    if isinstance(error, InputError):
        return HTTPException(400, str(error))
    # An error's message may quote the user's text, so the log gets only its type and its place.
    logger.error(
        "a request failed with %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    )
    cause = str(error) if isinstance(error, DecodingError | MemoryError) else ""
    return HTTPException(500, f"the translation failed: {cause or type(error).__name__}")


async def _refusal(request: Request, error: Any) -> Response:
    message = str(error.detail).encode(errors="backslashreplace").decode()
    return JSONResponse({"error": message}, error.status_code, error.headers)
