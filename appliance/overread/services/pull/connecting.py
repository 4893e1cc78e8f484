"""This module checks how a pull is to reach its archive, and makes the client. Nothing is sent."""

from collections.abc import Callable

from overread.core.errors import OverreadError
from overread.ingest.pacs.archive import Archive
from overread.ingest.pacs.dicomweb import WebArchive, authorization
from overread.ingest.pacs.dimse import GetArchive, MoveArchive
from overread.ingest.pacs.peer import ArchiveAddress, Peer
from overread.ingest.receiver import Caller, ReceiverAddress, checked_title
from overread.ingest.tls import tls_context
from overread.services.folders import Folders
from overread.services.models.resolver import allowed_servers
from overread.services.pull.spec import PullSpec


def resolve_peer(folders: Folders, spec: PullSpec) -> Peer:
    """Return the archive, unless the site does not allow it or the options do not fit it."""
    address = ArchiveAddress.parse(spec.source)
    address.require_permitted(allowed_servers(folders))
    is_dimse = address.scheme == "dicom"
    asks_for_tls = bool(spec.tls or spec.tls_ca or spec.tls_cert)
    if spec.tls_key and not spec.tls_cert:
        raise OverreadError("--tls-key needs --tls-cert.", remedy="Give the key's certificate too.")
    if asks_for_tls and address.scheme == "http":
        raise OverreadError("An http:// address has no TLS.", remedy="Write https://.")
    if spec.move and not is_dimse:
        raise OverreadError("DICOMweb has no C-MOVE.", remedy="Leave out --move.")
    if spec.credentials and is_dimse:
        raise OverreadError(
            "--credentials is for DICOMweb.",
            remedy="Leave it out. A DICOM archive knows this machine by --title, or --tls-cert.",
        )
    if spec.move and asks_for_tls and not spec.tls_cert:
        raise OverreadError(
            "Under TLS, this machine needs a certificate to receive what C-MOVE sends.",
            remedy="Give it by --tls-cert and --tls-key.",
        )
    if spec.credentials:
        authorization(spec.credentials)
    if not (asks_for_tls or address.scheme == "https"):
        return Peer(address, spec.timeout)
    return Peer(address, spec.timeout, tls_context(spec.tls_ca, spec.tls_cert, spec.tls_key))


def client_for(peer: Peer, spec: PullSpec, on_refusal: Callable[[str, str], None]) -> Archive:
    """Return the client. `on_refusal` is told of a caller that the C-MOVE receiver turns away."""
    if peer.address.scheme != "dicom":
        return WebArchive(peer, spec.credentials)
    title = checked_title(spec.title)
    if not spec.move:
        return GetArchive(peer, title)
    callers = list(map(Caller.parse, spec.move.allow))
    receiver = ReceiverAddress(
        callers, title, spec.move.bind, spec.move.port, spec.tls_cert, spec.tls_key, spec.tls_ca
    )
    return MoveArchive(peer, receiver, on_refusal)
