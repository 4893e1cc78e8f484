"""A site's studies, as the battery sees them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from overread.core.case_notes import CaseNote
from overread.core.consensus import Consensus
from overread.core.hashing import digest
from overread.core.label_origin import FROM_SHEET, LabelOrigin
from overread.core.study import Film, Prior, Volume, Window

UNKNOWN = "unknown"
YES_NO = ("yes", "no")

Confounders: TypeAlias = Mapping[str, tuple[str, ...]]
"""For a finding, the attributes that predict its label. A question set's finding is empty."""

_VOLUMES_AND_CLIPS = frozenset({"CT", "MR", "PT", "US", "IVUS", "IVOCT", "OPT", "XA", "RF"})

PERTURBATION_VERSIONS: Mapping[str, int] = {
    "noise": 1,
    "blank": 1,
    "mask": 1,
    "writing": 1,
    "drawing": 1,
    "mirror": 1,
    "exposure": 1,
    "window": 1,
    "compression": 1,
    "resolution": 1,
    "rotation": 1,
    "crop": 1,
}
"""Raise a version when that perturbation's pixels change, so that old replies are not reused."""


@dataclass(frozen=True, slots=True)
class Perturbation:
    """A recipe for changing an image. The changed pixels are never stored."""

    kind: (
        Literal["noise", "blank", "mask", "writing", "drawing", "mirror"]
        | Literal["exposure", "window", "compression", "resolution", "rotation", "crop"]
    )
    amount: float = 0
    seed: int = 0
    text: str = ""


@dataclass(frozen=True, slots=True)
class Slice:
    """One slice of a volume, counted from 0, through one window or through three as colours."""

    index: int
    windows: tuple[Window, ...]


@dataclass(frozen=True, slots=True)
class Framing:
    """What a profile does to every image last: it pads it, and then shrinks it."""

    pad_to_square: bool = False
    max_pixels: int | None = None


@dataclass(frozen=True, slots=True)
class ImageRef:
    """An image as a model is shown it: the hash of what is stored, and what is done to that.

    A drawing is made from nothing, so it has no digest. A slice has its volume's.
    """

    digest: str
    edit: Perturbation | None = None
    slice: Slice | None = None
    framing: Framing | None = None

    @property
    def stored(self) -> "ImageRef":
        """The image as the vault gives it, before any edit or framing."""
        return ImageRef(self.digest, slice=self.slice)


@dataclass(frozen=True, slots=True)
class Case:
    """One study of one patient, who is known by a pseudonym.

    Attributes:
        image: Its main image: the preferred view, or one slice. Cases are ordered by it.
        modality: DICOM's code, or empty.
        report: The radiologist's text, if the label sheet had it.
        partial: The image's header shows it to be a slice, or one of several frames.
        notes: What ingest had to guess about it, or did to it.
        films: Its other diagnostic radiographs, the best first, if whole studies were ingested.
        date: The study's, in ISO 8601, or empty.
        age: The patient's whole years at the study.
        indication: Why the study was asked for, or empty.
        consensus: What became of each finding that several of a sheet's readers labelled.
    """

    id: str
    patient: str
    image: ImageRef
    groups: Mapping[str, str] = field(repr=False)
    modality: str = ""
    report: str = field(default="", repr=False)
    partial: bool = False
    notes: tuple[CaseNote, ...] = ()
    films: tuple[Film, ...] = ()
    volume: Volume | None = None
    prior: Prior | None = None
    date: str = field(default="", repr=False)
    age: int | None = field(default=None, repr=False)
    indication: str = field(default="", repr=False)
    consensus: tuple[Consensus, ...] = field(default=(), repr=False)

    @property
    def view(self) -> str:
        """The code of its main image's view, or empty."""
        view = self.groups.get("view", UNKNOWN)
        return "" if view == UNKNOWN else view.upper()

    @property
    def digests(self) -> list[str]:
        """The digests of all its stored images, the prior's included."""
        own = [self.image.digest, *(film.digest for film in self.films)]
        volume = [self.volume.digest] if self.volume else []
        return [*own, *volume, *(self.prior.digests if self.prior else ())]

    @property
    def is_slice(self) -> bool:
        """Whether this is one slice or frame of a study that a radiologist would read whole."""
        return self.partial or self.modality in _VOLUMES_AND_CLIPS


@dataclass(frozen=True, slots=True)
class Item:
    """One question about one case.

    Attributes:
        finding: Empty for a question that came from a question set.
        options: `YES_NO`, or letters, or none for an open question.
        gold: The right option, or an open question's reference answer.
        texts: What each letter stands for.
        abnormal: The option that means disease, where that is known: "yes" can mean healthy.
        pair: Shared by the two items of a confusing pair.
        origin: Where `gold` came from.
    """

    id: str
    case: Case
    finding: str
    question: str
    paraphrases: tuple[str, ...]
    options: tuple[str, ...]
    gold: str = field(repr=False)
    texts: tuple[str, ...] = ()
    abnormal: str = ""
    pair: str = ""
    categories: tuple[str, ...] = ()
    origin: LabelOrigin = FROM_SHEET

    @property
    def choices(self) -> dict[str, str]:
        """Each option's text. Yes and no stand for themselves."""
        return dict(zip(self.options, self.texts or self.options, strict=True))

    @property
    def patient(self) -> str:
        return self.case.patient

    @property
    def image(self) -> ImageRef:
        return self.case.image


@dataclass(frozen=True, slots=True)
class Cohort:
    """Cases and the questions about them, both in the order of their images' digests.

    Attributes:
        drawn_from: The cohort of which this is a sample.
        confounders: The confounders recorded when a run was created. If None, they are computed
            from the cases.
    """

    name: str
    cases: tuple[Case, ...]
    items: tuple[Item, ...]
    drawn_from: "Cohort | None" = field(default=None, compare=False, repr=False)
    confounders: Confounders | None = field(default=None, compare=False, repr=False)

    @property
    def findings(self) -> list[str]:
        return sorted({item.finding for item in self.items} - {""})

    @property
    def closed(self) -> list[Item]:
        return [item for item in self.items if item.options]

    @property
    def patients(self) -> int:
        return len({case.patient for case in self.cases})

    def only(self, case_ids: Collection[str]) -> "Cohort":
        return replace(
            self,
            cases=tuple(case for case in self.cases if case.id in case_ids),
            items=tuple(item for item in self.items if item.case.id in case_ids),
        )


def finding_key(name: str) -> str:
    """Return a finding's normalised name: `Pleural_Thickening` is `pleural thickening`."""
    return " ".join(name.replace("_", " ").lower().split())


def corrected_item_id(instance: str, finding: str, phrasings: Iterable[str], label: str) -> str:
    """Return the id of the item that has a reviewer's label, under one wording of its question."""
    return digest(["corrected", instance, finding, list(phrasings), label])[:32]
