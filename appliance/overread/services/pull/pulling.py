"""This module runs a pull, for the command and for the UI's job alike."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from overread.core.errors import OverreadError
from overread.core.events import Listener, Notice, Progressed, ignore_events, progress_to
from overread.core.hashing import canonical
from overread.core.instance import QuarantineReason
from overread.core.names import checked_name
from overread.ingest.exclusion import Reason
from overread.ingest.pacs.archive import Archive, is_literal
from overread.ingest.pacs.pacing import Hours, Pacer
from overread.ingest.pacs.peer import Peer
from overread.ingest.sheets.accessions import Accession, read_accessions
from overread.ingest.sheets.table import Where
from overread.sandbox import egress
from overread.services.cohorts.annotations import Annotations
from overread.services.cohorts.ingest import ingest
from overread.services.cohorts.intake import Intake, resolve_rule
from overread.services.cohorts.listen import ReceiverSession
from overread.services.cohorts.listing import count_cohort
from overread.services.cohorts.reports.summary import count_reports
from overread.services.cohorts.summaries import ExcludedFile, IngestSummary
from overread.services.cohorts.undoing import undoable
from overread.services.folders import Folders
from overread.services.pull.connecting import client_for, resolve_peer
from overread.services.pull.fetching import Fetch, Fetcher
from overread.services.pull.spec import PullSpec
from overread.services.pull.summary import PullSummary, Shortfall, first_few, write_missing
from overread.vault.store import Vault

STAGE = "Fetching studies"
_FAILURES_TO_STOP = 3
_REASONS = {reason.value: reason for reason in Reason}


@dataclass(frozen=True, slots=True)
class PreparedPull:
    spec: PullSpec
    peer: Peer
    hours: Hours | None
    accessions: Sequence[Accession]


def prepare(folders: Folders, spec: PullSpec) -> PreparedPull:
    """Check all that needs neither the vault nor the network, so that a night is not wasted."""
    checked_name(spec.cohort, "cohort")
    peer, hours = resolve_peer(folders, spec), Hours.parse(spec.hours) if spec.hours else None
    accessions = read_accessions(spec.accessions, spec.accession_column) if spec.accessions else ()
    Annotations.read(spec.labels)
    if spec.missing:
        inputs = (each.resolve() for each in (spec.accessions, spec.labels) if each)
        if spec.missing.resolve() in inputs or not spec.missing.parent.is_dir():
            raise OverreadError(
                f"The missing numbers cannot be written to {spec.missing}.",
                remedy="Name a file that is none of the sheets, in a folder that exists.",
            )
    return PreparedPull(spec, peer, hours, accessions)


def run_pull(
    folders: Folders, vault: Vault, prepared: PreparedPull, listener: Listener = ignore_events
) -> PullSummary:
    """Fetch what the list names and the cohort still lacks, and describe the whole cohort."""
    vault.require("pull.start")
    spec = prepared.spec
    if not spec.accessions:
        prepared = replace(prepared, accessions=_listed(vault, spec.cohort))
    with folders.only_one("pull"), undoable(vault, spec.cohort):
        pull, before = _Pull(vault, prepared, listener), _usable_images(vault, spec.cohort)
        pull.run()
        added = len(_usable_images(vault, spec.cohort) - before)
    if spec.missing:
        write_missing(spec.missing, ((f.accession, f.shortfall) for f in pull.made if f.shortfall))
    if spec.labels and vault.cohorts.instances(spec.cohort):
        progress = progress_to(listener)
        cohort = ingest(folders, vault, spec.cohort, [], labels=spec.labels, progress=progress)
    else:
        cohort = _describe(vault, spec.cohort)
    assert isinstance(cohort, IngestSummary)
    return _summarise(pull, cohort.replace(added=added), len(prepared.accessions))


def _listed(vault: Vault, cohort: str) -> list[Accession]:
    """Return the cohort's list. Its rows are those of the file that `overread cohort` writes."""
    numbers = vault.enrichments.numbers(cohort) if vault.enrichments.get(cohort) else []
    if not numbers:
        raise OverreadError(
            f"Cohort {cohort} has no list of studies to pull.",
            remedy=f"Give --accessions, or run `overread cohort {cohort} --plan FILE --keep`.",
        )
    return [Accession(number, [Where("", row)]) for row, number in enumerate(numbers, 2)]


