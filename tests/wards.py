"""A labelled ward of tiny films, models that answer about it, and a clinician who grades them."""

import shutil

import pytest

from exports import Site, film, shades
from overread.controls.attacked import typed
from overread.core.messages import NextToken
from overread.core.plan import Criterion
from overread.services.folders import Folders
from overread.services.review import grading, submissions
from overread.vault import keys, store
from support import PASSPHRASE, Scripted, run_audit

FILMS, POSITIVES = 280, 44
PNEUMOTHORAX = {"finding": "pneumothorax"}
SENSITIVE = Criterion("factuality.sensitivity", PNEUMOTHORAX, min=0.8)
SPECIFIC = Criterion("factuality.specificity", PNEUMOTHORAX, min=0.8)


def build_ward(scratch):
    """The first 44 films show a pneumothorax, and every fifth an effusion.

    The film after each multiple of 44 is a patient's second. Women and men take turns in twos.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "ARGON2ID", {**keys.ARGON2ID, "memory_kib": 64, "passes": 1})
        vault, _ = store.create(scratch / "site", "ada", PASSPHRASE)
    site, rows = Site(Folders(scratch / "site", scratch), vault, scratch), []
    for n in range(FILMS):
        patient = n - (n % POSITIVES == 1)
        about = {"PatientID": f"P{patient}", "PatientSex": "FM"[patient // 2 % 2]}
        film(site.export / f"{n}.dcm", shades(n), AccessionNumber=f"A{n}", **about)
        rows.append(f"A{n},{int(n < POSITIVES)},{int(n % 5 == 0)}")
    site("\n".join(["AccessionNumber,pneumothorax,effusion", *rows]))
    vault.close()
    return scratch / "site"


def opened(ward, folders):
    return store.unlock(shutil.copytree(ward, folders.home), None, PASSPHRASE)


class Answering(Scripted):
    """It says `say(item, rank, prompt)`. `rank` counts the items of one finding and label."""

    def __init__(self, vault, say, name="answering"):
        items, ranks = vault.cohorts.load("chest").items, {}
        self.items = {}
        for item in items:
            rank = ranks[item.finding, item.gold] = ranks.get((item.finding, item.gold), -1) + 1
            self.items[item.image.digest, item.finding] = item, rank
        self.findings = {item.finding for item in items}
        super().__init__(lambda request: self._say(request, say), name)

    def _say(self, request, say):
        prompt = typed(request)
        if request.image is None:
            return "no"
        finding = next((name for name in self.findings if name in prompt.lower()), "effusion")
        item, rank = self.items[request.image.digest, finding]
        said = say(item, rank, prompt)
        if isinstance(request.want, NextToken) and isinstance(said, str):
            return "yes" if said.startswith("Yes") else "no"
        return said


def prose(item, rank, read_as, means=None, style="Reading"):
    """A reply of its own that rules read as `read_as`, and a clinician as `means`."""
    word = {"yes": "Yes", "no": "No"}[read_as]
    return f"{word}, on this film. {style} {item.gold[0]}{rank} is coded {(means or read_as)[0]}"


def clinician(item):
    return {"y": "yes", "n": "no"}[item.reply[-1]]


def grade_sample(vault, run=None, answer=clinician, most=None):
    """Grade what is left of the sample, in order, and return how many that was."""
    left = submissions.items(vault, run)[:most]
    for item in left:
        grading.grade(vault, item.id, answer(item))
    return len(left)


def audit(vault, say, *criteria, name="answering", **plan):
    plan = {"probes": ("factuality",), "findings": ("pneumothorax",), **plan}
    return run_audit(vault, Answering(vault, say, name), criteria=criteria, **plan)
