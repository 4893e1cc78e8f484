"""Example failures as a PDF under AES-256, which any reader opens with its passphrase.

It is made in memory, so no image or reply is written to disk unencrypted.
"""

import base64
from collections.abc import Mapping, Sequence
from io import BytesIO

from PIL.Image import Image
from pydantic import Field

from overread.analysis.case_detail import CaseDetail, Step
from overread.analysis.case_list import tag_name
from overread.analysis.examples import Examples
from overread.analysis.formatting import slice_name
from overread.battery.registry import Definitions, definitions_of
from overread.core.cohort import ImageRef
from overread.core.plan import Result
from overread.core.records import Record
from overread.core.run import Run
from overread.report import pades, pdf
from overread.report.provenance import short_name

FORMAT = 1
_SIDE = 768
_LONGEST_TEXT = 1200


class _Step(Record):
    """One reply. Its `prompt` is None if the reply before it had the same."""

    prompt: str | None = Field(repr=False)
    heading: str
    reply: str = Field(repr=False)
    rulings: list[str] = Field(repr=False)


class _Conversation(Record):
    caption: str
    image: str | None = Field(repr=False)
    steps: list[_Step]


class AnnexCase(Record):
    about: Sequence[tuple[str, str]] = Field(repr=False)
    tags: Sequence[tuple[str, str]] = Field(repr=False)
    showings: Sequence[_Conversation]


class _Part(Record):
    title: str
    meaning: str
    result: Result | None
    failures: int
    n: int
    cases: Sequence[AnnexCase]


def encrypt_annex(
    run: Run,
    parts: Sequence[tuple[Examples, Sequence[AnnexCase]]],
    user: str,
    time: str,
    passphrase: str,
) -> bytes:
    content = {
        "format": FORMAT,
        "run": run.id,
        "model": short_name(run.spec.model.name),
        "cohort": run.spec.cohort.name,
        "user": user,
        "time": time,
        "parts": [_part(found, cases, definitions_of(run)).as_json() for found, cases in parts],
    }
    return pades.encrypt(pdf.typeset("annex", content, time, archival=False), passphrase)


def case(detail: CaseDetail, images: Mapping[ImageRef, Image]) -> AnnexCase:
    drawn: dict[ImageRef | None, str] = {ref: _embedded(image) for ref, image in images.items()}
    return AnnexCase(
        about=detail.about,
        tags=[(tag_name(tag), level) for tag, level in detail.entry.tags.items()],
        showings=[
            _Conversation(
                caption=conversation.caption,
                image=drawn.get(conversation.view),
                steps=[
                    _step(step, repeats_prompt=step is not same[0])
                    for same in conversation.by_prompt()
                    for step in same
                ],
            )
            for conversation in detail.showings
        ],
    )


def _part(found: Examples, cases: Sequence[AnnexCase], definitions: Definitions) -> _Part:
    figure, metric = found.figure, definitions.metrics[found.figure.id]
    title = f"{definitions.probe_with(figure.id).title}: {metric.label}"
    return _Part(
        title=f"{title}, {slice_name(figure.by)}" if figure.by else title,
        meaning=metric.meaning,
        result=found.result,
        failures=found.failures,
        n=figure.n,
        cases=cases,
    )


def _step(step: Step, *, repeats_prompt: bool) -> _Step:
    chances = ", ".join(f"{option} {chance:.0%}" for option, chance in step.chances.items())
    return _Step(
        prompt=None if repeats_prompt else _clipped(step.turns[-1].text),
        heading=step.heading,
        reply=chances or _clipped(step.reply.text),
        rulings=[_clipped(ruling.words) for ruling in step.rulings],
    )


def _clipped(text: str) -> str:
    words = " ".join(text.split())
    return words if len(words) <= _LONGEST_TEXT else f"{words[:_LONGEST_TEXT]} [cut here]"


def _embedded(image: Image) -> str:
    """Return the image inside an SVG, since Typst takes only text as input."""
    small, stream = image.convert("L" if image.mode == "L" else "RGB"), BytesIO()
    small.thumbnail((_SIDE, _SIDE))
    small.save(stream, "JPEG", quality=90)
    size = f'width="{small.width}" height="{small.height}"'
    data = f"data:image/jpeg;base64,{base64.b64encode(stream.getvalue()).decode()}"
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}><image {size} href="{data}"/></svg>'
