"""The form that builds a plan, and the way from an export to a signed pass through it."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from exports import film, shades
from loopback import completion, servers
from overread.services.audit import plans
from overread.services.jobs import processes as jobs
from support import PASSPHRASE

FILMS = 60


@pytest.fixture(autouse=True)
def in_a_scratch_folder(folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for kind in jobs.KINDS:
        jobs.stop(folders, kind)


def export():
    """Every second film has a pneumothorax, which makes its upper half the brighter."""
    rows = ["AccessionNumber,pneumothorax"]
    for n in range(FILMS):
        density, has_it = shades(n) / 4, n % 2
        density[slice(12) if has_it != (n in (0, 2)) else slice(12, None)] += 0.7
        about = {"PatientSex": "FM"[n // 2 % 2], "AccessionNumber": f"A{n}"}
        film(Path(f"export/{n}.dcm"), density, **about)
        rows.append(f"A{n},{has_it}")
    Path("labels.csv").write_text("\n".join(rows))


def reader(asked):
    """It is right about 58 of the 60 films, since two look like a pneumothorax and are none."""
    parts = [p for m in asked["messages"] if isinstance(m["content"], list) for p in m["content"]]
    for url in (part["image_url"]["url"] for part in parts if "image_url" in part):
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))
        upper, lower = np.array_split(pixels, 2)
        return completion("Yes" if upper.mean() > lower.mean() else "No")
    return completion("No")


async def test_the_form_keeps_what_was_adopted_and_refuses_a_bad_limit(tui, chest):
    async with tui() as user:
        await user.sees("chest 16")
        await user.press("a")
        await user.sees("Cohort chest")
        await user.press("ctrl+n")
        await user.sees("Use flagging findings", "Sensitivity 80%", "cardiomegaly, effusion")
        await user.press("down")
        await user.fill("effusion", "8%", "90")
        await user.press("ctrl+s")
        await user.sees("Sensitivity is not a share")
        await user.type("90%")
        await user.press("ctrl+s")
        await user.sees("Adopt these limits?", "in 8% of patients")
        await user.press("n")
        assert not Path("plan-chest.toml").exists()
        await user.press("ctrl+s")
        await user.sees("Adopt these limits?")
        await user.press("y")
        await user.sees("Weights is needed")
        await user.press("ctrl+n")
        await user.sees("Sensitivity 90%", "Prevalence effusion=8%")
    plan = plans.read_plan(Path("plan-chest.toml"))
    assert (plan.adopted, plan.findings, plan.limits["sensitivity"]) == (True, ("effusion",), 0.9)


@pytest.mark.slow
async def test_an_export_becomes_a_signed_pass_with_one_audit_and_no_editor(tui, vault):
    export()
    with servers() as start:
        async with tui() as user:
            await user.sees("Press i to ingest")
            await user.press("i")
            await user.fill("export", "labels.csv", "", "", "chest")
            await user.press("enter")
            await user.sees("finding pneumothorax")
            await user.press("i")
            await user.sees("60 images of 60 patients")
            await user.press("escape", "a")
            await user.sees("Cohort chest")
            await user.type("a local server…")
            await user.press("down")
            await user.fill(start(reader).url, "reader")
            await user.press("ctrl+e", *["down"] * 5)
            await user.type("factuality,fairness,swap")  # the exploratory probes only take time
            await user.press("ctrl+n")
            await user.sees("Sensitivity 80%", "Findings pneumothorax")
            await user.press("down", "down")
            await user.fill("2%", "", "75%")
            await user.press("ctrl+s")
            await user.sees("Adopt these limits?")
            await user.press("y")
            await user.sees("criteria can be decided")
            await user.press("enter")
            await user.sees("r-0001", "✓ PASS")
            await user.press("s")
            await user.sees("Sign the report")
            await user.type("approved")
            await user.press(*["down"] * 6)
            await user.fill(PASSPHRASE)
            await user.press("enter")
            await user.sees("Signed by ada", "Meaning approved", "PASS")
    report = json.loads(Path("report-r-0001/report.json").read_text())
    assert (report["verdict"], len(vault.runs.all())) == ("pass", 1)
