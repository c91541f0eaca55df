"""A web server on loopback, whose answers a test makes up."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def web_server(answer):
    """Gives its URL and the requests so far. `answer(request)` gives (status, headers, body).

    A body that is not bytes is an iterator of them.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(self)
            status, headers, body = answer(self)
            self.send_response_only(status)
            length = {"Content-Length": len(body)} if isinstance(body, bytes) else {}
            for name, value in (length | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.writelines([body] if length else body)

        do_GET = do_HEAD = do_PUT = do_POST = respond  # noqa: N815

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

        def handle_error(self, *_):
            """Clients hang up on purpose."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
