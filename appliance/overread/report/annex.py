"""Example failures as a PDF under AES-256, which any reader opens with its passphrase.

It is made in memory, so no image or reply lies in the clear.
"""

import base64
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

from PIL.Image import Image

from overread.analysis.case_detail import CaseDetail, Step
from overread.analysis.case_list import tag_name
from overread.analysis.examples import Examples
from overread.analysis.formatting import slice_name
from overread.battery.registry import metrics, probes
from overread.core.cohort import ImageRef
from overread.core.run import Run
from overread.report import pades, pdf
from overread.report.provenance import short_name

FORMAT = 1
_SIDE = 768
_LONGEST_TEXT = 1200


def encrypt_annex(
    run: Run,
    parts: Sequence[tuple[Examples, Sequence[Mapping[str, Any]]]],
    user: str,
    time: str,
    passphrase: str,
) -> bytes:
    content = {
        "format": FORMAT,
        "run": run.id,
        "model": short_name(run.spec.model["name"]),
        "cohort": run.spec.cohort["name"],
        "user": user,
        "time": time,
        "parts": [_part(found, cases) for found, cases in parts],
    }
    return pades.encrypt(pdf.typeset("annex", content, time, archival=False), passphrase)


def case(looked: CaseDetail, images: Mapping[ImageRef, Image]) -> dict[str, Any]:
    drawn: dict[ImageRef | None, str] = {view: _embedded(image) for view, image in images.items()}
    return {
        "about": looked.about,
        "tags": [(tag_name(tag), level) for tag, level in looked.entry.tags.items()],
        "showings": [
            {
                "caption": showing.caption,
                "image": drawn.get(showing.view),
                "steps": list(map(_step, showing.steps)),
            }
            for showing in looked.showings
        ],
    }


def _part(found: Examples, cases: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    figure, metric = found.figure, metrics()[found.figure.id]
    title = f"{probes()[figure.id.partition('.')[0]].title}: {metric.label}"
    return {
        "title": f"{title}, {slice_name(figure.by)}" if figure.by else title,
        "meaning": metric.meaning,
        "result": found.result,
        "failures": found.failures,
        "n": figure.n,
        "cases": cases,
    }


def _step(step: Step) -> dict[str, Any]:
    chances = ", ".join(f"{option} {chance:.0%}" for option, chance in step.chances.items())
    return {
        "prompt": _clipped(step.turns[-1].text),
        "heading": step.heading,
        "reply": chances or _clipped(step.reply.text),
        "rulings": [_clipped(ruling.words) for ruling in step.rulings],
    }


def _clipped(text: str) -> str:
    words = " ".join(text.split())
    return words if len(words) <= _LONGEST_TEXT else f"{words[:_LONGEST_TEXT]} [cut here]"


def _embedded(image: Image) -> str:
    """Typst takes only text as input, so the picture goes inside an SVG."""
    small, stream = image.convert("L" if image.mode == "L" else "RGB"), BytesIO()
    small.thumbnail((_SIDE, _SIDE))
    small.save(stream, "JPEG", quality=90)
    size = f'width="{small.width}" height="{small.height}"'
    data = f"data:image/jpeg;base64,{base64.b64encode(stream.getvalue()).decode()}"
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}><image {size} href="{data}"/></svg>'
