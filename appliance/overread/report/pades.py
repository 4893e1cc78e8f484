"""This module signs PDFs (PAdES B-B, with ECDSA on P-256), verifies them and encrypts them."""

import asyncio
import hashlib
import logging
import warnings
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from typing import Any, TypeVar

from asn1crypto import keys as asn1_keys  # type: ignore[import-untyped]
from asn1crypto import x509 as asn1_x509
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from overread.core import signer
from overread.report.attestation import reason
from overread.report.signed_report import Signature

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # pyHanko imports DSA, which cryptography has deprecated
    from pyhanko.pdf_utils.content import PdfContent
    from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
    from pyhanko.pdf_utils.layout import AxisAlignment, BoxConstraints, SimpleBoxLayoutRule
    from pyhanko.pdf_utils.reader import PdfFileReader
    from pyhanko.pdf_utils.writer import copy_into_new_writer
    from pyhanko.sign import fields, signers, validation
    from pyhanko.sign.diff_analysis import ModificationLevel
    from pyhanko.sign.validation.settings import KeyUsageConstraints
    from pyhanko.sign.validation.status import SignatureCoverageLevel
    from pyhanko.stamp import StaticStampStyle
    from pyhanko_certvalidator import ValidationContext
    from pyhanko_certvalidator.registry import SimpleCertificateStore

# Without a handler, pyHanko prints a traceback for each certificate that no authority has issued.
for _name in ("pyhanko", "pyhanko_certvalidator"):
    logging.getLogger(_name).addHandler(logging.NullHandler())

T = TypeVar("T")

BOX_WIDTH, BOX_HEIGHT = 159, 54
BOXES = tuple((left, 52, left + BOX_WIDTH, 52 + BOX_HEIGHT) for left in (51, 218, 385))
"""Page 1 leaves these boxes for countersignatures, in points from its bottom left corner."""
_FLUSH = SimpleBoxLayoutRule(AxisAlignment.ALIGN_MIN, AxisAlignment.ALIGN_MIN)
_PLACES = ((0, 0, 0, 0), *BOXES)


class InvalidPdf(Exception):
    """The PDF is not as its signers left it."""


@dataclass(frozen=True, slots=True)
class PdfSignature:
    """A valid signature. It is `certified` if its certificate leads to a given authority."""

    fingerprint: str
    reason: str
    subject: str
    issuer: str
    certified: bool


def sign(
    pdf: bytes,
    key: ec.EllipticCurvePrivateKey,
    chain: Sequence[x509.Certificate],
    signature: Signature,
    stamp: bytes | None = None,
) -> bytes:
    """Append a signature. A countersignature shows `stamp`, a PDF of one box's size, on page 1."""
    own, *issuers = map(_asn1, chain)
    # PDF/A wants each object on a new line, and Typst ends its file without one.
    writer = IncrementalPdfFileWriter(BytesIO(pdf if pdf.endswith(b"\n") else pdf + b"\n"))
    earlier = len(writer.prev.embedded_signatures)
    name = f"Signature{earlier + 1}"
    signing = signers.PdfSigner(
        signers.PdfSignatureMetadata(
            field_name=name,
            md_algorithm="sha256",
            name=signature.signer,
            reason=reason(signature),
            subfilter=fields.SigSeedSubFilter.PADES,
        ),
        signers.SimpleSigner(
            own,
            asn1_keys.PrivateKeyInfo.load(signer.to_bytes(key)),
            SimpleCertificateStore.from_certs(issuers),  # type: ignore[no-untyped-call]
        ),
        stamp_style=StaticStampStyle(
            border_width=0, background=_Page(stamp), background_layout=_FLUSH
        )
        if stamp
        else None,
        new_field_spec=fields.SigFieldSpec(name, box=_PLACES[earlier] if stamp else None),
    )
    signed: BytesIO = _run_in_thread(signing.async_sign_pdf(writer))
    return signed.getvalue()


def encrypt(pdf: bytes, passphrase: str) -> bytes:
    """Encrypt with AES-256, by PDF 2.0's standard handler. The passphrase must be random."""
    writer, stream = copy_into_new_writer(PdfFileReader(BytesIO(pdf))), BytesIO()
    writer.encrypt(passphrase)  # type: ignore[no-untyped-call]
    writer.write(stream)  # type: ignore[no-untyped-call]
    return stream.getvalue()


def verify_signatures(
    pdf: bytes, authorities: Sequence[x509.Certificate] = ()
) -> list[PdfSignature]:
    """Return every signature in the order of signing, or raise `InvalidPdf`.

    Nothing may follow the last one. A later one may add only itself, in its own box, so nobody can
    cover what an earlier signer saw.
    """
    try:
        return _run_in_thread(_verify_signatures(PdfFileReader(BytesIO(pdf)), authorities))
    except InvalidPdf:
        raise
    except Exception as error:  # a parser that is given a forged file can raise anything
        raise InvalidPdf("its signatures cannot be read") from error


async def _verify_signatures(
    reader: PdfFileReader, authorities: Sequence[x509.Certificate]
) -> list[PdfSignature]:
    found, embedded = [], reader.embedded_signatures
    if not len(embedded) == len(list(fields.enumerate_sig_fields(reader))) <= len(_PLACES):
        raise InvalidPdf("it has too many signature fields")
    for each, place in zip(embedded, _PLACES, strict=False):
        status = await validation.async_validate_pdf_signature(
            each,
            _context(authorities, each.self_reported_timestamp),
            key_usage_settings=KeyUsageConstraints(),
        )
        if not (status.intact and status.valid):
            raise InvalidPdf("a signature in it does not hold")
        whole = status.coverage == SignatureCoverageLevel.ENTIRE_FILE
        only_signed = status.modification_level not in (None, ModificationLevel.OTHER)
        in_place = tuple(each.sig_field["/Rect"]) == place and "/Kids" not in each.sig_field
        if not (in_place and (whole if each is embedded[-1] else only_signed)):
            raise InvalidPdf("it was changed after it was signed")
        certificate = x509.load_der_x509_certificate(each.signer_cert.dump())
        found.append(
            PdfSignature(
                hashlib.sha256(each.signer_cert.public_key.dump()).hexdigest(),
                str(each.sig_object.get("/Reason", "")),
                certificate.subject.rfc4514_string(),
                certificate.issuer.rfc4514_string(),
                status.trusted,
            )
        )
    return found


def _context(authorities: Sequence[x509.Certificate], signed: datetime | None) -> ValidationContext:
    """Judge certificates as of the time of signing, so that a report outlives them."""
    roots = list(map(_asn1, authorities))
    return ValidationContext(trust_roots=roots, moment=signed, allow_fetching=False)


class _Page(PdfContent):
    def __init__(self, pdf: bytes) -> None:
        super().__init__(box=BoxConstraints(width=BOX_WIDTH, height=BOX_HEIGHT))
        self._pdf = pdf

    def render(self) -> bytes:
        page = self._ensure_writer.import_page_as_xobject(PdfFileReader(BytesIO(self._pdf)))
        self.resources.xobject["/Stamp"] = page
        return b"/Stamp Do"


def _asn1(certificate: x509.Certificate) -> Any:
    return asn1_x509.Certificate.load(certificate.public_bytes(Encoding.DER))


def _run_in_thread(work: Coroutine[object, object, T]) -> T:
    """Run a coroutine in its own thread, since the caller's may be running an event loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, work).result()
