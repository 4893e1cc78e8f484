"""These screens fetch studies from a PACS: the form, then the job's progress and its outcome."""

from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from overread.core.errors import OverreadError
from overread.core.events import Finished, Notice
from overread.ingest.picking import Filters, RuleChoice, views_named
from overread.services.jobs import processes
from overread.services.jobs.processes import Job
from overread.services.jobs.specs import PullJob
from overread.services.pull.pulling import prepare
from overread.services.pull.spec import MoveSpec, PullSpec
from overread_tui.frame.dialogs import Confirm
from overread_tui.frame.form import Form, sends
from overread_tui.frame.page import Page
from overread_tui.frame.working import once, opens
from overread_tui.screens.cohorts.cohort import CohortScreen
from overread_tui.session import apart
from overread_tui.widgets.fields import ChoiceField, PathEntry, TextEntry
from overread_tui.widgets.panels import Meter, Prose
from overread_tui.widgets.text import MUTED, STRONG, caution, facts, joined, press, safe

_ABOUT = (
    "A pull fetches each listed study from the PACS, straight into the vault, where it meets any "
    "stored report. It runs as a process of its own, so you can leave this screen or close the "
    "terminal. Started again, it fetches only what is missing."
)
_COMMAND = "overread pull dicom://TITLE@HOST:PORT --accessions SHEET --cohort NAME"
_ONE_IMAGE, _WHOLE, _WITH_PRIORS = "as the cohort does", "whole studies", "whole studies and priors"
_GET, _MOVE = "C-GET or DICOMweb", "C-MOVE"
_MISSING, _AGAIN = "only what is missing", "everything again"
_LATEST_NOTICES = 6


class PullScreen(Form):
    """The form opens as it was last sent, so that a pull can be resumed with one key.

    With `accessions`, it opens with that list and its cohort.
    """

    TITLE = "Pull from a PACS"
    BUTTON = "Pull"
    ABOUT, COMMAND = _ABOUT, _COMMAND
    BINDINGS: ClassVar[list[BindingType]] = [sends("Pull", "Start fetching the studies.")]

    def __init__(self, cohort: str, job: Job | None, accessions: Path | None = None) -> None:
        super().__init__()
        new = PullSpec(source="", accessions=Path(), cohort=cohort)
        last = job.spec.pull if job and isinstance(job.spec, PullJob) else new
        if accessions:
            last = last.replace(accessions=accessions, cohort=cohort, accession_column=None)
        self._last, move, filters = last, last.move or MoveSpec(), last.filters

        def file(label: str, hint: str, path: Path | None, blank: str = "none") -> PathEntry:
            return PathEntry(label, hint, str(path or ""), blank=blank)

        def names(label: str, hint: str, given: tuple[str, ...], blank: str = "all") -> TextEntry:
            return TextEntry(label, hint, ",".join(given), blank=blank)

        self._source = TextEntry("PACS", "dicom://TITLE@HOST:PORT, or a DICOMweb URL.", last.source)
        self._accessions = file(
            "Accessions",
            "CSV or Excel: the accession numbers to fetch. Ctrl-O browses.",
            None if last is new else last.accessions,
            "",
        )
        self._cohort = TextEntry("Cohort", "A new or existing cohort, such as chest.", last.cohort)
        self._keep = ChoiceField(
            "Keep",
            "A new cohort keeps one image of a study. A prior is the latest earlier study of its "
            "kind.",
            (_ONE_IMAGE, _WHOLE, _WITH_PRIORS),
        )
        self._hours = TextEntry(
            "Hours", "Fetch only then, such as 19:00-07:00.", last.hours or "", blank="any"
        )
        self._rate = TextEntry("Rate", "The most studies in a minute.", f"{last.rate:.0f}")
        self._retries = TextEntry(
            "Retries", "How often to repeat a request that fails.", str(last.retries)
        )
        self._timeout = TextEntry(
            "Timeout", "The seconds for which the PACS may be silent.", f"{last.timeout:.0f}"
        )
        # It is never kept from the last pull, since going on would then start over.
        self._fetch = ChoiceField(
            "Fetch", "Everything includes what an earlier pull fetched whole.", (_MISSING, _AGAIN)
        )
        self._column = TextEntry(
            "Column", "The numbers' heading.", last.accession_column or "", blank="detected"
        )
        self._missing = file("List missing in", "A CSV file for the numbers.", last.missing)
        self._title_entry = TextEntry("Our AE title", "As the PACS knows this machine.", last.title)
        self._way = ChoiceField(
            "Retrieve by", "For C-MOVE, the PACS must have our title registered.", (_GET, _MOVE)
        )
        self._bind = TextEntry(
            "Receive on", "An address, for C-MOVE.", move.bind, blank="automatic"
        )
        self._port = TextEntry("Receiving port", "The port, for C-MOVE.", str(move.port))
        self._allow = names("Callers", "TITLE@ADDRESS, for C-MOVE.", move.allow, "the PACS")
        self._credentials = file(
            "Credentials", "For DICOMweb, a file with USER:PASSWORD or a token.", last.credentials
        )
        self._tls = ChoiceField("TLS", "For dicom://. The next three imply it.", ("off", "on"))
        self._ca = file("TLS authority", "The PACS's, in PEM.", last.tls_ca, "the system's")
        self._cert = file("TLS certificate", "This machine's, in PEM.", last.tls_cert)
        self._key = file("TLS key", "Its private key, if that is in another file.", last.tls_key)
        self._modality = names("Modalities", "Take only these: CR,DX.", filters.modalities)
        self._view = names("Views", "Take only these, such as PA or frontal.", filters.views)
        self._part = names("Body parts", "Take only these, such as CHEST.", filters.body_parts)

    def fields(self) -> ComposeResult:
        yield from (self._source, self._accessions, self._cohort, self._keep, self._hours)

    def extras(self) -> ComposeResult:
        yield from (self._fetch, self._rate, self._retries, self._timeout)
        yield from (self._column, self._missing, self._title_entry, self._way)
        yield from (self._bind, self._port, self._allow, self._credentials, self._tls, self._ca)
        yield from (self._cert, self._key, self._modality, self._view, self._part)

    def on_mount(self) -> None:
        last = self._last
        whole = _WHOLE if last.rule.whole_studies else _ONE_IMAGE
        self._keep.control.value = _WITH_PRIORS if last.priors else whole
        self._way.control.value = _MOVE if last.move else _GET
        self._tls.control.value = "on" if last.tls else "off"

    @once
    async def action_submit(self) -> None:
        spec = self._spec()
        await self.require("pull.start")
        await apart(prepare, self.folders, spec)
        job = PullJob(user=self.session.user, pull=spec)
        await self.launch(job)
        self.go(PullingScreen(), instead=True)

    def _spec(self) -> PullSpec:
        def existing(entry: PathEntry) -> Path | None:
            return path.absolute() if (path := entry.existing()) else None

        def number(entry: TextEntry, least: int, most: int, if_blank: float) -> int:
            if (given := entry.number(least)) is not None and given > most:
                raise entry.refusal("is not valid.", f"Give a number up to {most}.")
            return round(if_blank) if given is None else given

        source, accessions = self._source.required(), existing(self._accessions)
        port, missing = number(self._port, 1, 65535, MoveSpec().port), self._missing.path
        move = MoveSpec(bind=self._bind.text, port=port, allow=tuple(self._allow.names))
        views = views_named(tuple(self._view.names))
        return PullSpec(
            source=source,
            accessions=accessions or Path(self._accessions.required()),
            cohort=self._cohort.required(),
            accession_column=self._column.text or None,
            priors=self._keep.text == _WITH_PRIORS,
            again=self._fetch.text == _AGAIN,
            missing=missing.absolute() if missing else None,
            filters=Filters(tuple(self._modality.names), views, tuple(self._part.names)),
            rule=RuleChoice(whole_studies=self._keep.text != _ONE_IMAGE),
            title=self._title_entry.required(),
            move=move if self._way.text == _MOVE else None,
            credentials=existing(self._credentials),
            tls=self._tls.text == "on",
            tls_ca=existing(self._ca),
            tls_cert=existing(self._cert),
            tls_key=existing(self._key),
            rate=self._rate.number() or self._last.rate,
            hours=self._hours.text or None,
            retries=number(self._retries, 0, 100, self._last.retries),
            timeout=number(self._timeout, 1, 86_400, self._last.timeout),
        )


