"""Exports a review as one encrypted HTML file, and imports the grades that come back.

The page is encrypted with PBKDF2-SHA256 and AES-256-GCM, since every browser has those. Inside it
is a second key, which the vault keeps, and with which the page encrypts its grades.
"""

import base64
import hashlib
import json
import secrets
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import Field

from overread.core.documents import parse_json
from overread.core.errors import OverreadError, VaultError
from overread.core.files import atomic_file
from overread.core.names import checked_name
from overread.core.progress import Progress, tracked, unwatched
from overread.core.records import Record
from overread.core.review import PageAnswer, RefusedAnswer
from overread.core.text import printable
from overread.judge.tasks.registry import REVIEW_TASKS
from overread.judge.tasks.scales import MarkOutOfTen
from overread.services.review import grading, sampling
from overread.services.review.page_images import PageImages
from overread.services.review.submissions import Submitted
from overread.vault.keys import new_recovery_key
from overread.vault.reviews import OfflinePage
from overread.vault.store import Vault

FORMAT = 1
ITERATIONS = 600_000
MOST_REPLIES = 500
MOST_MEGABYTES = 250
"""The most that a page's images may take. A browser holds the whole file in memory."""
_MOST_GRADES_BYTES = 2**20
_NONCE = 12
_SCRIPTS = ("basics.js", "grades.js", "viewer.js", "answers.js", "marking.js", "review.js")


class WrittenPage(Record):
    """A review page. `left_out` counts the replies that did not fit in it."""

    out: str
    passphrase: str = Field(repr=False)
    reviewer: str
    replies: int
    left_out: int


class Imported(Submitted):
    """A page's grades. `erased` counts those about patients who have been erased since."""

    erased: int
    refused: list[RefusedAnswer]


def export(
    vault: Vault,
    run: str | None,
    out: Path,
    reviewer: str | None = None,
    tasks: Collection[str] = (),
    progress: Progress = unwatched,
) -> WrittenPage:
    """Write what a reviewer has yet to grade. The passphrase is returned, and stored nowhere."""
    vault.require("review.export")
    reviewer = checked_name(reviewer or vault.user, "reviewer")
    with atomic_file(out) as draft, draft.open("w", encoding="utf-8") as stream:
        sampling.ensure_drawn(vault, run, tasks)
        if not (left := sampling.waiting(vault, run, reviewer, tasks)):
            raise OverreadError(
                f"{reviewer} has graded the whole sample.",
                remedy="`overread review draw --size N` extends it.",
            )
        name, passphrase = secrets.token_hex(8), new_recovery_key()[:24]  # 100 bits
        head, block = _head(name, passphrase)
        stream.write(head)
        images, items, contents = PageImages(vault, MOST_MEGABYTES * 10**6), [], []
        for drawn in tracked(left[:MOST_REPLIES], "Encrypting images", progress):
            item = grading.item_of(vault, drawn)
            if (new := images.add(item.stacks)) is None:
                break
            stream.writelines(block(*image) for image in new)
            items.append(item)
            contents.append(_content(item, images.numbers(item.stacks)))
        if not items:
            raise OverreadError(
                f"The first reply's images alone are over a page's limit of {MOST_MEGABYTES} MB.",
                remedy="Grade it in `overread tui`, which has no such limit.",
            )
        run = sampling.reviewed_run(vault, run).id
        page = vault.reviews.add_page(name, run, reviewer, [item.id for item in items])
        about = {"reviewer": reviewer, "key": _base64(page.key), "stacks": images.stacks}
        stream.write(block("items", json.dumps({**about, "items": contents}).encode()))
        stream.write('<script type="text/plain" id="end"></script>\n')
    return WrittenPage(
        out=str(out),
        passphrase=passphrase,
        reviewer=reviewer,
        replies=len(items),
        left_out=len(left) - len(items),
    )


