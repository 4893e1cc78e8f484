import subprocess

import pytest

from overread.core.errors import OverreadError
from overread.core.plan import Criterion
from overread.services.reports.annex import write_annex
from overread.vault import store
from overread.vault.roles import Refused
from support import PASSPHRASE, Scripted, faithful, run_audit

EFFUSION = {"probes": ("factuality",), "findings": ("effusion",)}


@pytest.mark.slow
def test_the_annex_shows_failures_only_to_its_passphrase(chest, vault, overread):
    limits = (Criterion("factuality.sensitivity", {"finding": "effusion"}, min=0.8),)
    reply = 'No. Mr Thistlewick has clear lungs #panic("x") 肺'
    run_audit(vault, Scripted(lambda _: reply), criteria=limits, **EFFUSION)
    made = overread.json("annex", "--out", "annex.pdf", "--examples", 2)
    path = overread.scratch / "annex.pdf"

    def tool(name, passphrase, *arguments):
        command = [name, "-upw", passphrase, *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=overread.scratch)

    text = " ".join(tool("pdftotext", made["passphrase"], path, "-").stdout.split())
    assert text.count('No. Mr Thistlewick has clear lungs #panic("x") �') == made["examples"] == 2
    assert "Failures: 8 of 8. Shown: 2." in text
    assert "Specificity" not in text
    assert tool("pdfimages", made["passphrase"], "-list", path).stdout.count("64    64") == 2
    assert "AES-256" in tool("pdfinfo", made["passphrase"], path).stdout
    assert tool("pdftotext", "", path, "-").returncode != 0
    assert not any(clear in path.read_bytes() for clear in (b"JFIF", b"Example failures"))
    assert path.stat().st_mode & 0o077 == 0
    assert [path for path in overread.temporary.rglob("*") if path.is_file()] == []

    entry = list(vault.log.entries())[-1]
    assert (entry.action, len(entry.detail["subjects"])) == ("annex.export", 2)
    assert made["passphrase"] not in str(entry)


def test_it_needs_a_failure_and_a_signer(chest, vault, folders, tmp_path):
    run_audit(vault, Scripted(faithful(chest)), **EFFUSION)
    with pytest.raises(OverreadError, match="no stored failure"):
        write_annex(vault, None, tmp_path / "annex.pdf")
    vault.users.add("eve", ["auditor"], PASSPHRASE)
    auditor = store.unlock(folders.home, "eve", PASSPHRASE)
    with pytest.raises(Refused):
        write_annex(auditor, None, tmp_path / "annex.pdf")
    auditor.close()
    assert list(tmp_path.glob("*annex*")) == []
