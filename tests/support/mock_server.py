"""An HTTP server on loopback whose responses the test defines."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class MockRequest(NamedTuple):
    path: str
    headers: dict
    body: bytes


class MockReply(NamedTuple):
    status: int
    document: Any = None
    headers: dict | None = None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        request = MockRequest(self.path, dict(self.headers), body)
        self.server.requests.append(request)
        reply = self.server.build_reply(request)
        content = b"" if reply.document is None else json.dumps(reply.document).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": str(len(content)), **(reply.headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def run_mock_server(build_reply):
    """Yield a server with `url`, `requests` and a replaceable `build_reply(request)`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.build_reply = [], build_reply
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
