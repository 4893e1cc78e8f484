"""Serves a Python function as an OpenAI-compatible server, so that overread can audit any model.

Run it in the model's own environment; it needs only Pillow. Write, in `my_model.py`:

    def answer(turns, image, max_tokens):
        # turns: [("user", text), ("assistant", text), ...]; image: a PIL image, or None.
        return "the model's greedy reply"

Then:

    python serve_function.py my_model:answer --port 8000
    overread audit --model http://127.0.0.1:8000/v1 --served-model my-model-1.0 --cohort chest

The images are patients': the function must not write them to disk, or log them.

That function takes one image, so a request with several is refused. For whole studies, give
`--messages`, and write:

    def answer(messages, max_tokens, reasoning):
        # messages: [("system", [text]), ("user", [text, image, text, image, text]), ...]
        # reasoning: True or False as the profile says, or None.
        return "the model's greedy reply"

If the reply reached `max_tokens`, return `(text, "length")`. Otherwise a reply that was cut off is
taken for a finished one that says nothing, and counts against the model. Text alone is taken as cut
off only if it opens `<think>` and never closes it.
"""

from __future__ import annotations

import argparse
import base64
import importlib
import io
import json
import sys
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socketserver import UnixStreamServer
from typing import Any

from PIL import Image


def parts_of(messages: list[Any]) -> list[tuple[str, list[str | Image.Image]]]:
    """Return each message's role, with its texts and images in order."""

    def read(part: Any) -> str | Image.Image:
        if "image_url" not in part:
            return str(part["text"])
        encoded = part["image_url"]["url"].partition(",")[2]
        return Image.open(io.BytesIO(base64.b64decode(encoded)))

    contents = ((message["role"], message["content"]) for message in messages)
    return [(role, [c] if isinstance(c, str) else list(map(read, c))) for role, c in contents]


def texts_and_images(
    messages: list[tuple[str, list[str | Image.Image]]],
) -> tuple[list[tuple[str, str]], list[Image.Image]]:
    turns = [(role, "\n".join(p for p in parts if isinstance(p, str))) for role, parts in messages]
    return turns, [part for _, parts in messages for part in parts if not isinstance(part, str)]


def with_finish_reason(reply: str | tuple[str, str]) -> tuple[str, str]:
    if isinstance(reply, tuple):
        return reply
    return reply, "length" if "<think>" in reply and "</think>" not in reply else "stop"


def serve(
    function: Callable[..., Any], port: int, socket: Path | None, takes_messages: bool = False
) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            messages, max_tokens = parts_of(asked["messages"]), asked["max_tokens"]
            turns, images = texts_and_images(messages)
            if len(images) > 1 and not takes_messages:
                self.send_error(400, "Several images need --messages")
                return
            try:
                if takes_messages:
                    reasoning = asked.get("chat_template_kwargs", {}).get("enable_thinking")
                    reply = function(messages, max_tokens, reasoning)
                else:
                    reply = function(turns, images[0] if images else None, max_tokens)
                text, finish = with_finish_reason(reply)
            except Exception as error:  # its message could hold a prompt or a reply
                self.send_error(500, type(error).__name__)
                return
            choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

        def do_GET(self) -> None:
            self.send_response(404)  # overread asks every server whether it is Ollama
            self.end_headers()

        def log_request(self, *_: Any) -> None:
            """Only errors are logged."""

        def address_string(self) -> str:
            return "overread"  # a Unix socket's caller has no address

    # One request at a time, since few models can be called from two threads.
    if socket:
        if socket.is_socket():  # left by an earlier server
            socket.unlink()
        server, url = UnixStreamServer(str(socket), Handler), f"unix://{socket.absolute()}"
        socket.chmod(0o660)
    else:
        server = HTTPServer(("127.0.0.1", port), Handler)
        url = f"http://127.0.0.1:{server.server_port}/v1"
    with server:
        print(url, flush=True)
        server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a function for overread to audit.")
    parser.add_argument("function", help="MODULE:NAME, importable from the current folder")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--socket", type=Path, help="a Unix socket to serve on, in place of a port")
    parser.add_argument(
        "--messages", action="store_true", help="call it with (messages, max_tokens, reasoning)"
    )
    arguments = parser.parse_args()
    module, _, name = arguments.function.partition(":")
    sys.path.insert(0, "")
    function = getattr(importlib.import_module(module), name)
    serve(function, arguments.port, arguments.socket, arguments.messages)
