"""This module finds the images that a key names.

It compares pseudonyms, as the vault has no more.
"""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from overread.core.errors import LabelError
from overread.core.instance import Identity, Person
from overread.core.study_report import AccessionKey
from overread.ingest.images.header import Header, KeyKind
from overread.ingest.images.people import patient_in_path
from overread.ingest.sheets.table import EXACT_DIGITS, Where

Pseudonym: TypeAlias = Callable[[str, str], str]

_DEEPEST = 6
_SUFFIX = re.compile(r"\.(png|jpe?g|dcm|dicom|ima)$")


def identify(header: Header, location: str, name: str, pseudonym: Pseudonym) -> Identity:
    """Return an image's pseudonyms.

    `location` is the file's whole path, and `name` is its path below the folder that was given.
    """
    keys = {kind: _spelt(key) for kind, key in header.keys.items()}
    forms = [*keys.items(), *(("path", tail) for tail in _tails(location))]
    if (accession := keys.get("accession", "")).isdecimal():
        forms += [("unpadded", accession.lstrip("0")), ("rounded", _rounded(accession))]
    if name:
        forms.append(("name", _SUFFIX.sub("", _path(name))))
    patient, image = header.patient, keys.get("image") or location
    instance = f"{patient} {keys.get('study')} {accession} {image}"
    return Identity(
        instance=pseudonym("instance", instance),
        uid=pseudonym("image", image),
        study=pseudonym("study", f"{patient} {keys.get('study') or accession or instance}"),
        patient=patient and pseudonym("patient", patient),
        # Interned, so that an instance that is read back from the vault shares them.
        keys=tuple(sorted({sys.intern(pseudonym(*form)) for form in forms if form[1]})),
        person=_pseudonymous(header.person, patient_in_path(location, name), patient, pseudonym),
    )


def image_pseudonym(uid: str, pseudonym: Pseudonym) -> str:
    """Return the `Identity.uid` of the image with this SOP Instance UID."""
    return pseudonym("image", _spelt(uid))


def accession_pseudonym(accession: str, pseudonym: Pseudonym) -> str:
    """Return what `Identity.keys` holds for this accession number."""
    return pseudonym("accession", _spelt(accession))


def accession_key(number: str, pseudonym: Pseudonym) -> AccessionKey:
    """Return the pseudonyms that `Identity.keys` holds for an image with this accession number."""
    key = _spelt(number)
    is_bare = key.isdecimal() and not key.startswith("0")
    unpadded = pseudonym("unpadded", key) if is_bare else ""
    return AccessionKey(pseudonym("accession", key), unpadded, any(map(str.isdecimal, key)))


def _pseudonymous(person: Person, in_path: str, patient: str, pseudonym: Pseudonym) -> Person:
    def coded(trait: str, value: str) -> str:
        # The ID is mixed in, so that two patients with one name or birthday do not show it.
        return value and pseudonym(trait, f"{patient} {value}")

    return Person(
        issuer=coded("issuer", person.issuer),
        universal_issuer=coded("issuer", person.universal_issuer),
        name=coded("patient name", person.name),
        born=coded("birth date", person.born),
        in_path=pseudonym("patient", in_path)
        if in_path and (person.placeholder or not patient)
        else "",
        placeholder=person.placeholder,
    )


