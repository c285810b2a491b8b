"""A real HTTP proxy on loopback that loses requests and replies on cue."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


class LossyProxy:
    """Each request takes the next of `faults`; with none left it passes.

    "request" drops it on the way there. "reply" drops the answer after the server acted, "gateway" turns that answer
    into a 502, and "stall" holds it back. A tuple of status, headers and body is sent without asking the server.
    """

    def __init__(self, upstream=None):
        self.faults = []
        self.requests = []
        self.after_fault = lambda: None
        self._upstream = upstream and httpx.Client(base_url=upstream, timeout=60, trust_env=False)
        self._closing = threading.Event()
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                answer = proxy.answer(self.command, self.path, body)
                if answer:
                    status, headers, content = answer
                    self.send_response(status)
                    for name, value in (headers | {"Content-Length": len(content)}).items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(content)

            do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def answer(self, method, path, body):
        fault = self.faults.pop(0) if self.faults else None
        self.requests.append((time.monotonic(), body))
        if fault == "request":
            return None
        if isinstance(fault, tuple):
            return fault
        reply = self._upstream.request(method, path, content=body, headers={"Content-Type": "application/json"})
        if fault is None:
            return reply.status_code, {}, reply.content
        self.after_fault()
        if fault == "stall":
            self._closing.wait(60)
        return (502, {}, b"<h1>Bad Gateway</h1>") if fault == "gateway" else None

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        if self._upstream:
            self._upstream.close()
