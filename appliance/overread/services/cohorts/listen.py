"""This module stores images that arrive over the network straight into a cohort."""

import hashlib
import io
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from overread.core.errors import OverreadError
from overread.core.instance import Identity, ImageKind
from overread.core.names import checked_name
from overread.core.progress import Progress, unwatched
from overread.core.study_report import ReportSettings
from overread.ingest.exclusion import Excluded, Reason, RejectionNote, StructuredReport
from overread.ingest.images.render import Picture
from overread.ingest.picking import Filters, RuleChoice
from overread.ingest.receiver import ReceiverAddress, StoreStatus, receiving
from overread.ingest.reports.reading import versions_in
from overread.ingest.scan import read_dicom, read_dicom_slices
from overread.ingest.sheets.joining import identify, image_pseudonym
from overread.services.cohorts.ingest_warnings import about_cases
from overread.services.cohorts.intake import Intake, Rendered, resolve_rule
from overread.services.cohorts.reports.summary import count_reports
from overread.services.cohorts.reports.taking import take_versions
from overread.services.cohorts.volumes import add_slices, settle
from overread.vault.store import Vault

# These are reported to the sender as failures, since an undamaged copy might be accepted. The
# other reasons are the site's own choice.
FAULTS = {
    *(Reason.NOT_DICOM, Reason.TRUNCATED, Reason.UNDECODABLE, Reason.UNSUPPORTED_SYNTAX),
    *(Reason.TOO_LARGE, Reason.UID_CONFLICT),
}


@dataclass(slots=True)
class ReceiverSession:
    """A session stores what a receiver gets.

    `outcomes` counts what became of each object: `stored`, `report`, or why it is neither.
    """

    intake: Intake
    filters: Filters
    notify: Callable[[str], None]
    port: int = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    windows_ignored: int = 0
    _counting: threading.Lock = field(default_factory=threading.Lock)

    def store(self, content: bytes) -> StoreStatus:
        """Store one object. The status is success only once the vault has it."""
        try:
            outcome = self.keep(content)
        except OverreadError as error:
            self._count("failed", f"Not stored. {error.cause} {error.remedy}")
            return StoreStatus.OUT_OF_RESOURCES
        self._count(outcome, outcome)
        return StoreStatus.CANNOT_UNDERSTAND if outcome in FAULTS else StoreStatus.SUCCESS

    def keep(self, content: bytes) -> str:
        """Store one object, and return its outcome. Raise if the vault cannot be written."""
        vault = self.intake.vault
        try:
            return self._take(content)
        except Excluded as exclusion:
            file = vault.pseudonym("file", hashlib.sha256(content).hexdigest())
            vault.exclusions.record(self.intake.cohort, [(file, exclusion.reason)])
            return exclusion.reason

    def finish(self, progress: Progress = unwatched) -> None:
        """Work out what depends on whole studies and patients, now that no more will come."""
        intake = self.intake
        settle(intake, progress)
        self.warnings = list(about_cases(intake, intake.vault.cohorts.instances(intake.cohort)))
        if reports := count_reports(intake.vault, intake.cohort):
            self.warnings += reports.warnings()

    def log_refusal(self, title: str, address: str) -> None:
        self.intake.vault.log.record("listen.refuse", address=address)
        self.notify(f"Refused {title!r} at {address}: it is not on the allow-list.")

    def _take(self, content: bytes) -> str:
        intake = self.intake
        vault = intake.vault
        try:
            if intake.rule.whole_studies and (outcome := self._take_slices(content)):
                return outcome
            header, picture = read_dicom(io.BytesIO(content), intake.rule.position)
        except RejectionNote as note:
            intake.withdraw(image_pseudonym(uid, vault.pseudonym) for uid in note.uids)
            raise
        except StructuredReport as report:
            if not (versions := versions_in(report.dataset)):
                raise
            with vault.cohorts.transaction():
                settings = vault.study_reports.settings(intake.cohort) or ReportSettings()
                added = take_versions(vault, intake.cohort, settings, versions)
            return "report" if added else Reason.DUPLICATE
        if not self.filters.admit(header):
            raise Excluded(Reason.FILTERED)
        identity = identify(header, "", "", vault.pseudonym)
        if reason := intake.rule.reason_against(header.place):
            self._leave_out(identity, header.place.kind, picture)
            raise Excluded(reason)
        image = Rendered.of(header, picture)
        # More of the study may follow, so each image is kept, and the case is picked anew.
        with vault.cohorts.transaction():
            if not (is_withdrawn := vault.exclusions.is_withdrawn(intake.cohort, identity.uid)):
                instance, new = intake.add(header, identity, image)
                intake.pick_anew(identity)
                if new:
                    intake.mark_pending(identity)
        if is_withdrawn:
            self._leave_out(identity, ImageKind.REJECTED, picture)
            raise Excluded(Reason.REJECTED)
        if not new:
            return Reason.DUPLICATE
        self.windows_ignored += image.window_ignored
        return Reason.BURNED_IN if instance.hold else "stored"

    def _take_slices(self, content: bytes) -> str | None:
        """Store a file that can be part of a volume, at a cost that its study does not raise."""
        header, frames = read_dicom_slices(io.BytesIO(content), self.intake.rule.series)
        if not frames:
            return None
        if not self.filters.admit(header):
            raise Excluded(Reason.FILTERED)
        identity = identify(header, "", "", self.intake.vault.pseudonym)
        reason = add_slices(self.intake, header, identity, frames)
        if reason and reason is not Reason.DUPLICATE:
            raise Excluded(reason)
        return reason or (Reason.BURNED_IN if any(e.slice.hold for e in frames) else "stored")

    def _leave_out(self, identity: Identity, kind: ImageKind, picture: Picture) -> None:
        """Note the study of an image that cannot be a case, and bar the image if it is stored."""
        cohorts, cohort = self.intake.vault.cohorts, self.intake.cohort
        with cohorts.transaction():
            if self.intake.shows(identity.uid, picture):
                self.intake.bar(identity.uid, kind)
            self.intake.vault.exclusions.note_undiagnostic(cohort, [identity.study])

    def _count(self, outcome: str, line: str) -> None:
        with self._counting:
            self.outcomes[outcome] += 1
            self.notify(f"{self.outcomes.total()}: {line}")


@contextmanager
def listening(
    vault: Vault,
    cohort: str,
    endpoint: ReceiverAddress,
    *,
    filters: Filters | None = None,
    rule: RuleChoice | None = None,
    notify: Callable[[str], None] = lambda line: None,
) -> Iterator[ReceiverSession]:
    """Receive until the block ends. Other commands can use the cohort meanwhile."""
    checked_name(cohort, "cohort")
    intake = Intake(vault, cohort, resolve_rule(vault, cohort, rule or RuleChoice()))
    listener = ReceiverSession(intake, filters or Filters(), notify)
    settings = {
        "callers": [f"{caller.title}@{caller.network or 'any'}" for caller in endpoint.callers],
        "tls": endpoint.certificate is not None,
    }
    with ExitStack() as serving:
        # A port that cannot be opened leaves no cohort, and no image can come before the cohort.
        with vault.log.change("listen.start", cohort=cohort, **settings):
            vault.cohorts.create(cohort, intake.rule)
            listener.port = serving.enter_context(
                receiving(endpoint, listener.store, listener.log_refusal)
            )
        yield listener
    listener.finish()
    for warning in listener.warnings:
        notify(f"Warning: {warning}")
    vault.log.record("listen.stop", cohort=cohort, outcomes=listener.outcomes)
