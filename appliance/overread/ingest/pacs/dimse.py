"""This module queries an archive by Study Root C-FIND, and retrieves by C-GET or C-MOVE."""

import ipaddress
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from pydicom import Dataset
from pynetdicom import evt
from pynetdicom.association import Association

from overread.ingest import limits
from overread.ingest.pacs import offers
from overread.ingest.pacs.archive import (
    MOST_MATCHES,
    RETURN_KEYS,
    ArchiveError,
    Incomplete,
    Store,
    Study,
    Unavailable,
    cut_off,
)
from overread.ingest.pacs.association import associate
from overread.ingest.pacs.peer import Peer
from overread.ingest.receiver import Caller, ReceiverAddress, StoreStatus, receiving

_FIND, _MOVE, _GET = (f"1.2.840.10008.5.1.4.1.2.2.{number}" for number in (1, 2, 3))
# The statuses of PS3.4 C.4, and of PS3.7 C.
_SUCCESS, _PENDING, _CANCELLED = 0x0000, (0xFF00, 0xFF01), 0xFE00
_OUT_OF_RESOURCES, _UNKNOWN_DESTINATION, _NOT_ALLOWED = 0xA700, 0xA801, (0x0122, 0x0124)
_MOVE_PATIENCE = 10
"""An archive may say nothing until a whole move is done, so it gets this many timeouts."""
_SECONDS_FOR_STRAGGLERS = 5


@dataclass(slots=True)
class _Transfer:
    """One study's retrieval. It keeps what `store` raises, which pynetdicom would swallow."""

    store: Store
    received: set[object] = field(default_factory=set)
    failure: Exception | None = None

    def take(self, name: object, content: bytes) -> StoreStatus:
        try:
            if self.failure is None:
                self.store(content)
                self.received.add(name)
        except Exception as error:
            self.failure = error
        return StoreStatus.OUT_OF_RESOURCES if self.failure else StoreStatus.SUCCESS

    def final_status(self, responses: Iterable[tuple[Dataset, Dataset | None]]) -> Dataset:
        last = Dataset()
        for last, _ in responses:  # noqa: B007
            if self.failure:
                break
        if self.failure:
            raise self.failure
        if "Status" not in last:
            raise cut_off()
        return last


class _Querying:
    """The part that both ways of retrieving share. It keeps one association between requests."""

    def __init__(self, peer: Peer, title: str, retrieval: str, offer: offers.Offer) -> None:
        self._peer, self._title, self._retrieval, self._offer = peer, title, retrieval, offer
        self._association: Association | None = None
        self._transfer: _Transfer | None = None
        self._unstored = 0
        self._has_answered = False

    def find(self, keys: Mapping[str, str]) -> list[Study]:
        query = _identifier({**dict.fromkeys(RETURN_KEYS, ""), **keys})
        found, code = [], None
        with self._requesting(_FIND, self._offer) as association:
            for status, match in association.send_c_find(query, _FIND):
                if (code := status.get("Status")) in _PENDING and match is not None:
                    found.append(Study.of(match))
                if len(found) >= MOST_MATCHES:
                    self._abort()
                    return found
            if code is None:
                raise cut_off() if self._has_answered or found else self._first_query_cut_off()
        self._has_answered = True
        # An archive that has reached its cap on matches ends with either of these.
        if code == _SUCCESS or (found and code in (_CANCELLED, _OUT_OF_RESOURCES)):
            return found
        if code in _NOT_ALLOWED:
            raise self._not_allowed(_FIND)
        raise Unavailable(
            f"The archive failed a query, with status {code:04X}.",
            remedy=f"Run the same command later. If it lasts, ask whether {self._title} may query.",
        )

    def rest(self) -> None:
        association, self._association = self._association, None
        if association and association.is_established:
            association.release()

    def _abort(self) -> None:
        association, self._association = self._association, None
        if association and association.is_established:
            association.abort()

    @contextmanager
    def _requesting(self, service: str, offer: offers.Offer) -> Iterator[Association]:
        """Yield an association with this service, and abort it if the request is not finished."""
        if offer != self._offer or not (self._association and self._association.is_established):
            self.rest()
            handlers: list[Any] = [
                (evt.EVT_C_STORE, self._store_object),
                (evt.EVT_DATA_RECV, self._count_bytes),
            ]
            services = (_FIND, self._retrieval)
            self._association = associate(self._peer, self._title, services, offer, handlers)
            self._offer = offer
        association, self._unstored = self._association, 0
        if not any(each.abstract_syntax == service for each in association.accepted_contexts):
            raise self._not_allowed(service)
        try:
            yield association
        except BaseException as error:
            # pynetdicom raises this if the archive closed the association just before the request.
            is_closed = isinstance(error, RuntimeError) and not association.is_established
            self._abort()
            if is_closed:
                raise cut_off() from None
            raise

    def _store_object(self, event: evt.Event) -> int:
        self._unstored = 0
        if self._transfer is None:
            return int(StoreStatus.OUT_OF_RESOURCES)
        name = getattr(event.request, "AffectedSOPInstanceUID", None)
        return int(self._transfer.take(name, event.encoded_dataset()))

    def _count_bytes(self, event: evt.Event) -> None:
        self._unstored += len(event.data)
        if self._unstored > limits.FILE_BYTES:
            event.assoc.abort(block=False)

    def _first_query_cut_off(self) -> Unavailable:
        """Return the error for an archive that, like Orthanc, aborts a stranger's query."""
        return Unavailable(
            f"The archive accepted {self._title}, but did not answer its first query.",
            remedy=f"Ask its administrator to let the AE title {self._title} query and retrieve, "
            "or give a title that it knows by --title. If it is only slow, raise --timeout.",
        )

    def _not_allowed(self, service: str) -> ArchiveError:
        name = {_FIND: "Study Root C-FIND", _GET: "C-GET", _MOVE: "C-MOVE"}[service]
        other = {_FIND: "Give its query port", _GET: "Add --move", _MOVE: "Leave out --move"}
        return ArchiveError(
            f"The archive does not offer {name} to {self._title}.",
            remedy=f"{other[service]}, or ask its administrator to allow {name} for that AE title.",
        )