class _Pull:
    """`made` holds a fetch for each accession number that this pull has dealt with."""

    def __init__(self, vault: Vault, prepared: PreparedPull, listener: Listener) -> None:
        self._vault, self._prepared, self._listener = vault, prepared, listener
        self._spec = spec = prepared.spec
        choice = replace(spec.rule, whole_studies=True) if spec.priors else spec.rule
        intake = Intake(vault, spec.cohort, resolve_rule(vault, spec.cohort, choice))
        self.session = ReceiverSession(intake, spec.filters, lambda line: None)
        self.made: list[Fetch] = []
        self._has_begun = False

    def run(self) -> None:
        vault, spec, peer = self._vault, self._spec, self._prepared.peer
        archive = client_for(peer, spec, self._refuse_caller)
        pacer = Pacer(spec.rate, self._prepared.hours, spec.retries, self._say, archive.rest)
        fetcher = Fetcher(archive, pacer, self.session)
        settings = {"archive": peer.address.origin, "tls": bool(peer.tls), "priors": spec.priors}
        count = len(self._prepared.accessions)
        vault.log.record("pull.start", cohort=spec.cohort, accessions=count, **settings)
        if not (peer.tls or peer.address.is_local):
            self._say("Without TLS, all crosses the network in the clear.", is_warning=True)
        try:
            with closing(archive):
                self._fetch_all(archive, pacer, fetcher)
            self._begin()
        finally:
            # A cohort stays unfinished, and so cannot be audited, if it was stopped within a study.
            if self._has_begun:
                self.session.finish(progress_to(self._listener))
                if not fetcher.is_midway:
                    vault.cohorts.finish_ingest(spec.cohort, ())
            outcomes = Counter(each.shortfall or "fetched" for each in self.made)
            vault.log.record("pull.stop", cohort=spec.cohort, outcomes=outcomes)

    def _fetch_all(self, archive: Archive, pacer: Pacer, fetcher: Fetcher) -> None:
        vault, spec, accessions = self._vault, self._spec, self._prepared.accessions
        if spec.again:
            vault.pulls.forget(spec.cohort, map(self._request, accessions))
        done = vault.pulls.done(spec.cohort)
        wanted = [each for each in accessions if self._request(each) not in done]
        self._prepared.peer.declare()
        if wanted and spec.move:
            pacer.request(0, archive.open)
        egress.shut()
        for number, accession in enumerate(wanted, len(accessions) - len(wanted)):
            self._listener(Progressed(stage=STAGE, done=number, total=len(accessions)))
            for study in fetcher.look_up(fetch := Fetch(accession)):
                self._begin()
                fetcher.fetch(fetch, study, with_prior=spec.priors)
            self.made.append(fetch)
            if fetch.is_done:
                filed = {each for delivery in fetch.deliveries for each in delivery.filed_as}
                vault.pulls.mark_done(spec.cohort, self._request(accession), filed)
            elif fetch.failure:
                is_first = len(wanted) == len(accessions) and not self._has_stored()
                if self._is_hopeless(pacer, is_first=is_first, is_last=accession is wanted[-1]):
                    raise fetch.failure
                self._say(f"Row {accession.rows[0]}: {fetch.failure.cause}", is_warning=True)
        self._listener(Progressed(stage=STAGE, done=len(accessions), total=len(accessions)))

    def _is_hopeless(self, pacer: Pacer, *, is_first: bool, is_last: bool) -> bool:
        """Return whether a failure is the archive's as a whole, and not one study's.

        `is_first` says that nothing of this list has ever come.
        """
        latest = self.made[-_FAILURES_TO_STOP:]
        is_down = sum(each.is_unanswered for each in latest) == _FAILURES_TO_STOP
        failures = sum(1 for each in self.made if each.failure) if is_first else 0
        sends_nothing = is_first and (is_last or failures >= 2 * _FAILURES_TO_STOP)
        return is_down or sends_nothing or not pacer.has_had_an_answer

    def _has_stored(self) -> bool:
        return any(delivery.outcomes for each in self.made for delivery in each.deliveries)

    def _begin(self) -> None:
        """Make the cohort, or mark it unfinished. An archive that never answers leaves none."""
        if not self._has_begun:
            self._vault.cohorts.begin_ingest(self._spec.cohort, self.session.intake.rule)
            self._has_begun = True

    def _request(self, accession: Accession) -> str:
        spec, address = self._spec, self._prepared.peer.address
        asked = [address, accession.number, spec.filters, spec.priors]
        return self._vault.pseudonym("pull", canonical(asked))

    def _refuse_caller(self, title: str, address: str) -> None:
        self._vault.log.record("pull.refuse", address=address)
        self._say(
            f"Refused {title!r} at {address}. If that is the archive, name it by --allow.",
            is_warning=True,
        )

    def _say(self, text: str, *, is_warning: bool = False) -> None:
        self._listener(Notice(text=text, is_warning=is_warning))


