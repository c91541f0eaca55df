"""The page's addresses. Each parses a request, calls the session in a thread, and sends JSON."""

from collections.abc import Callable
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from spark_bovw.api.labelling.session import Session
from spark_bovw.common.randomness import digest
from spark_bovw.common.uris import redacted
from spark_bovw.errors import DamagedFileError, InputError, SetupError, StorageError
from spark_bovw.learning.decisions.rule import OTHER
from spark_bovw.report import render
from spark_bovw.server import messages

Asked = TypeVar("Asked", bound=messages.Message)

_KEPT_IN_BROWSER = {"Cache-Control": "private, max-age=3600"}
_NOT_KEPT = {"Cache-Control": "no-store"}


def application(session: Session) -> Starlette:
    def page(_: Request) -> Response:
        folder = str(session.labels)
        data = {"id": digest(folder), "other": OTHER, "mostImages": messages.MOST_IMAGES}
        return HTMLResponse(render("serve/page.html", data=data, folder=folder), headers=_NOT_KEPT)

    def picture(request: Request) -> Response:
        query = {key: value for key, value in request.query_params.items() if key != "token"}
        asked = messages.Picture.model_validate(query)
        data = session.picture(asked.image_id, asked.kind)
        if asked.kind == "heat":
            return Response(data, media_type="image/png", headers=_NOT_KEPT)
        return Response(data, media_type="image/jpeg", headers=_KEPT_IN_BROWSER)

    async def upload(request: Request) -> Response:
        image = await _body(request, messages.LARGEST_UPLOAD)
        return JSONResponse({"upload": await run_in_threadpool(session.upload, image)})

    def answer(asked: messages.Answers) -> object:
        if asked.changes:
            session.change(asked.changes)
        progress = session.progress()
        ids = [*(change.image_id for change in asked.changes), *asked.shown]
        return {"cards": session.cards(list(dict.fromkeys(ids))), "progress": progress}

    def view(asked: messages.Viewing) -> object:
        return session.view(asked.view, asked.start, asked.count, asked.shown)

    def save(asked: messages.Saving) -> object:
        return session.save_view(asked.view, asked.count)._asdict()

    def start(asked: messages.Job) -> object:
        session.start(asked.name)
        return session.progress()

    routes = [
        Route("/", page),
        Route("/picture", picture),
        Route("/upload", upload, methods=["POST"]),
        _route("/answers", messages.Answers, answer),
        _route("/view", messages.Viewing, view),
        _route("/save", messages.Saving, save),
        _route("/job", messages.Job, start),
        _route("/detail", messages.OneImage, lambda asked: session.detail(asked.image_id)),
    ]
    explained = (HTTPException, ValidationError, InputError, SetupError, StorageError, OSError)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(explained, _explain))


def _route(path: str, kind: type[Asked], reply_to: Callable[[Asked], object]) -> Route:
    async def endpoint(request: Request) -> Response:
        asked = kind.model_validate_json(await _body(request, messages.LARGEST_REQUEST))
        reply = await run_in_threadpool(reply_to, asked)
        return Response(to_json(reply), media_type="application/json")

    return Route(path, endpoint, methods=["POST"])


async def _body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"it is too large; the limit is {limit // 10**6} MB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


def _explain(_: Request, error: Exception) -> Response:
    """A status from 500 up tells the page that the same request may succeed later."""
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return JSONResponse({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"}, 400)
    is_lasting = isinstance(error, InputError) and not isinstance(error, DamagedFileError)
    return JSONResponse({"error": redacted(str(error))}, 400 if is_lasting else 503)
