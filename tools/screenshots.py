"""Takes the manual's screenshots, from the site folder that `overread demo` made.

PYTHONPATH=tests python tools/screenshots.py [overread-demo]

It works on a copy of the vault, refuses any site but the demo's, and needs Chromium. The picture of
monitoring is of a scripted model on made-up months, and with no folder it is the only one taken.
"""

import asyncio
import io
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright
from textual.pilot import Pilot

from monitored_site import reading, write_month
from overread.core.plan import Criterion, Plan
from overread.services import demo
from overread.services.cohorts.ingest import ingest
from overread.services.folders import Folders
from overread.services.reports import signatures
from overread.vault import store
from overread_tui.app import OverreadApp
from overread_tui.widgets.rows import RowTable
from support import PASSPHRASE

OUT = Path(__file__).parents[1] / "docs" / "pictures"
SIZE, PIXELS_WIDE, COLOURS = (120, 36), 1200, 256
STUDIES_A_MONTH, MISSES = 100, (2, 3, 2, 5, 4, 7, 12, 17, 21)


async def press(pilot: Pilot, *keys: str) -> None:
    """Press each key, and wait for all the work that it starts."""
    for key in keys or [None]:
        await pilot.press(*filter(None, [key]))
        for _ in range(2):
            await pilot.pause(0.2)
            while any(not worker.is_finished for worker in pilot.app.workers):
                await pilot.pause(0.05)


async def open_row(pilot: Pilot, selector: str, wanted) -> None:
    rows = pilot.app.screen.query_one(selector, RowTable)
    rows.focus()
    rows.go_to(next((n for n, item in enumerate(rows.items) if wanted(item)), 0))
    await press(pilot, "enter")


async def screens(folders: Folders, passphrase: str) -> dict[str, str]:
    user = store.key_ring(folders.home).user(None)
    app, taken = OverreadApp(folders, user, passphrase, theme="dark"), {}
    async with app.run_test(size=SIZE) as pilot:
        await press(pilot)
        await press(pilot)
        await open_row(pilot, "#runs", lambda run: run.model == demo.MODEL)
        taken["verdict"] = app.export_screenshot(simplify=True)
        await open_row(pilot, "#probes", lambda probe: probe == "reliance")
        taken["quadrants"] = app.export_screenshot(simplify=True)
        await open_row(pilot, "#figures", lambda both: both[0].name == "dangerous")
        await press(pilot, "enter")
        taken["case"] = app.export_screenshot(simplify=True)
    return taken


def site_in_decline(scratch: Path) -> Folders:
    """Make a site whose model misses more and more pneumothoraces."""
    folders = Folders(scratch / "site", scratch / "models")
    vault, _ = store.create(folders.home, "ada", PASSPHRASE)
    limits = (
        Criterion("factuality.sensitivity", {"finding": "pneumothorax"}, min=0.8),
        Criterion("factuality.specificity", {"finding": "pneumothorax"}, min=0.8),
        Criterion("factuality.abstention", max=0.1),
    )
    for month, misses in enumerate(MISSES, 1):
        name = f"2026-{month:02}"
        write_month(scratch, name, name, STUDIES_A_MONTH)
        ingest(folders, vault, name, [scratch / name], labels=scratch / f"{name}.csv")
        if month > 1:
            reading(vault, name, misses, "scripted-model", monitors="r-0001")
            continue
        reading(
            vault,
            name,
            misses,
            "scripted-model",
            plan=Plan(probes=("factuality",), criteria=limits),
        )
        signatures.write(vault, None, scratch / "report", signatures.Signing("approved"))
    vault.close()
    return folders


async def monitoring(folders: Folders) -> str:
    app = OverreadApp(folders, "ada", PASSPHRASE, theme="dark")
    async with app.run_test(size=SIZE) as pilot:
        await press(pilot)
        await press(pilot)
        await press(pilot, "m")
        return app.export_screenshot(simplify=True)


def as_png(svg: str, page) -> Image.Image:
    """Render a screenshot in a locally installed font, since the SVG would download its own."""
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code", "DejaVu Sans Mono")
    # A glyph does not fill its cell, so a half block is drawn as the rectangle that it stands for.
    svg = re.sub(
        r'<text class="([^"]+)" x="([\d.]+)" y="([\d.]+)" textLength="([\d.]+)"[^>]*>▀+</text>',
        lambda m: (
            f'<rect class="{m[1]}" x="{m[2]}" y="{float(m[3]) - 18.5}" width="{m[4]}" '
            'height="12.3" shape-rendering="crispEdges"/>'
        ),
        svg,
    )
    page.set_content(f'<body style="margin:0;background:#292929">{svg}</body>')
    return Image.open(io.BytesIO(page.locator("svg").screenshot())).convert("RGB")


def of_the_demo(site: Path) -> dict[str, str]:
    if not (site / "DEMO.txt").is_file():
        sys.exit(f"{site} is not the demo's folder, so its screens could show patients.")
    with tempfile.TemporaryDirectory() as scratch:
        for file in (site / store.KEYS, *site.glob(f"{store.DATABASE}*")):
            shutil.copy(file, scratch)
        passphrase = (site / demo.PASSPHRASE).read_text().partition("\n")[0]
        return asyncio.run(screens(Folders(Path(scratch), Path(scratch, "models")), passphrase))


def main(site: Path | None = None) -> None:
    os.environ.pop("NO_COLOR", None)
    taken = of_the_demo(site) if site else {}
    with tempfile.TemporaryDirectory() as scratch:
        taken["monitoring"] = asyncio.run(monitoring(site_in_decline(Path(scratch))))
    OUT.mkdir(exist_ok=True)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": PIXELS_WIDE, "height": 400})
        for name, svg in taken.items():
            picture = as_png(svg, page).quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=2)
            picture.save(path := OUT / f"{name}.png", optimize=True)
            print(f"{path}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