class GetArchive(_Querying):
    """An archive that sends a study back over the association that asked for it."""

    def __init__(self, peer: Peer, title: str) -> None:
        super().__init__(peer, title, _GET, offers.USUAL)

    def open(self) -> None:
        """Do nothing, since C-GET needs no port."""

    def retrieve(self, study: Study, store: Store) -> None:
        self._transfer = transfer = _Transfer(store)
        query, total = _identifier({"StudyInstanceUID": study.uid}), study.objects
        try:
            for offer in offers.offers_for(study.sop_classes):
                with self._requesting(_GET, offer) as association:
                    status = transfer.final_status(association.send_c_get(query, _GET))
                if status.Status in _NOT_ALLOWED:
                    raise self._not_allowed(_GET)
                total = max(total, _count(status, "Completed", "Failed", "Warning", "Remaining"))
                is_whole = status.Status == _SUCCESS and not _count(status, "Failed")
                # What one offer could not carry, another may have.
                has_all = _count(status, "Failed") and len(transfer.received) >= total
                if is_whole or has_all:
                    return
        finally:
            self._transfer = None
        raise Incomplete(
            f"The archive's C-GET ended with status {status.Status:04X}.",
            remedy="Run the same command later, in case the study was offline. Or add --move.",
        )

    def close(self) -> None:
        self.rest()


class MoveArchive(_Querying):
    """An archive that sends a study to our own receiver, which it must know by its title.

    If `receiver` names no address, it is this machine's on the way to the archive. If it names no
    caller, only the archive's own title and address may send.
    """

    def __init__(
        self, peer: Peer, receiver: ReceiverAddress, on_refusal: Callable[[str, str], None]
    ) -> None:
        super().__init__(peer, receiver.title, _MOVE, ())
        self._receiver, self._on_refusal = receiver, on_refusal
        self._serving = ExitStack()
        self._arrival = threading.Condition()

    def open(self) -> None:
        with self._requesting(_MOVE, ()) as association:
            transport = association.dul.socket
            if transport is None or (connection := transport.socket) is None:
                raise cut_off()
            ours, theirs = connection.getsockname()[0], association.acceptor.address
        archive = Caller(self._peer.address.title, ipaddress.ip_network(theirs))
        asked = self._receiver
        self._receiver = replace(
            asked, callers=asked.callers or [archive], address=asked.address or ours
        )
        self._serving.enter_context(receiving(self._receiver, self._receive, self._on_refusal))

    def retrieve(self, study: Study, store: Store) -> None:
        self._transfer = transfer = _Transfer(store)
        query = _identifier({"StudyInstanceUID": study.uid})
        try:
            with self._requesting(_MOVE, ()) as association:
                association.dimse_timeout = self._peer.timeout * _MOVE_PATIENCE
                status = transfer.final_status(association.send_c_move(query, self._title, _MOVE))
                association.dimse_timeout = self._peer.timeout
            sent = _count(status, "Completed", "Warning")
            # Some archives answer once the objects are queued, and send them afterwards.
            awaited = max(sent, study.objects) if status.Status == _SUCCESS else 0
            with self._arrival:
                while len(transfer.received) < awaited:
                    if not self._arrival.wait(_SECONDS_FOR_STRAGGLERS):
                        break
        finally:
            with self._arrival:
                self._transfer = None
        if transfer.failure:
            raise transfer.failure
        self._check(status, sent, len(transfer.received))

    def close(self) -> None:
        with self._serving:
            self.rest()

    def _receive(self, content: bytes) -> StoreStatus:
        with self._arrival:
            if self._transfer is None:
                return StoreStatus.OUT_OF_RESOURCES
            self._arrival.notify()
            return self._transfer.take(len(self._transfer.received), content)

    def _check(self, status: Dataset, sent: int, received: int) -> None:
        title, receiver = self._title, self._receiver
        register = (
            f"Ask its administrator to register {title} as a destination at {receiver.address}, "
            f"port {receiver.port}, and open that port in any firewall."
        )
        if status.Status in _NOT_ALLOWED:
            raise self._not_allowed(_MOVE)
        if status.Status == _UNKNOWN_DESTINATION:
            raise ArchiveError(
                f"The archive does not know {title} as a C-MOVE destination.", remedy=register
            )
        if sent and not received:
            raise ArchiveError(
                f"The archive says that it sent a study to {title}, but nothing came here. It may "
                "have that title for another machine.",
                remedy=register,
            )
        if status.Status != _SUCCESS or _count(status, "Failed") or received < sent:
            again = "Run the same command later, in case the study was offline."
            raise Incomplete(
                f"The archive's C-MOVE ended with status {status.Status:04X}.",
                remedy=again if received else register,
            )


def _identifier(keys: Mapping[str, str]) -> Dataset:
    query = Dataset()
    if not "".join(keys.values()).isascii():
        query.SpecificCharacterSet = "ISO_IR 192"
    query.QueryRetrieveLevel = "STUDY"
    for keyword, value in keys.items():
        setattr(query, keyword, value)
    return query


def _count(status: Dataset, *kinds: str) -> int:
    return sum(status.get(f"NumberOf{kind}Suboperations") or 0 for kind in kinds)