def _content(item: grading.ReviewItem, stacks: Sequence[int]) -> dict[str, Any]:
    return {
        "task": item.task,
        "ask": item.ask,
        "context": [(heading, printable(text)) for heading, text in item.shown[:-1]],
        "heading": item.shown[-1][0],
        "passages": [(printable(text), marked) for text, marked in item.passages],
        "no_image": item.no_image,
        "answers": [(answer, printable(words)) for answer, words in item.answers.items()],
        "scale": isinstance(REVIEW_TASKS[item.task].scale, MarkOutOfTen),
        "stacks": stacks,
        "sides": [side.model_dump() for side in item.sides],
    }


def _head(page: str, passphrase: str) -> tuple[str, Callable[[str, bytes], str]]:
    """Return the page without its content, and a function that encrypts a named block of that."""
    folder, salt = resources.files(__package__) / "page", secrets.token_bytes(16)
    html, style, *scripts = (
        (folder / name).read_text("utf-8") for name in ("review.html", "review.css", *_SCRIPTS)
    )
    script = "\n".join(scripts)
    head = Template(html).substitute(
        style=style,
        script=script,
        style_hash=_base64(hashlib.sha256(style.encode()).digest()),
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        format=FORMAT,
        page=page,
        salt=_base64(salt),
        iterations=ITERATIONS,
    )
    typed = passphrase.replace("-", "").encode()
    cipher = AESGCM(hashlib.pbkdf2_hmac("sha256", typed, salt, ITERATIONS))

    def block(name: str, content: bytes) -> str:
        nonce = secrets.token_bytes(_NONCE)
        sealed = nonce + cipher.encrypt(nonce, content, f"{page} {name}".encode())
        return f'<script type="text/plain" id="{name}">{_base64(sealed)}</script>\n'

    return head, block


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def import_grades(vault: Vault, path: Path) -> Imported:
    """Store a page's grades, and list those refused. A repeat adds nothing."""
    vault.require("review.import")
    page, given = _decrypt_grades(vault, path)
    answers = {at: each for at, each in enumerate(given) if at in page.exchanges}
    for at, each in answers.items():
        answer = grading.checked_answer(vault, page.exchanges[at], each.answer, or_cannot_tell=True)
        answers[at] = each._replace(answer=answer)
    new, refused = vault.reviews.import_page(page, answers)
    return Imported(
        run=page.run,
        reviewer=page.reviewer,
        graded=len(given),
        new=new,
        erased=len(given) - len(answers),
        refused=refused,
    )


def _decrypt_grades(vault: Vault, path: Path) -> tuple[OfflinePage, list[PageAnswer]]:
    with suppress(ValueError, InvalidTag), path.open("rb") as stream:
        match parse_json(stream.read(_MOST_GRADES_BYTES), str(path)):
            case {"format": int(stated)} if stated > FORMAT:
                raise OverreadError(
                    "These grades are from a newer overread's page.",
                    remedy="Import them with that version.",
                )
            case {"format": 1, "page": str(name), "grades": str(text)} if name.isalnum():
                if (page := vault.reviews.page(name)) is None:
                    raise VaultError(
                        "These grades are from a page that this vault did not export.",
                        remedy="Import them at the site that exported it.",
                    )
                sealed, bound = base64.b64decode(text), f"{name} grades".encode()
                content = AESGCM(page.key).decrypt(sealed[:_NONCE], sealed[_NONCE:], bound)
                return page, _answers(parse_json(content, str(path)))
    raise OverreadError(
        f"{path} is not a grades file, or is damaged. Nothing was imported.",
        remedy="Give the file that the review page's Save grades button wrote.",
    )


def _answers(content: object) -> list[PageAnswer]:
    """Return each answer with its time. The first release's pages gave only the time of saving."""
    match content:
        case {"answers": list(given), "times": list(times)}:
            pass
        case {"answers": list(given), "saved": saved}:
            times = [saved] * len(given)
        case _:
            raise ValueError("The file holds no answers.")
    if not all(isinstance(time, int) and 0 <= time < 2**63 for time in times):
        raise ValueError("An answer has no valid time.")
    return [PageAnswer(str(answer), time) for answer, time in zip(given, times, strict=True)]
