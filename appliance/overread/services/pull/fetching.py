"""This module fetches one accession number's studies, and their priors, into a cohort."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import islice

from overread.ingest.pacs.archive import Archive, ArchiveError, Incomplete, Study, Unavailable
from overread.ingest.pacs.pacing import QUERY, RETRIEVAL, Pacer
from overread.ingest.pacs.search import Ambiguous, Search
from overread.ingest.sheets.accessions import Accession
from overread.services.cohorts.listen import ReceiverSession
from overread.services.pull.delivery import Delivery
from overread.services.pull.summary import Shortfall

_MOST_CANDIDATES = 8
"""Where the index does not say what a study shows, this many are retrieved to find one's prior."""


@dataclass(slots=True, repr=False)
class Fetch:
    """What became of one accession number.

    Attributes:
        failure: Why it is incomplete.
        is_unanswered: That failure was a query's, so the archive may be down.
        is_padded: It was found only with leading zeros.
        without_prior: The number of its studies for which a prior was looked for in vain.
    """

    accession: Accession
    deliveries: list[Delivery] = field(default_factory=list)
    shortfall: Shortfall | None = None
    failure: ArchiveError | None = None
    is_unanswered: bool = False
    is_padded: bool = False
    priors: int = 0
    without_prior: int = 0

    @property
    def is_done(self) -> bool:
        """Whether to ask again could bring nothing more. A damaged object may yet be replaced."""
        return not (self.shortfall or any(each.has_faults for each in self.deliveries))


class Fetcher:
    """`is_midway` says that some objects of a study are stored, and more are awaited."""

    def __init__(self, archive: Archive, pacer: Pacer, session: ReceiverSession) -> None:
        self._archive, self._pacer, self._session = archive, pacer, session
        self._search = Search(self._find)
        self._current: Delivery | None = None

    @property
    def is_midway(self) -> bool:
        return bool(self._current and self._current.outcomes)

    def look_up(self, fetch: Fetch) -> list[Study]:
        """Return the studies to fetch. If there are none, `fetch` is given the reason."""
        number = fetch.accession.number
        try:
            studies = self._search.by_accession(number, fetch.accession.patients)
        except Ambiguous:
            fetch.shortfall = Shortfall.AMBIGUOUS
            return []
        except Unavailable as error:
            fetch.shortfall, fetch.failure, fetch.is_unanswered = Shortfall.INCOMPLETE, error, True
            return []
        fetch.shortfall = None if studies else Shortfall.NOT_FOUND
        fetch.is_padded = any(len(study.accession) > len(number) for study in studies)
        return studies

    def fetch(self, fetch: Fetch, study: Study, *, with_prior: bool) -> None:
        try:
            delivery = self._retrieve(fetch, study, ())
            if not delivery.outcomes:
                fetch.shortfall = fetch.shortfall or Shortfall.MISMATCHED
            elif with_prior and delivery.kinds:
                self._fetch_prior(fetch, study, delivery.kinds)
        except (Unavailable, Incomplete) as error:
            fetch.shortfall, fetch.failure = Shortfall.INCOMPLETE, error
        self._current = None

    def _fetch_prior(self, fetch: Fetch, study: Study, kinds: Collection[str]) -> None:
        for earlier in islice(self._search.earlier(study, kinds), _MOST_CANDIDATES):
            delivery = self._retrieve(fetch, earlier, kinds)
            if delivery.kinds:
                fetch.priors += 1
                return
            if delivery.refused or delivery.has_faults:
                break  # it may be the prior, and an older study must not stand in for it
        fetch.without_prior += 1

    def _retrieve(self, fetch: Fetch, study: Study, kinds: Collection[str]) -> Delivery:
        self._current = delivery = Delivery(self._session, study, kinds)
        fetch.deliveries.append(delivery)

        def ask() -> None:
            self._archive.retrieve(study, delivery.take)
            delivery.require_whole()

        try:
            self._pacer.request(RETRIEVAL, ask)
            delivery.finish()
        finally:
            delivery.close()
        return delivery

    def _find(self, keys: Mapping[str, str]) -> list[Study]:
        return self._pacer.request(QUERY, lambda: self._archive.find(keys))