class Index:
    """An index finds images by their keys. A match is a list of positions in `images`."""

    def __init__(self, images: Sequence[Identity], pseudonym: Pseudonym) -> None:
        self._images = images
        self._pseudonym = pseudonym
        self._named: dict[str, list[int]] = defaultdict(list)
        for position, image in enumerate(images):
            for key in image.keys:
                self._named[key].append(position)

    def fitting(self, kind: KeyKind, key: str) -> list[int]:
        """Return every image that the key could mean, if it is of this kind."""
        if kind == "file":
            return self._by_path(key) or self._by_name(key)
        loosely = self._find("unpadded", _spelt(key)) if kind == "accession" else []
        return self._find(kind, _spelt(key)) + loosely

    def match(self, kind: KeyKind, keys: Mapping[Where, str]) -> dict[Where, list[int]]:
        """Return each row's images, or raise `LabelError` if a key is ambiguous."""
        if kind == "file":
            found = self._files(keys)
        elif kind == "accession":
            padded = {_spelt(key) for key in keys.values() if key.startswith("0")}
            taken = {position for key in padded for position in self._find(kind, key)}
            found = {where: self._accession(where, key, taken) for where, key in keys.items()}
        else:
            found = {where: self._find(kind, _spelt(key)) for where, key in keys.items()}
        for where, positions in found.items():
            images = [self._images[position] for position in positions]
            if kind in ("file", "image") and len({image.instance for image in images}) > 1:
                raise LabelError(
                    f"Row {where}: the {kind} key fits more than one image.",
                    remedy="Key the row by the file's name together with its folder.",
                )
            if len({image.patient or image.study for image in images}) > 1:
                raise LabelError(
                    f"Row {where}: the {kind} key belongs to more than one patient.",
                    remedy="Key the sheet by StudyInstanceUID or SOPInstanceUID instead.",
                )
        return found

    def _find(self, form: str, key: str) -> list[int]:
        return self._named.get(self._pseudonym(form, key), [])

    def _accession(self, where: Where, written: str, taken: set[int]) -> list[int]:
        key = _spelt(written)
        exact = self._find("accession", key)
        cut = len(key) > EXACT_DIGITS and set(self._find("rounded", key)) - {*exact}
        if cut or (is_rounded(key) and not exact):
            raise rounded(where)
        if not key.isdecimal() or key.startswith("0"):
            return exact
        fitting = [position for position in self._find("unpadded", key) if position not in taken]
        if fitting != exact and (exact or len({self._images[n].study for n in fitting}) > 1):
            raise LabelError(
                f"Row {where}: without its leading zeros, the accession number fits two studies.",
                remedy="Format that column as text, and export the numbers again.",
            )
        return fitting

    def _files(self, keys: Mapping[Where, str]) -> dict[Where, list[int]]:
        found = {where: self._by_path(key) for where, key in keys.items()}
        # A row may spell out folders that the export lacks, if it alone could mean that file.
        loose = {where: self._by_name(key) for where, key in keys.items() if not found[where]}
        claims: dict[int, set[str]] = defaultdict(set)
        for where, positions in (found | loose).items():
            for position in positions:
                claims[position].add(_path(keys[where]))
        for where, positions in loose.items():
            found[where] = [position for position in positions if len(claims[position]) == 1]
            if not found[where] and is_rounded(keys[where]):
                raise rounded(where)
        return found

    def _by_path(self, key: str) -> list[int]:
        """Return the files whose path ends in the key, or would with another extension."""
        path = "/".join(_path(key).split("/")[-_DEEPEST:])
        return self._find("path", path) or self._find("path", _SUFFIX.sub("", path))

    def _by_name(self, key: str) -> list[int]:
        """Return the files whose name, below the folder that was given, is the end of the key."""
        tails = (self._find("name", tail) for tail in _tails(key))
        return next(filter(None, tails), [])


def is_rounded(key: str) -> bool:
    return bool(re.fullmatch(r"\d([.,]\d+)?e\+\d+|\d[.,]\d+e\d+", key.casefold()))


def rounded(where: Where) -> LabelError:
    return LabelError(
        f"Row {where}: a spreadsheet has rounded the key, and its last digits are lost.",
        remedy="Format that column as text, and export the numbers again from their source.",
    )


def same_key(kind: KeyKind, key: str) -> str:
    """Return a form of the key that is equal for all its spellings."""
    return _path(key) if kind == "file" else _spelt(key)


def _spelt(key: str) -> str:
    """Undo a spreadsheet's formatting, which turns numbers into `123.0` or `1,234`."""
    if re.fullmatch(r"\d+[.,]0{1,2}", key):
        return re.split(r"[.,]", key)[0]
    if re.fullmatch(r"[1-9]\d{0,2}([,' \u00a0\u202f]\d{3})+", key):
        return re.sub(r"\D", "", key)
    return key.casefold()


def _rounded(number: str) -> str:
    """Return a number cut to Excel's fifteen digits, or an empty string if that loses nothing."""
    digits = number.lstrip("0")
    kept = digits[:EXACT_DIGITS].ljust(len(digits), "0")
    return "" if kept == digits else kept


def _path(written: str) -> str:
    parts = unicodedata.normalize("NFC", written).casefold().replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", "."))


def _tails(written: str) -> Iterator[str]:
    """Yield the ends of a path, the longest first, each with and without its extension."""
    tail = "/".join(_path(written).split("/")[-_DEEPEST:])
    while tail:
        yield tail
        yield _SUFFIX.sub("", tail)
        tail = tail.partition("/")[2]
