"""Listening on loopback, until Ctrl-C."""

import secrets
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from spark_bovw.api.labelling.session import Session
from spark_bovw.common.console import log
from spark_bovw.errors import InputError
from spark_bovw.server.app import application
from spark_bovw.server.guard import Guard

_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 8765
_SECONDS_TO_FINISH = 5


def serve_page(
    open_session: Callable[[], Session], port: int | None, on_ready: Callable[[str], object]
) -> None:
    """`on_ready` is given the page's address, with its token."""
    token = secrets.token_urlsafe(24)
    with _listening(port) as listener, open_session() as session:
        config = uvicorn.Config(
            Guard(application(session), token),
            access_log=False,  # Addresses hold the token.
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        on_ready(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={token}")
        log.info("Open that address in a browser. Labels go to %s. Ctrl-C stops.", session.labels)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listening(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((_LOOPBACK, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise InputError(f"port {port} cannot be used ({error.strerror}); give another") from error
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
