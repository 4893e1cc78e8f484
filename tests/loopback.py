"""Scripted OpenAI-compatible servers, on loopback and on Unix sockets."""

import json
import math
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler


def completion(text="Yes.", likeliest=None):
    top = [{"token": token, "logprob": math.log(p)} for token, p in (likeliest or {}).items()]
    logprobs = {"content": [{"top_logprobs": top}]} if top else None
    return {
        "choices": [{"message": {"content": text}, "logprobs": logprobs, "finish_reason": "stop"}]
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append((self.path, self.headers, asked))
        answer = self.server.script(asked)
        self.send(answer)

    def do_GET(self):
        self.send(self.server.pages.get(self.path, (404, {})))

    def send(self, answer):
        """An answer is a body, or a status and headers, which a body may follow."""
        status, headers, *body = answer if isinstance(answer, tuple) else (200, {})
        answer = body[0] if body else answer
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextmanager
def servers():
    """Gives a function that starts a server. Its script maps a request's JSON to an answer."""
    started = []

    def start(script=lambda _: completion(), path=None):
        kind = socketserver.ThreadingUnixStreamServer if path else socketserver.ThreadingTCPServer
        server = kind(str(path) if path else ("127.0.0.1", 0), Handler)
        server.script, server.heard, server.daemon_threads = script, [], True
        server.pages = {}
        server.handle_error = lambda *_: None
        server.url = f"unix://{path}" if path else f"http://127.0.0.1:{server.server_address[1]}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        started.append(server)
        return server

    yield start
    for server in started:
        server.shutdown()
        server.server_close()
