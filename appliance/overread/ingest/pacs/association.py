"""This module opens a DICOM association over a connection that the sandbox's broker made."""

import socket
from collections.abc import Sequence
from typing import Any

from pynetdicom import AE, build_role
from pynetdicom.association import Association
from pynetdicom.transport import T_CONNECT, AssociationSocket

from overread.ingest.pacs.archive import ArchiveError, Unavailable
from overread.ingest.pacs.offers import Offer
from overread.ingest.pacs.peer import Peer

_LONGEST_PDU = 128 * 1024
_SECONDS_TO_ASSOCIATE = 30
# The fields of an A-ASSOCIATE-RJ (PS3.8 9.3.4).
_TRANSIENT, _FROM_USER, _UNKNOWN_CALLED_TITLE = 2, 1, 7


def associate(
    peer: Peer, title: str, services: Sequence[str], offer: Offer, handlers: list[Any]
) -> Association:
    """Return an association, called as `title`, on which the objects of `offer` can be stored.

    The archive may have accepted only some of the services, or none.
    """
    connection = peer.connect()
    entity = _ConnectedEntity(title, connection)
    entity.acse_timeout = min(peer.timeout, _SECONDS_TO_ASSOCIATE)
    entity.dimse_timeout, entity.network_timeout = peer.timeout, None
    for service in services:
        entity.add_requested_context(service)
    for sop_class, syntaxes in offer:
        entity.add_requested_context(sop_class, list(syntaxes))
    roles: list[Any] = [build_role(sop_class, scp_role=True) for sop_class in dict(offer)]
    try:
        host, port = connection.getpeername()[:2]
    except OSError:
        connection.close()
        raise peer.unanswered() from None
    association = entity.associate(
        host,
        port,
        ae_title=peer.address.title,
        max_pdu=_LONGEST_PDU,
        ext_neg=roles,
        evt_handlers=handlers,
    )
    if not association.is_established:
        connection.close()
        if not association.rejected_contexts:
            raise _refusal(peer, title, association)
    _leave_answers_to_requests(association)
    return association


def _leave_answers_to_requests(association: Association) -> None:
    """Keep pynetdicom's reactor, which polls for messages, from taking a request's answer.

    It is paused for each request, but too late if one closely follows another. A lost match
    would read as a study that the archive does not have.
    """
    wait_for_message = association.dimse.get_msg

    def get_msg(block: bool = False) -> Any:
        return wait_for_message(block=True) if block else (None, None)

    association.dimse.get_msg = get_msg  # type: ignore[method-assign]


def _refusal(peer: Peer, title: str, association: Association) -> ArchiveError:
    answer = association.acceptor.primitive
    if not association.is_rejected or answer is None:
        return peer.unanswered()
    if answer.result == _TRANSIENT:
        return Unavailable(
            "The archive is too busy for another association.",
            remedy="Run the same command later, or keep to quiet times with --hours.",
        )
    if (answer.result_source, answer.diagnostic) == (_FROM_USER, _UNKNOWN_CALLED_TITLE):
        # DCMTK gives this reason for an unknown caller too.
        return ArchiveError(
            f"The archive refused the association: it does not answer to {peer.address.title}.",
            remedy="Put its own AE title in dicom://TITLE@HOST:PORT. If that is right, ask its "
            f"administrator to let the title {title} query and retrieve.",
        )
    return ArchiveError(
        f"The archive refused the association from {title}.",
        remedy=f"Ask its administrator to register the AE title {title} with this machine's "
        "address, or give a title that it knows by --title.",
    )


class _ConnectedEntity(AE):
    """An application entity that uses a given connection, since a sandbox cannot make one."""

    def __init__(self, title: str, connection: socket.socket) -> None:
        super().__init__(title)
        self._connection = connection

    def _create_socket(self, assoc: Association, address: Any, tls_args: Any) -> AssociationSocket:
        # Else a Ctrl-C while it waits for the archive's answer would leave the process hanging.
        assoc.dul.daemon = True
        return _ConnectedSocket(assoc, address, self._connection)


class _ConnectedSocket(AssociationSocket):
    def __init__(self, assoc: Association, address: Any, connection: socket.socket) -> None:
        self._connection = connection
        super().__init__(assoc, address=address)

    def _create_socket(self, address: Any) -> socket.socket:
        return self._connection

    def connect(self, primitive: T_CONNECT) -> None:
        self._is_connected = True
        primitive.result = "Evt2"  # the transport's confirmation (PS3.8 9.2.3)
        self.provider_queue.put(primitive)
        self._ready.set()
