"""What a cohort holds, and what was left out of it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from overread.ingest.exclusion import Reason
from overread.services import inventory
from overread.services.cohorts.listing import describe_cohort
from overread_tui.frame.page import Page
from overread_tui.frame.working import latest
from overread_tui.screens.cohorts.held import HeldScreen
from overread_tui.screens.cohorts.pairs import PairsScreen
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.rows import RowTable, TableColumn
from overread_tui.widgets.text import (
    DOUBTFUL,
    HEADING,
    MUTED,
    STRONG,
    counted,
    facts,
    joined,
    line,
    press,
    safe,
)

_FIRST_FEW = 10


class CohortScreen(Page):
    ABOUT = (
        "A case is one image of one study. A held image may show identifiers, and no model sees it "
        "until you release or mask it. The names of left-out files are not stored, since they can "
        "name patients: they are shown only straight after an ingest."
    )
    COMMAND = "overread ingest PATH --cohort NAME\noverread held list --cohort NAME"
    NEEDS: ClassVar = {"held": "image.view", "pairs": "pairs.view"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("h", "held", "Held images", tooltip="Release, mask or discard held images."),
        Binding("p", "pairs", "Pairs", tooltip="Accept or reject the confusing pairs mined here."),
        Binding("e", "excluded", "Left out", tooltip="List the files that this ingest left out."),
    ]

    def __init__(self, name: str, ingested: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.title, self._cohort, self._ingested = f"Cohort {name}", name, ingested or {}

    def body(self) -> ComposeResult:
        yield Prose(self._cohort)

    def offers(self, action: str) -> bool:
        return action != "excluded" or bool(self._ingested)

    def on_screen_resume(self) -> None:
        self._load()

    @latest
    async def _load(self) -> None:
        for each in await self.session.do(inventory.cohorts):
            if each.name == self._cohort:
                size = safe(counted(each.images, "image"), STRONG)
                self.query_one(Prose).show(line(size, safe(". Counting the labels…", MUTED)))
        counts = await self.session.do(describe_cohort, self._cohort)
        self.query_one(Prose).show(described({**self._ingested, **counts}))

    def action_held(self) -> None:
        self.go(HeldScreen(self._cohort))

    def action_pairs(self) -> None:
        self.go(PairsScreen(self._cohort))

    def action_excluded(self) -> None:
        self.go(ExcludedScreen(self._ingested["excluded"]))


class ExcludedScreen(Page):
    TITLE = "Left out"
    ABOUT = "Every file that did not become a case, with the reason."
    COMMAND = "overread ingest PATH --cohort NAME --json"

    def __init__(self, files: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        self._files = files
        self._rows = RowTable[Mapping[str, Any]](
            counted(len(files), "file"),
            (TableColumn("File", 24, grow=1), TableColumn("Because", 40, grow=1, most=70)),
            lambda file: (lambda width: _tail(file["file"], width), file["reason"].meaning),
        )

    def body(self) -> ComposeResult:
        yield self._rows

    def on_mount(self) -> None:
        self._rows.show(self._files, "No file is left out.")


def _tail(path: str, width: int) -> Content:
    return safe(path if len(path) <= width else f"…{path[1 - width :]}")


def described(summary: Mapping[str, Any]) -> Content:
    """A cohort, an ingest or a dry run."""
    return joined(filter(None, _parts(summary)), "\n\n")


def _parts(summary: Mapping[str, Any]) -> Iterator[Content]:
    images = counted(summary["images"], "image")
    if summary.get("dry_run"):
        lead = [line(safe(f"Up to {images} would be cases. ", STRONG), press("i", "ingest."))]
    else:
        new = f", {summary['added']:,} of them new" if "added" in summary else ""
        lead = [safe(f"{images} of {counted(summary['patients'], 'patient')}{new}.", STRONG)]
    if held := summary.get("held"):
        waiting = safe(f"! {counted(held, 'image')} held for review. ", DOUBTFUL)
        lead.append(line(waiting, press("h", "decide.")))
    cautions = dict.fromkeys([*summary.get("warnings", ()), *summary.get("shortcuts", ())])
    yield joined([*lead, *(safe(f"! {caution}", DOUBTFUL) for caution in cautions)])

    if findings := summary["findings"]:
        width = min(max(map(len, ["Finding", *findings])), 36)
        head = safe(
            f"{'Finding':{width}}{'Positive':>10}{'Negative':>10}{'Unlabelled':>12}", HEADING
        )
        rows = (
            f"{name[:width]:{width}}{n['positive']:10,}{n['negative']:10,}{n['unlabelled']:12,}"
            for name, n in findings.items()
        )
        yield joined([head, *rows])
    tallies = {**summary.get("groups", {}), "questions": summary.get("questions", {})}
    yield facts(
        (name.capitalize(), ", ".join(f"{kind} ({n:,})" for kind, n in found.items() if n))
        for name, found in tallies.items()
        if any(found.values())
    )
    reasons = summary.get("exclusions") or Counter(e["reason"] for e in summary.get("excluded", ()))
    if reasons:
        why = (f"{n:6,}  {Reason(reason).meaning}" for reason, n in reasons.most_common())  # type: ignore[call-arg]
        yield joined([safe("Files left out", HEADING), *why])
    yield joined(_matches(summary))


def _matches(summary: Mapping[str, Any]) -> Iterator[str]:
    asked = summary.get("question_set", {})
    if summary.get("key"):
        yield f"Rows were matched by their {summary['key']} key."
    if asked:
        yield f"Question set ({asked['format']}): {asked['read']} read, {asked['matched']} matched."
    rejected = [f"row {each['row']} ({each['reason']})" for each in asked.get("rejected", ())]
    for what, found in (
        ("Rows that match no case", summary.get("unmatched_row_numbers")),
        ("Rows taken for notes or totals", summary.get("skipped_row_numbers")),
        ("Questions that match no case", asked.get("unmatched_row_numbers")),
        ("Questions that cannot be scored", rejected),
        ("Images that no row names", summary.get("unmatched_files")),
    ):
        if found:
            few = ", ".join(map(str, found[:_FIRST_FEW])) + ", …" * (len(found) > _FIRST_FEW)
            yield f"{what}, {len(found):,}: {few}"
    if ignored := summary.get("windows_ignored"):
        yield f"Images whose window was unusable, shown over their full range: {ignored:,}"
