"""Seconds from a key until a screen shows its content, in a vault of over 100,000 replies.

python benchmarks/screens.py FOLDER

The first time, it fills FOLDER with drawn studies and one run of a scripted model. CPU time is the
whole process's, so it includes what a screen goes on reading in the background until then.
"""

import asyncio
import statistics
import sys
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from textual import events

from overread.core.messages import Generate, ModelHandle, NextToken, Reply
from overread.core.model_info import ScriptedInfo
from overread.core.plan import Plan
from overread.ingest.synthetic import write_cohort
from overread.services.audit import plans, running
from overread.services.audit.loading import figures_of_run
from overread.services.audit.preparing import Models
from overread.services.audit.spec import AuditSpec
from overread.services.cohorts.ingest import ingest
from overread.services.folders import Folders
from overread.vault import store
from overread_tui.app import OverreadApp

STUDIES, ROUNDS, PASSPHRASE = 4700, 3, "only drawings in here"


class Coin:
    """Says yes to one request in eight, whatever it is about."""

    def answer(self, requests, images):
        return [self.reply(request.want, hash(request) % 8 == 0) for request in requests]

    def reply(self, want, yes):
        if isinstance(want, NextToken):
            return Reply(scores=tuple(-0.2 - abs(n - (not yes)) for n in range(len(want.options))))
        assert isinstance(want, Generate)
        return Reply("Yes." if yes else "No.")

    def close(self):
        pass


def fill(folders: Folders) -> None:
    sheet = write_cohort(folders.home / "studies", STUDIES, side=64)
    vault, _ = store.create(folders.home, "bench", PASSPHRASE)
    with closing(vault):
        ingest(folders, vault, "chest", [sheet.parent / "dicom"], labels=sheet)
        info = ScriptedInfo(name="coin", identity="coin", artifact="coin", runtime="script")
        model = ModelHandle(info, Coin)
        plan = plans.with_examples(Plan(), vault.cohorts.load("chest"))
        spec = AuditSpec(cohort="chest", plan=plan)
        running.run_audit(folders, vault, spec, models=Models(model), estimate=False)


async def walk(folders: Folders, times: dict[str, list[tuple[float, float]]]) -> None:
    app = OverreadApp(folders, "bench", PASSPHRASE, theme="dark")

    def shown() -> str:
        lines = app.screen._compositor.render_strips()
        return "\n".join(strip.text for strip in lines)

    async def step(name: str, keys: str, expected: str) -> None:
        wall, cpu = time.perf_counter(), time.process_time()
        for key in keys.split():
            app.post_message(events.Key(key, key if len(key) == 1 else None))
        while expected not in shown():
            assert time.perf_counter() - wall < 300, shown()
            await asyncio.sleep(0.03)
        times[name].append((time.perf_counter() - wall, time.process_time() - cpu))

    def point_at(selector: str, wanted) -> None:
        rows = app.screen.query_one(selector)
        rows.go_to(next(n for n, item in enumerate(rows.items) if wanted(item)))
        app.screen.set_focus(rows)

    async with app.run_test(size=(160, 50)):
        while not app.inside:  # the passphrase's key derivation is slow on purpose
            await asyncio.sleep(0.01)
        await step("Home", "", "r-0001")
        await step("", "", "Network seal")
        await step("A run", "enter", "Sensitivity")
        point_at("#probes", lambda probe: probe == "reliance")
        await step("A probe", "enter", "Same with no image")
        point_at("#figures", lambda both: both[0].name == "dangerous")
        await step("A figure's cases: the first 200", "enter", "No.")
        await step("  then all of them", "", "by worst")
        await step("", "", "With no image")
        await step("A case", "enter", "▸ 1 of ")
        await step("", "escape", "by worst")
        await step("", "escape", "Main figures")
        await step("", "escape", "Criteria")
        await step("", "escape", "Cohorts")
        await step("The audit log", "l", "log.view")
        await step("  then verified", "", "unbroken")
        await step("", "escape", "Cohorts")
        await step("A cohort", "tab enter", f"{STUDIES:,} images")
        await step("  then its counts", "", "Unlabelled")


def main(home: Path) -> None:
    folders, times = Folders(home, home / "models"), defaultdict(list)
    if not home.exists():
        fill(folders)
    with closing(store.unlock(home, None, PASSPHRASE)) as vault:
        run = vault.runs.get(None)
        print(f"{run.stats.computed:,} stored replies")
        wall, cpu = time.perf_counter(), time.process_time()
        figures_of_run(vault, run)
        live = time.perf_counter() - wall, time.process_time() - cpu
    for _ in range(ROUNDS):
        asyncio.run(walk(folders, times))
    print(f"{'Median of ' + str(ROUNDS):34}  wall s  CPU s")
    for name in filter(None, times):
        wall, cpu = (statistics.median(each) for each in zip(*times[name], strict=True))
        print(f"{name:34}  {wall:6.2f}  {cpu:5.2f}")
    print(f"{'Live figures, once':34}  {live[0]:6.2f}  {live[1]:5.2f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