class PullingScreen(Page):
    TITLE = "Pull"
    ABOUT, COMMAND = _ABOUT, _COMMAND
    NEEDS: ClassVar = {"stop": "pull.stop"}
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Go on", "See the cohort, or after a failure the form. Until then, go home."),
        Binding("x", "stop", "Stop", tooltip="Stop the pull. What has come is kept."),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._pulled: str | None = None
        self._ended: Job | None = None

    def body(self) -> ComposeResult:
        yield Meter()
        yield Prose("Studies")

    def on_mount(self) -> None:
        self.query_one(Meter).start("Starting")
        self._poll = self.set_interval(0.5, self._check_job)

    def offers(self, action: str) -> bool:
        return action != "stop" or not self._ended

    @once
    async def _check_job(self) -> None:
        job = await apart(processes.latest, self.folders, "pull") or Job(None)
        spec = job.spec.pull if isinstance(job.spec, PullJob) else None  # None if from a shell
        meter, prose = self.query_one(Meter), self.query_one(Prose)
        about = facts([("PACS", spec.source), ("Cohort", spec.cohort)] if spec else [])
        notices = [event for event in job.events if isinstance(event, Notice)]
        if job.pid:
            meter(*job.progress or ("Starting", 0, 0))
            note = safe("It goes on if you leave this screen, or close the terminal.", MUTED)
            return prose.show(joined([about, "", *map(_shown, notices[-_LATEST_NOTICES:]), note]))
        self._poll.stop()
        meter.stop()
        self._ended = job
        self.refresh_bindings()
        lines: list[Content | str] = [about, ""]
        if spec and (finished := job.last(Finished)):
            self._pulled = spec.cohort
            lines += [safe(line, STRONG) for line in finished.lines]
        lines += [_shown(notice) for notice in notices if notice.is_warning]
        after = press("enter", "see the cohort." if self._pulled else "start it again.")
        prose.show(joined([*lines, "", after]))
        if job.failure or not self._pulled:
            raise job.failure or OverreadError(
                "The pull has stopped.", remedy="What came is kept. Start it again to go on."
            )

    @once
    async def action_stop(self) -> None:
        if await self.app.push_screen_wait(Confirm("Stop?", "What has come is kept.")):
            await apart(processes.stop, self.folders, "pull")

    def action_open(self) -> None:
        if self._pulled:
            self.go(CohortScreen(self._pulled), instead=True)
        elif self._ended:
            self.go(PullScreen("", self._ended), instead=True)
        else:
            self.shell.go_home()


def _shown(notice: Notice) -> Content:
    return caution(notice.text) if notice.is_warning else safe(notice.text)
