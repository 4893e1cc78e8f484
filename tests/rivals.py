"""A small ward with views and sexes, on which several scripted models are audited."""

import pytest

from exports import Site, film
from overread.services.folders import Folders
from overread.vault import keys, store
from support import PASSPHRASE

FILMS = 96


def build_rivals_ward(scratch):
    """Every other film shows a pneumothorax, and every third pair an effusion.

    The first half are AP. Each patient has one film, but for the last two films, which share one.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "ARGON2ID", {**keys.ARGON2ID, "memory_kib": 64, "passes": 1})
        vault, _ = store.create(scratch / "site", "ada", PASSPHRASE)
    site, rows = Site(Folders(scratch / "site", scratch), vault, scratch), []
    for n in range(FILMS):
        patient = min(n, FILMS - 2)
        film(
            site.export / f"{n}.dcm",
            AccessionNumber=f"ACC70{n:03}",
            PatientID=f"MRN55{patient:03}",
            PatientName="Thistlewick^Odile",
            PatientSex="FM"[patient // 2 % 2],
            ViewPosition="AP" if n < FILMS // 2 else "PA",
        )
        rows.append(f"ACC70{n:03},{n % 2},{int(n // 2 % 3 == 0)}")
    site("\n".join(["AccessionNumber,pneumothorax,effusion", *rows]))
    vault.close()


def erring(wrong):
    """Return a script for `wards.audit` that is right, except where `wrong(item, rank)`."""
    return lambda item, rank, _: "no" if (item.gold == "yes") == bool(wrong(item, rank)) else "yes"
