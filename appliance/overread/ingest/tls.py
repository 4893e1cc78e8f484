"""This module loads the TLS settings of the receiver and of a pull."""

import ssl
from pathlib import Path

from overread.core.errors import OverreadError


def tls_context(
    authority: Path | None, certificate: Path | None, key: Path | None, *, is_server: bool = False
) -> ssl.SSLContext:
    """Return settings that verify the peer by `authority`.

    With none, a client goes by the system's authorities, and a server asks for no certificate.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        if authority:
            context.load_verify_locations(authority)
            context.verify_mode = ssl.CERT_REQUIRED
        elif not is_server:
            context.load_default_certs()
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    except OSError:
        raise OverreadError(
            "The TLS certificate, its key or the authority cannot be loaded.",
            remedy="Give PEM files, with the certificate's own key, and no password on it.",
        ) from None
    return context
