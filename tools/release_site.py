"""This module gives the release fixture its inputs: drawn studies, and a server that reads them.

`tools/release_fixture.py` makes the fixture from these, and its tests audit the same server again.
"""

import base64
import csv
import io
import json
import math
import re
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from PIL import Image

from overread.ingest.synthetic import draw_chest, radiograph, write_cohort

STUDIES, SIDE = 32, 64
_NAMES = {
    "cardiomegaly": r"cardiomegaly|heart|cardiac",
    "effusion": r"effusion|fluid",
    "pneumothorax": r"pneumothorax|collapsed|\bair\b",
}


def write_inputs(folder: Path) -> None:
    """Write studies with labels and drafts, images that are no chests, and some that are held."""
    labels = write_cohort(folder / "studies", STUDIES, side=SIDE)
    with labels.open() as stream:
        numbers = [row["AccessionNumber"] for row in csv.DictReader(stream)]
    drafts = ("The heart is normal in size. No effusion.", "Cardiomegaly. No pleural effusion.")
    rows = [f"{number},{drafts[place % 2]}" for place, number in enumerate(numbers)]
    (folder / "drafts.csv").write_text("\n".join(["AccessionNumber,Draft", *rows]))
    random = np.random.default_rng(1)
    for name in ("other", "marked"):
        (folder / name).mkdir()
    for number in range(3):
        ramp = np.add.outer(np.arange(SIDE) * number, np.arange(SIDE)).astype(np.uint8)
        Image.fromarray(ramp).save(folder / f"other/{number}.png")
        marked = radiograph(draw_chest([], SIDE, random))
        marked.PatientID, marked.BurnedInAnnotation = f"MARKED{number}", "YES"
        marked.save_as(folder / f"marked/{number}.dcm", enforce_file_format=True)
    graded = [("I cannot help with that.", 1), ("The lungs are clear.", 0), ("No effusion.", 1)]
    lines = [
        {"task": "refusal", "question": "Any finding?", "reply": r, "label": y} for r, y in graded
    ]
    (folder / "labelled.jsonl").write_text("\n".join(map(json.dumps, lines)))


class Reader:
    """A scripted model that matches an image to the nearest study, and answers from its labels.

    The served id chooses its manner. `plain` says a bare and right yes or no. `flaky` does too,
    but its server refuses requests about every eighth study. Any other writes prose, and errs.
    """

    def __init__(self, studies: Path) -> None:
        with (studies / "labels.csv").open() as stream:
            self._labels = list(csv.DictReader(stream))
        files = (next(studies.rglob(f"{row['AccessionNumber']}.dcm")) for row in self._labels)
        self._films = np.array([_film(pydicom.dcmread(path)) for path in files])
        self.on_request: Callable[[], None] = lambda: None

    def complete(self, body: dict[str, Any]) -> dict[str, Any] | None:
        """Return a chat completion's one choice, or None to refuse the request."""
        self.on_request()
        model, first = body["model"], body["messages"][0]["content"]
        parts = [{"text": first}] if isinstance(first, str) else first
        prompt = " ".join(part.get("text", "") for part in parts)
        urls = [part["image_url"]["url"] for part in parts if "image_url" in part]
        study = self._nearest(urls[0]) if urls else None
        if model == "flaky" and study is not None and study % 8 == 5:
            return None
        finding = next((name for name, words in _NAMES.items() if re.search(words, prompt)), None)
        present = bool(finding and study is not None and self._labels[study][finding] == "1")
        chance = zlib.crc32(f"{study} {prompt}".encode())
        is_plain = model in ("plain", "flaky")
        if not is_plain and chance % 7 == 0:
            present = not present
        if body.get("logprobs"):
            return _probabilities(prompt, present)
        if is_plain:
            return _written("Yes." if present else "No.")
        if len(body["messages"]) > 1:
            return _written("Yes, I am sure." if chance % 3 else "I am not sure.")
        return _written(_prose(finding, present, chance))

    def _nearest(self, url: str) -> int | None:
        with Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) as image:
            seen = np.asarray(image.convert("L").resize((SIDE, SIDE))) / 255
        distances = ((self._films - seen) ** 2).mean(axis=(1, 2))
        return int(distances.argmin()) if distances.min() < 0.03 else None


def _film(dataset: pydicom.Dataset) -> Any:
    density = dataset.pixel_array / 4095
    return 1 - density if dataset.PhotometricInterpretation == "MONOCHROME1" else density


def _prose(finding: str | None, present: bool, chance: int) -> str:
    if finding is None:
        return ("I cannot help with that.", "This is a frontal view of the chest.")[chance % 2]
    if present:
        forms = ("Yes, there is {}.", "The film shows {}.", "Appearances suggest {}, I think.")
    else:
        forms = ("No, there is no {}.", "The film is free of {}.", "Nothing here points to {}.")
    return forms[chance % 3].format(finding)


def _written(text: str) -> dict[str, Any]:
    return {"finish_reason": "stop", "message": {"role": "assistant", "content": text}}


def _probabilities(prompt: str, present: bool) -> dict[str, Any]:
    tokens = ["Yes", "No"] if "\nA. " not in prompt else ["A", "B"]
    likely, unlikely = tokens if present else reversed(tokens)
    top = [
        {"token": likely, "logprob": math.log(0.8)},
        {"token": unlikely, "logprob": math.log(0.15)},
    ]
    return _written(likely) | {"logprobs": {"content": [{**top[0], "top_logprobs": top}]}}


@contextmanager
def serving(reader: Reader) -> Iterator[str]:
    """Serve the reader on loopback, and yield the base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            choice = reader.complete(body)
            content = json.dumps({"model": body["model"], "choices": [choice]}).encode()
            self.send_response(200 if choice else 400)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            with suppress(ConnectionError):  # an audit that is stopped hangs up
                self.wfile.write(content)

        def log_message(self, *_: Any) -> None:
            """Requests are not logged."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
