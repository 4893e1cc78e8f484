"""The card's elements, and how it is read from XML and written to it."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from overread.core.documents import require_shallow
from overread.core.errors import OverreadError
from overread.core.text import printable

NAMESPACE = "https://mc.chai.org/v0.2/schema.xsd"
LARGEST = 2 * 2**20
"""The most bytes of a vendor's card. The published ones have about a hundredth of that."""

USEFULNESS, FAIRNESS, SAFETY = KEY_METRICS = tuple(
    f"KeyMetrics/{name}"
    for name in ("UsefulnessUsabilityEfficacy", "FairnessEquity", "SafetyReliability")
)
_ROOT = "AppliedModelCard"
_FACTS = "TrustIngredients/AISystemFacts"
_SECTIONS = {
    "BasicInfo": "ModelName ModelDeveloper DeveloperContact",
    "ReleaseInfo": "ReleaseStage ReleaseDate ReleaseVersion GlobalAvailability EHRCompatibility? "
    "RegulatoryApproval?",
    "ModelSummary": "Summary Keywords",
    "UsesAndDirections": "IntendedUseAndWorkflow PrimaryIntendedUsers HowToUse "
    "TargetedPatientPopulation CautionedOutOfScopeSettings",
    "Warnings": "KnownRisksAndLimitations KnownBiasesOrEthicalConsiderations ClinicalRiskLevel",
    _FACTS: "OutcomesAndOutputs ModelType FoundationModels? InputDataSource "
    "OutputAndInputDataTypes DevelopmentDataCharacterization BiasMitigationApproaches "
    "OngoingMaintenance Security? Transparency?",
    "TrustIngredients/TransparencyInformation": "FundingSource ThirdPartyInformation? "
    "StakeholdersConsulted",
    **dict.fromkeys(
        KEY_METRICS,
        "MetricGoal Results Interpretation TestType TestingDataDescription "
        "ValidationProcessAndJustification",
    ),
    "Resources": "EvaluationReferences? ClinicalTrial? PeerReviewedPublications "
    "ReimbursementStatus? PatientConsentOrDisclosure",
    "": "Bibliography",
}
"""The elements of each section, in the schema's order. One that ends in `?` may be left out."""
_LISTS = {"EHRCompatibility": "EHR", "Keywords": "Keyword"}
_NOT_IN_XML = re.compile("[\ufffe\uffff]")


class MetricResult(NamedTuple):
    label: str
    value_json: str


@dataclass(frozen=True)
class Card:
    """What a card says, by each element's path, such as `BasicInfo/ModelName`.

    `results` are by the paths of `KEY_METRICS`.
    """

    texts: Mapping[str, str] = field(default_factory=dict)
    lists: Mapping[str, Sequence[str]] = field(default_factory=dict)
    results: Mapping[str, Sequence[MetricResult]] = field(default_factory=dict)
    is_signed: bool = False


def path_of(name: str) -> str:
    """Return the path of the element with this name, which must be outside the key metrics."""
    [path] = (path for path, _ in _elements() if path.rpartition("/")[2] == name)
    return path


def parse(content: bytes) -> Card:
    """Read a vendor's card. It may lack any element, and one that the schema lacks is ignored."""
    remedy = "Give the vendor's CHAI Applied Model Card, as an XML file."
    if len(content) > LARGEST:
        raise OverreadError(f"The vendor's card is over {LARGEST // 2**20} MB.", remedy=remedy)
    try:
        root = fromstring(_as_saved(content), forbid_dtd=True)
    except DefusedXmlException:
        raise OverreadError(
            "The vendor's card has a document type or entities, which are never read.",
            remedy="Remove its <!DOCTYPE ...> declaration, or ask the vendor for a plain card.",
        ) from None
    except (ParseError, LookupError, ValueError) as error:
        where = f" at line {error.position[0]}" if isinstance(error, ParseError) else ""
        raise OverreadError(
            f"The vendor's card cannot be read as XML{where}.", remedy=remedy
        ) from None
    require_shallow(root, "The vendor's card")
    if root.tag.rpartition("}")[2] != _ROOT:
        raise OverreadError(f"The vendor's card is XML, but is no {_ROOT}.", remedy=remedy)
    texts, lists = {}, {}
    for path, _ in _elements():
        if (name := path.rpartition("/")[2]) in _LISTS:
            lists[path] = list(filter(None, map(_text, _find(root, f"{path}/{_LISTS[name]}"))))
        elif name != "Results" and (text := "\n\n".join(map(_text, _find(root, path))).strip()):
            texts[path] = text
    results = {section: list(_results(root, section)) for section in KEY_METRICS}
    for section in KEY_METRICS:  # version 0.1 gave its results in words
        for words in filter(None, map(_text, _find(root, f"{section}/Result"))):
            path = f"{section}/Interpretation"
            texts[path] = f"{words}\n\n{texts.get(path, '')}".strip()
    return Card(texts, lists, results, is_signed=bool(_find(root, "Signature")))


def as_xml(card: Card, otherwise: str) -> bytes:
    """Write a card. A required element that it has no text for says `otherwise`."""
    root = Element(_ROOT, xmlns=NAMESPACE)
    made = {"": root}

    def element(path: str) -> Element:
        if path not in made:
            parent, _, name = path.rpartition("/")
            made[path] = SubElement(element(parent), name)
        return made[path]

    for path, is_optional in _elements():
        section, _, name = path.rpartition("/")
        if is_optional and not (card.texts.get(path) or card.lists.get(path)):
            continue
        own = element(path)
        if name in _LISTS:
            for entry in card.lists.get(path, ()):
                SubElement(own, _LISTS[name]).text = _safe(entry)
        elif name == "Results":
            for label, value in card.results[section]:
                result = SubElement(own, "MetricResult")
                SubElement(result, "Label").text = _safe(label)
                SubElement(result, "ValueJson").text = _safe(value)
        else:
            own.text = _safe(card.texts.get(path) or otherwise)
    indent(root)
    return bytes(tostring(root, encoding="UTF-8", xml_declaration=True)) + b"\n"


def _as_saved(content: bytes) -> str | bytes:
    """Decode a file that is in Unicode, since an editor that saves it keeps the old declaration."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if b"\x00" in content and not is_wide:
        return content
    try:
        return content.decode("utf-16" if is_wide else "utf-8-sig").lstrip()
    except UnicodeDecodeError:
        return content.lstrip()


def _elements() -> Iterator[tuple[str, bool]]:
    """Yield each element's path, and whether it is optional."""
    for section, names in _SECTIONS.items():
        for name in names.split():
            yield f"{section}/{name.removesuffix('?')}".lstrip("/"), name.endswith("?")


def _find(parent: Element, path: str) -> list[Element]:
    return parent.findall("/".join(f"{{*}}{name}" for name in path.split("/")))


def _text(element: Element) -> str:
    return "".join(element.itertext()).strip()


def _results(root: Element, section: str) -> Iterator[MetricResult]:
    for result in _find(root, f"{section}/Results/MetricResult"):
        label, value = (" ".join(map(_text, _find(result, n))) for n in ("Label", "ValueJson"))
        if value:
            yield MetricResult(label, value)


def _safe(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", printable(text.replace("\r\n", "\n")))
