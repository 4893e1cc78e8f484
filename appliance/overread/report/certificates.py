"""This module makes and reads the certificates behind a PDF's signatures."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from cryptography.x509.oid import NameOID

from overread.core.errors import OverreadError

_LARGEST_FILE = 1 << 20
_NO_EXPIRY = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # RFC 5280 4.1.2.5
_SIGNS_DOCUMENTS = x509.KeyUsage(
    digital_signature=True,
    content_commitment=True,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=False,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)
_READERS: Sequence[Callable[[bytes], list[x509.Certificate]]] = (
    x509.load_pem_x509_certificates,
    lambda content: [x509.load_der_x509_certificate(content)],
    pkcs7.load_pem_pkcs7_certificates,
    pkcs7.load_der_pkcs7_certificates,
)


def self_signed(key: ec.EllipticCurvePrivateKey, name: str) -> x509.Certificate:
    """Return a self-signed certificate. It proves nothing: trust comes from the fingerprint."""
    subject = _named(name)
    return (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - timedelta(days=1))
        .not_valid_after(_NO_EXPIRY)
        .add_extension(_SIGNS_DOCUMENTS, critical=True)
        .sign(key, hashes.SHA256())
    )


def signing_request(key: ec.EllipticCurvePrivateKey, name: str, subject: str | None) -> bytes:
    """Return a PKCS #10 request in PEM. `subject` is a name as RFC 4514 writes it."""
    try:
        named = x509.Name.from_rfc4514_string(subject) if subject else _named(name)
    except ValueError:
        raise OverreadError(
            "The subject is not a distinguished name.",
            remedy='Write it as "CN=Ada Okafor,O=General,C=GB", with no space after a comma.',
        ) from None
    request = x509.CertificateSigningRequestBuilder(named)
    signed = request.add_extension(_SIGNS_DOCUMENTS, critical=True).sign(key, hashes.SHA256())
    return signed.public_bytes(Encoding.PEM)


def read(paths: Sequence[Path]) -> list[x509.Certificate]:
    """Return every certificate in files of PEM, DER or PKCS #7."""
    return list(dict.fromkeys(found for path in paths for found in _read(path)))


def build_chain(
    key: ec.EllipticCurvePublicKey, given: Sequence[x509.Certificate]
) -> list[x509.Certificate]:
    """Return the key's certificate and then its issuers, if they can be used to sign today."""
    own = [certificate for certificate in given if certificate.public_key() == key]
    if not own:
        raise OverreadError(
            "No certificate among those given is for your signing key.",
            remedy="Have one issued for the request that `overread certificate-request` writes.",
        )
    chain = [max(own, key=lambda certificate: certificate.not_valid_after_utc)]
    rest = [certificate for certificate in given if certificate not in own]
    while issuer := next((c for c in rest if _issued(chain[-1], c)), None):
        chain.append(issuer)
        rest.remove(issuer)
    if rest:
        raise OverreadError(
            f"The certificate of {rest[0].subject.rfc4514_string()} is no part of your chain.",
            remedy="Give your own certificate and each of its issuers, with none left out.",
        )
    for certificate in chain:
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        if not start <= datetime.now(UTC) <= end:
            raise OverreadError(
                f"The certificate of {certificate.subject.rfc4514_string()} is valid only from "
                f"{start:%Y-%m-%d} to {end:%Y-%m-%d}.",
                remedy="Check this machine's clock, or have a new one issued.",
            )
    if not _may_sign(chain[0]):
        raise OverreadError(
            "Your certificate's key usage does not allow signing.",
            remedy="Have it issued with digitalSignature or nonRepudiation.",
        )
    return chain


def _read(path: Path) -> list[x509.Certificate]:
    with path.open("rb") as stream:
        content = stream.read(_LARGEST_FILE)
    for reader in _READERS:
        with suppress(ValueError, UnsupportedAlgorithm):
            return reader(content)
    raise OverreadError(
        f"{path} holds no certificate.", remedy="Give a file of PEM, DER or PKCS #7 (.p7b)."
    )


def _named(name: str) -> x509.Name:
    shortened = name.encode()[:64].decode(errors="ignore")  # RFC 5280's bound on a common name
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, shortened)])


def _issued(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _may_sign(certificate: x509.Certificate) -> bool:
    try:
        usage = certificate.extensions.get_extension_for_class(x509.KeyUsage).value
    except x509.ExtensionNotFound:
        return True
    return usage.digital_signature or usage.content_commitment
