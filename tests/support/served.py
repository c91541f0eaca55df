"""`spark-bovw serve` in a process of its own, on a free port of loopback."""

import json
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from subprocess import DEVNULL, PIPE
from urllib.parse import parse_qs, urlencode, urlsplit

import psutil

from tests.support.commands import arguments
from tests.support.servers import kill


@dataclass
class Served:
    address: str
    process: psutil.Popen

    @property
    def port(self):
        return urlsplit(self.address).port

    def request(self, path, body=None, headers=None, **query):
        """Gives the status and the body. A request with a body is a POST."""
        query = parse_qs(urlsplit(self.address).query) | query
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            method = "GET" if body is None else "POST"
            connection.request(method, f"{path}?{urlencode(query, True)}", body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def post(self, path, **message):
        status, body = self.request(path, json.dumps(message))
        assert status == 200, body
        return json.loads(body)


@contextmanager
def served(index, labels, port=0, **options):
    words = arguments("serve", index=index, labels=labels, port=port, **options)
    command = [sys.executable, "-m", "spark_bovw", *words]
    process = psutil.Popen(command, stdout=PIPE, stderr=DEVNULL, text=True)
    try:
        address = process.stdout.readline().strip()
        assert address, "the server did not start"
        yield Served(address, process)
    finally:
        kill(process)
        process.stdout.close()