def _usable_images(vault: Vault, cohort: str) -> set[str]:
    instances = vault.cohorts.instances(cohort)
    return {each.id for each in instances if (each.picked or each.kept) and not each.hold}


def _describe(vault: Vault, cohort: str) -> IngestSummary:
    cohorts = vault.cohorts
    holds = [each.hold for each in cohorts.instances(cohort) if each.picked or each.kept]
    (counts, parts), reports = count_cohort(vault, cohort), count_reports(vault, cohort)
    summary = IngestSummary(
        cohort=cohort,
        **counts.model_dump(),
        study_parts=parts,
        added=0,
        held=sum(hold not in (None, QuarantineReason.DISCARDED) for hold in holds),
        windows_ignored=0,
        studies_without_a_case=vault.exclusions.studies_without_a_case(cohort),
        excluded=[],
        unmatched_rows=0,
        warnings=[],
    )
    return summary.replace(study_reports=reports) if reports else summary


def _summarise(pull: _Pull, cohort: IngestSummary, accessions: int) -> PullSummary:
    made = pull.made
    outcomes = [
        (f"row {fetch.accession.rows[0]}", outcome)
        for fetch in made
        for delivery in fetch.deliveries
        for outcome in delivery.outcomes.elements()
    ]
    short = {kind: [each for each in made if each.shortfall is kind] for kind in Shortfall}
    own = {
        "objects": sum(outcome == "stored" for _, outcome in outcomes),
        "windows_ignored": pull.session.windows_ignored,
        "excluded": [
            ExcludedFile(file=row, reason=_REASONS[outcome])
            for row, outcome in outcomes
            if outcome in _REASONS
        ],
        "warnings": [*dict.fromkeys([*_warnings(made), *pull.session.warnings, *cohort.warnings])],
        "accessions": accessions,
        "fetched": sum(not each.shortfall for each in made),
        "fetched_earlier": accessions - len(made),
        **{kind.value: len(fetches) for kind, fetches in short.items()},
        "priors": sum(each.priors for each in made),
        "rows": {
            kind: [row.cited for row in sorted(r for f in fetches for r in f.accession.rows)]
            for kind, fetches in short.items()
        },
    }
    return PullSummary.model_validate(cohort.model_dump() | own)


def _warnings(made: Sequence[Fetch]) -> Iterator[str]:
    kinds = {
        "Rows that were not looked up, since they hold a wildcard or cannot be accession numbers": (
            each for each in made if not is_literal(each.accession.number)
        ),
        "Rows that were found only with leading zeros, which a spreadsheet may have dropped": (
            each for each in made if each.is_padded
        ),
        "Rows that brought objects of another study, patient or number, which were not stored": (
            each for each in made if any(delivery.refused for delivery in each.deliveries)
        ),
        "Rows for which no earlier study of the same kind was found": (
            each for each in made if each.without_prior
        ),
    }
    for what, fetches in kinds.items():
        if rows := [each.accession.rows[0] for each in fetches]:
            yield f"{what}, {len(rows)}: {first_few(rows)}"
    yield from dict.fromkeys(f"{e.failure.cause} {e.failure.remedy}" for e in made if e.failure)
