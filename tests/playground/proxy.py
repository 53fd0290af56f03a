"""Stands in front of a real server, to count what a browser sends and to fail on demand."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from relatum.http.problems import problem_of, problem_response


class Proxy(ThreadingHTTPServer):
    def __init__(self, client):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.client, self.url = client, f"http://127.0.0.1:{self.server_port}"
        self.posts = []
        """The path and the size of each."""
        self.error = None
        """While it is set, a POST gets the reply that the service makes of it."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if body:
            self.server.posts.append((self.path, len(body)))
        with suppress(ConnectionError, httpx.TransportError):  # The page drops old calls.
            if body and (error := self.server.error):
                reply = problem_response(problem_of(error, "test"))
                self._send(reply.status_code, reply.headers, reply.body)
            else:
                headers = self.headers.items()
                reply = self.server.client.request(
                    self.command, self.path, content=body, headers=headers
                )
                self._send(reply.status_code, reply.headers, reply.content)

    do_POST = do_GET

    def _send(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def proxying(url):
    with httpx.Client(base_url=url, timeout=120) as client, Proxy(client) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.05]).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
