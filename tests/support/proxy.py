"""A proxy before an emulator, for the refusals that only the real service gives."""

import multiprocessing
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@contextmanager
def proxy(port, server_port, refusal):
    """`refusal(method, path)` gives (status, headers, body), or None to pass the request on."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def relay(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if len(sent) < int(self.headers.get("Content-Length", 0)):  # The client has died.
                raise ConnectionResetError
            status, headers, body = refusal(self.command, unquote(self.path)) or self.forward(sent)
            if self.command != "HEAD" or "content-length" not in headers:
                headers["content-length"] = len(body)
            self.send_response_only(status)
            for name, value in headers.items():
                if name not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        def forward(self, sent):
            with closing(HTTPConnection("127.0.0.1", server_port)) as server:
                server.request(self.command, self.path, sent, dict(self.headers))
                answer = server.getresponse()
                return answer.status, {k.lower(): v for k, v in answer.getheaders()}, answer.read()

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay  # noqa: N815

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

        def handle_error(self, *_):
            """Tests kill their clients."""

    with Server(("127.0.0.1", port), Handler) as server:
        # In a thread, it would wait for ever on a client that holds the interpreter's lock.
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()
