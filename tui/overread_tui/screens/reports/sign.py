"""These screens sign a run's report or a monitoring report, and countersign one."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Select, Static

from overread.analysis.monitoring.record import Monitoring
from overread.analysis.monitoring.sentences import STATUS_WORDS
from overread.analysis.overview.words import several
from overread.analysis.results import Results
from overread.core.errors import OverreadError
from overread.report.attestation import (
    OF_MONITORING,
    as_reason,
    meanings_for,
    meanings_for_a_run,
    needs_a_reason,
)
from overread.report.signed_report import Heading, SignedReport
from overread.vault import store
from overread_tui.frame.form import Form, sends
from overread_tui.frame.working import once
from overread_tui.screens.reports.signed import SignedScreen
from overread_tui.session import apart
from overread_tui.widgets.fields import ChoiceField, PathEntry, TextEntry
from overread_tui.widgets.text import MUTED, badge, line, safe

if TYPE_CHECKING:
    from overread.services.reports.signatures import Signing


class _SigningForm(Form):
    BUTTON = "Sign"
    ABOUT = (
        "A report holds aggregates only, and never replaces a folder. Your name, the time, what "
        "you mean and the audit log's head are bound into it. You give your passphrase again "
        "because a signature is a personal act."
    )
    BINDINGS: ClassVar[list[BindingType]] = [sends("Sign", "Write the report, and sign it.")]

    def __init__(self, out: Path, verdict: str, meanings: Sequence[str]) -> None:
        super().__init__()
        self._verdict = verdict
        self._meaning = ChoiceField(
            "I have", "What your signature means. Enter lists them.", meanings
        )
        self._is_monitoring = "approved" not in meanings
        why = (
            "What you decide" if self._is_monitoring else "Why you approve a run that did not pass"
        )
        self._reason = TextEntry("Because", f"{why}. It is signed, and printed on page 1.")
        self._reason.display = self._is_monitoring
        self._conditions = TextEntry("Conditions", "Separate them with semicolons.", blank="none")
        self._date = TextEntry(
            "Review by", "When to review the decision again: YYYY-MM-DD.", blank="no date"
        )
        self._certificate = PathEntry(
            "Certificate",
            "Your certificate from the site's authority, with its chain.",
            blank="self-signed",
        )
        self._out = PathEntry("Into folder", "A new or empty folder.", str(out), folders=True)
        self._secret = TextEntry("Passphrase", "Type your passphrase again to sign.", secret=True)

    @property
    def at_stake(self) -> str:
        return "The report may still get signed." if self.busy("action_submit") else ""

    def statement(self) -> ComposeResult:
        yield from (self._meaning, self._reason, self._conditions, self._date)
        yield from (self._certificate, self._out, self._secret)

    def on_select_changed(self, event: Select.Changed) -> None:
        is_needed = needs_a_reason(self._meaning.text, self._verdict)
        self._reason.display = is_needed or self._is_monitoring

    def write(self, vault: store.Vault, out: Path, stated: "Signing") -> SignedReport:
        raise NotImplementedError

    @once
    async def action_submit(self) -> None:
        is_needed = needs_a_reason(self._meaning.text, self._verdict)
        reason = as_reason(self._reason.text) if is_needed or self._is_monitoring else None
        if is_needed and not reason:
            self._reason.control.focus()
            raise OverreadError(
                "This run did not pass, so an approval needs a reason.",
                remedy="Say why you approve it all the same.",
            )
        self._out.required()
        out, certificate = Path(self._out.path or ""), self._certificate.existing()
        stated = self._meaning.text, self._conditions.text.split(";"), self._date.text or None
        self._secret.required()
        passphrase, user = self._secret.take(), self.session.user

        def sign() -> SignedReport:
            from overread.services.reports import signatures  # Typst takes a second to load

            with closing(store.unlock(self.folders.home, user, passphrase)) as vault:
                chain = [certificate] if certificate else []
                return self.write(vault, out, signatures.Signing(*stated, chain, reason))

        self.show_message(safe("Typesetting and signing…", MUTED))
        self._secret.control.focus()
        await self.announce(SignedScreen(await apart(sign), out, checked=False), instead=True)


class SignScreen(_SigningForm):
    TITLE = "Sign the report"
    COMMAND = "overread report RUN --out DIR --meaning approved --reason TEXT"

    def __init__(self, results: Results) -> None:
        meanings = meanings_for_a_run(results.run.spec.monitors)
        super().__init__(Path.cwd() / f"report-{results.run.id}", results.verdict, meanings)
        self._results = results
        self._earlier = TextEntry(
            "Compare with", "An earlier run's id, to add a comparison.", blank="no run"
        )

    def fields(self) -> ComposeResult:
        run = self._results.run
        about = f"Run {run.id}: {run.spec.model.name} on {run.spec.cohort.name}.  "
        state = "" if self._results.complete else line("  ", badge("incomplete"))
        yield Static(line(about, badge(self._results.verdict), state), classes="intro")
        *first, out, secret = self.statement()
        yield from (*first, self._earlier, out, secret)

    def write(self, vault: store.Vault, out: Path, stated: "Signing") -> SignedReport:
        from overread.services.reports import signatures

        return signatures.write(
            vault, self._results.run.id, out, stated, self._earlier.text or None
        )


class SignMonitoringScreen(_SigningForm):
    TITLE = "Sign the report"
    COMMAND = "overread monitor BASELINE RUN... --out DIR"

    def __init__(self, monitoring: Monitoring) -> None:
        latest = (monitoring.baseline, *monitoring.periods)[-1]
        out = Path.cwd() / f"monitoring-{monitoring.baseline.run}-{latest.last or latest.run}"
        super().__init__(out, STATUS_WORDS[monitoring.status], OF_MONITORING)
        self._monitoring = monitoring

    def fields(self) -> ComposeResult:
        found = self._monitoring
        about = f"{several(len(found.periods), 'period')} against run {found.baseline.run}.  "
        no_approval = safe("  This approves nothing.", MUTED)
        yield Static(line(about, badge(self._verdict), no_approval), classes="intro")
        yield from self.statement()

    def write(self, vault: store.Vault, out: Path, stated: "Signing") -> SignedReport:
        from overread.services.reports import signatures

        return signatures.write_monitoring(vault, self._monitoring, out, stated)


class CountersignScreen(_SigningForm):
    TITLE = "Countersign"
    COMMAND = "overread countersign DIR --out DIR --meaning approved --reason TEXT"

    def __init__(self, folder: Path, trusted: list[str], heading: Heading) -> None:
        beside = folder.resolve().with_name(f"{folder.resolve().name}-countersigned")
        super().__init__(beside, heading.outcome, meanings_for(heading))
        self._folder, self._trusted = folder, trusted

    def fields(self) -> ComposeResult:
        about = f"The report in {self._folder} stays as it is.  "
        yield Static(line(about, badge(self._verdict)), classes="intro")
        yield from self.statement()

    def write(self, vault: store.Vault, out: Path, stated: "Signing") -> SignedReport:
        from overread.services.reports import signatures

        return signatures.countersign(vault, self._folder, out, stated, self._trusted)
