"""A loopback server that misbehaves on request."""

import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, time.monotonic()))
        with suppress(OSError):  # the client hangs up on most of these
            self._answer(self.wfile.write)

    def _answer(self, send):
        ok = b"HTTP/1.0 200 OK\r\n"
        match self.path.split("/")[1:]:
            case ["image", *_]:
                send(ok + b"Content-Length: %d\r\n\r\n" % len(self.server.body) + self.server.body)
            case ["redirect", *target]:
                send(b"HTTP/1.0 302 Found\r\nLocation: %s\r\n\r\n" % "/".join(target).encode())
            case ["loop"]:
                send(b"HTTP/1.0 302 Found\r\nLocation: /loop\r\n\r\n")
            case ["claims", size]:
                send(ok + b"Content-Length: %d\r\n\r\nshort" % int(size))
            case ["endless"]:
                send(ok + b"\r\n")
                while True:
                    send(bytes(65536))
            case ["trickle", part]:
                send(ok + b"\r\n" * (part == "body"))
                while True:
                    send(b"x")
                    time.sleep(0.02)
            case _:
                self.send_error(404)

    def log_message(self, *_):
        pass


@contextmanager
def serving(body):
    """The server has its ``url``, and the path and time of all ``requests``."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.body, server.requests, server.url = body, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
