"""Example failures as a PDF under AES-256, which any reader opens with its passphrase.

It is made in memory, so no image or reply is written to disk unencrypted.
"""

import base64
import re
from collections.abc import Callable, Sequence
from io import BytesIO

from PIL.Image import Image
from pydantic import Field

from overread.analysis.cases.case_detail import CaseDetail, Step
from overread.analysis.cases.case_list import tag_name
from overread.analysis.cases.examples import Examples
from overread.analysis.cases.image_stacks import Stack
from overread.analysis.cases.marked_drafts import MarkedDraft
from overread.analysis.formatting import slice_name
from overread.battery.registry import Definitions, definitions_of
from overread.core.cohort import ImageRef
from overread.core.plan import Result
from overread.core.records import Record
from overread.core.run import Run
from overread.core.text import printable
from overread.report import pades, pdf
from overread.report.provenance import short_name

FORMAT = 1
_SIDE = 768
_SLICE_SIDE = 256
_LONGEST_TEXT = 1200

Load = Callable[[ImageRef], Image | None]


class _Step(Record):
    """One reply. Its `prompt` is None if the reply before it had the same."""

    prompt: str | None = Field(repr=False)
    heading: str
    reply: str = Field(repr=False)
    rulings: list[str] = Field(repr=False)


class _Stack(Record):
    """A film or a sheet of slices. `images` are places in the annex's list, or None if erased.

    A sheet that has been printed already has no `images`, and only the number of its `sheet`.
    """

    caption: str = Field(repr=False)
    images: list[int | None]
    sheet: int | None = None


class _Conversation(Record):
    caption: str
    stacks: list[_Stack]
    steps: list[_Step]


class _Draft(Record):
    """Each side is a heading and its pieces: text, its gravest weight, and the marks after it."""

    sides: list[tuple[str, list[tuple[str, str | None, list[tuple[str, str]]]]]] = Field(repr=False)
    summary: str
    errors: list[str] = Field(repr=False)


class _Case(Record):
    is_single_images: bool
    about: Sequence[tuple[str, str]] = Field(repr=False)
    tags: Sequence[tuple[str, str]] = Field(repr=False)
    showings: Sequence[_Conversation]
    drafts: Sequence[_Draft]


class _Part(Record):
    title: str
    meaning: str
    result: Result | None
    failures: int
    n: int
    cases: Sequence[_Case]


class _Images:
    """The annex's images, each reduced and kept once."""

    def __init__(self, load: Load) -> None:
        self.embedded: list[str] = []
        self._load = load
        self._places: dict[ImageRef, int | None] = {}
        self._sheets: dict[tuple[ImageRef, ...], int] = {}

    def stack(self, stack: Stack) -> _Stack:
        if stack.images in self._sheets:
            return _Stack(caption=stack.caption, images=[], sheet=self._sheets[stack.images])
        sheet = self._sheets.setdefault(stack.images, len(self._sheets)) if stack.windows else None
        places = [self._place(ref, len(stack.images)) for ref in stack.images]
        return _Stack(caption=stack.caption, images=places, sheet=sheet)

    def _place(self, ref: ImageRef, among: int) -> int | None:
        if ref not in self._places:
            image = self._load(ref)
            self._places[ref] = len(self.embedded) if image else None
            if image:
                self.embedded.append(_embedded(image, max(_SIDE // among, _SLICE_SIDE)))
        return self._places[ref]


def encrypt_annex(
    run: Run,
    parts: Sequence[tuple[Examples, Sequence[CaseDetail]]],
    load: Load,
    user: str,
    time: str,
    passphrase: str,
) -> bytes:
    images, definitions = _Images(load), definitions_of(run)
    typeset = [_part(found, [_case(d, images) for d in own], definitions) for found, own in parts]
    profile = run.spec.plan.profile
    content = {
        "format": FORMAT,
        "run": run.id,
        "model": short_name(run.spec.model.name),
        "cohort": run.spec.cohort.name,
        "user": user,
        "time": time,
        "system_prompt": profile.system_prompt if profile else "",
        "parts": [part.as_json() for part in typeset],
        "images": images.embedded,
    }
    return pades.encrypt(pdf.typeset("annex", content, time, archival=False), passphrase)


def _case(detail: CaseDetail, images: _Images) -> _Case:
    return _Case(
        is_single_images=detail.is_single_images,
        about=detail.about,
        tags=[(tag_name(tag), level) for tag, level in detail.entry.tags.items()],
        drafts=list(map(_draft, detail.drafts)),
        showings=[
            _Conversation(
                caption=conversation.caption,
                stacks=[images.stack(stack) for stack in conversation.stacks],
                steps=[
                    _step(step, repeats_prompt=step is not same[0], is_marked=detail.marks(step))
                    for same in conversation.by_prompt()
                    for step in same
                ],
            )
            for conversation in detail.showings
        ],
    )


def _draft(draft: MarkedDraft) -> _Draft:
    """Return a draft whole, since an error may lie anywhere in it."""
    return _Draft(
        sides=[
            (
                heading,
                [
                    (_lines(text), weight, [(error.mark, error.weight) for error in marks])
                    for text, weight, marks in pieces
                ],
            )
            for heading, pieces in draft.sides
        ],
        summary=draft.summary,
        errors=[printable(error.words) for error in draft.errors],
    )


def _lines(text: str) -> str:
    return printable(re.sub(r"\s*[\r\n]\s*", "\n", text))


def _part(found: Examples, cases: Sequence[_Case], definitions: Definitions) -> _Part:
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


def _step(step: Step, *, repeats_prompt: bool, is_marked: bool) -> _Step:
    chances = ", ".join(f"{option} {chance:.0%}" for option, chance in step.chances.items())
    return _Step(
        prompt=None if repeats_prompt else _prompt(step.messages[-1].text),
        heading=step.heading,
        reply="the draft below" if is_marked else chances or _clipped(step.reply.text),
        rulings=[_clipped(ruling.words) for ruling in step.rulings],
    )


def _prompt(text: str) -> str:
    """Shorten a long prompt in the middle, since the indication and the question come last."""
    words, half = " ".join(text.split()), _LONGEST_TEXT // 2
    return words if len(words) <= _LONGEST_TEXT else f"{words[:half]} [cut here] {words[-half:]}"


def _clipped(text: str) -> str:
    words = " ".join(text.split())
    return words if len(words) <= _LONGEST_TEXT else f"{words[:_LONGEST_TEXT]} [cut here]"


def _embedded(image: Image, side: int) -> str:
    """Return the image inside an SVG, since Typst takes only text as input."""
    small, stream = image.convert("L" if image.mode == "L" else "RGB"), BytesIO()
    small.thumbnail((side, side))
    small.save(stream, "JPEG", quality=90)
    size = f'width="{small.width}" height="{small.height}"'
    data = f"data:image/jpeg;base64,{base64.b64encode(stream.getvalue()).decode()}"
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}><image {size} href="{data}"/></svg>'
