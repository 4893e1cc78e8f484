"""This module tells a heading that names a finding from one that only looks like it."""

import re
from collections.abc import Collection
from functools import cache, lru_cache

from pydicom.datadict import keyword_dict

from overread.core.cohort import finding_key

_LEGEND = re.compile(r"(?i)[(\[]? *\b(y/n|yes/no|1/0|0/1|1 ?= ?yes.*) *[)\]]?|[?:*]+ *$")
_PRESENT = r"present|presence|positive|pos|yes|y n|yes no|1 0|0 1|seen|found|detected"
_ANSWER = re.compile(
    rf"(?>({_PRESENT}|absent|negative|neg|targets?|labels?|class(es|ification)?|category|y|gt"
    r"|(ground)?truth|ground|true|false|gold|reference|ref|standard|results?|outcome|values?|flag"
    r"|answer|output|response|consensus|final|binary|actual|expected|correct|disease|condition"
    r"|finding|diagnosis|dx|annotation|tag|case|control|event|is|has|read|reading|majority|vote"
    r"|befund|ergebnis|diagnose|r[eé]sultat|resultado|col|column|var|variable|field|spalte"
    r"|\d+|[a-z])\b ?)+"
)
_SIDES = {"l": "left", "lt": "left", "li": "left", "r": "right", "rt": "right", "re": "right"}
_QUALIFIER = re.compile(
    r"((left|right|l|r|lt|rt|li|re|links|rechts|gauche|droite?|izquierd[ao]|derech[ao]|both"
    r"|(bi|uni)lateral|upper|middle|mid|lower|apical|basal|[rl][uml][lz]|lobe|zone|lung|sided?"
    r"|small|medium|large|mild|moderate|severe|acute|chronic|old|new|simple|tension)\b ?)+"
)
_DETAIL = r"side|laterality|size|location|severity|grade|type|no|absent|negative|neg"
_CIRCUMSTANCE = re.compile(
    rf"(is |has )?({_DETAIL}|p(a?)ediatric|adult|child|male|female|ap|pa|frontal|lateral|supine"
    r"|erect|upright|mobile|bedside|rotated|rotation|inverted|flipped|(image )?quality|adequate"
    r"|usable|readable|diagnostic|suboptimal( study)?|unchanged|train(ing)?|test|val|valid(ation)?"
    r"|holdout|selected|sampled|duplicate|deleted|anonymi[sz]ed|consent(ed)?|eligible|complete(d)?"
    r"|signed|urgent|stat|priority|emergency|admitted|deceased|died|death|alive|prior|priors"
    r"|agree(d|ment)?|disagree(d|ment)?|discordant|discrepancy|adjudicated|uncertain|difficult"
    r"|crowd|iscrowd|[xy] ?(min|max|\d)?|width|height|rows|columns|others?( \w+)?"
    r"|.* dicom|dicom .*)"
)
_WHO = r"reader|rater|rad|radiologist|observer|annotator|reviewer|grader|expert"
_READER = rf"(?:{_WHO}) (?:\d+|[a-z])|r \d+|dr \w+"
_MODEL = re.compile(
    r"(ai|model|cad|algorithm|vendor|predict(ed|ions?))"
    r"( (output|result|prediction|label|finding|read)s?| \d+| [a-z])?"
)
_ADJUDICATOR = (
    r"(?:consensus|final|adjudicat(?:or|ed|ion)|arbit(?:er|rator|ration)|ground truth"
    r"|tie ?break(?:er)?|(?:gold|reference)(?: standard)?)(?: (?:read(?:er|ing)?|label|\d+))?"
)
_ASSERTION = re.compile(r"(finding )?(status|state|assertion|certainty|polarity)")
_READER_COLUMN = re.compile(
    rf"({_WHO}|labell?er|coder|user|befunder)( ?(id|name|no|number|initials|code))?"
    r"|(read|labell?ed|annotated|rated) by"
)
_MASK = re.compile(r"encoded ?pixels|(mask |segmentation )?rle( mask)?|segmentation|mask")
_CORNER = re.compile(r"(b?box |roi )?(min |center |centre )?([xy]) ?(min|max|\d|center|centre)?")
_EXTENT = re.compile(r"(b?box |roi )?(w|h|width|height)")
_WHOLE_BOX = re.compile(r"(bounding |b)?box(es)?( x y w h)?|polygon|coordinates")


def words_of(heading: str) -> str:
    """Return a heading as lower-case words: `readerID_2` gives `reader id 2`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)", " ", heading)
    return re.sub(r"[\W_]+", " ", spaced).casefold().strip()


def named(heading: str) -> str:
    """Return the finding that a heading names: `Effusion (Y/N)?` names `effusion`."""
    return finding_key(_LEGEND.sub("", heading)) or finding_key(heading)


def is_answer(heading: str) -> bool:
    """Return whether a heading, such as `Target`, stands for a label without saying of what."""
    return bool(_ANSWER.fullmatch(words_of(named(heading)))) or is_mask(heading)


def is_qualifier(heading: str) -> bool:
    """Return whether a heading, such as `Left`, needs a finding's name to mean anything."""
    return bool(_QUALIFIER.fullmatch(words_of(named(heading))))


def is_vague(heading: str) -> bool:
    """Return whether a heading may well be about a finding, and does not say which."""
    return is_answer(heading) or is_qualifier(heading)


def is_circumstance(heading: str, known: Collection[str]) -> bool:
    """Return whether a heading is about the patient, the image or the sheet's upkeep."""
    words = words_of(_LEGEND.sub("", heading))
    detail = re.fullmatch(rf"(.+) ({_DETAIL})|no (.+)", words)
    is_detail = detail and (detail[1] or detail[3]) in known
    return bool(_CIRCUMSTANCE.fullmatch(words) or is_detail or words in _dicom_keywords())


def is_mask(heading: str) -> bool:
    return bool(_MASK.fullmatch(words_of(heading)))


def is_reader(heading: str) -> bool:
    return bool(_READER_COLUMN.fullmatch(words_of(heading)))


@lru_cache(maxsize=1024)
def is_adjudicator(reader: str) -> bool:
    return bool(re.fullmatch(_ADJUDICATOR, words_of(reader)))


@lru_cache(maxsize=1024)
def is_model(reader: str) -> bool:
    return bool(_MODEL.fullmatch(words_of(reader)))


def is_assertion(heading: str) -> bool:
    """Return whether a heading, such as `Status`, may say if the row's finding is there."""
    return bool(_ASSERTION.fullmatch(words_of(heading)))


def adjudicated(heading: str) -> str:
    """Return the finding of a heading such as `Effusion (consensus)`, or else nothing."""
    found = re.fullmatch(rf"{_ADJUDICATOR} (.+)|(.+?) {_ADJUDICATOR}", words_of(heading))
    return named(found[1] or found[2]) if found else ""


def legend_in(heading: str) -> list[tuple[str, str]]:
    """Return each code and its word, from a heading such as `Effusion (1=no, 2=yes)`."""
    return re.findall(r"(-?\d) ?[=:] ?([^\W\d]+)", heading) + [
        (code, said) for said, code in re.findall(r"(?<![=:\w])([^\W\d]+) ?= ?(-?\d)", heading)
    ]


def box_headings(headings: Collection[str]) -> set[str]:
    """Return the headings that place a box. A width and a height alone may be the image's."""
    corners = {h: found[3] for h in headings if (found := _CORNER.fullmatch(words_of(h)))}
    whole = {heading for heading in headings if _WHOLE_BOX.fullmatch(words_of(heading))}
    if {*corners.values()} != {"x", "y"}:
        return whole
    return {*whole, *corners, *(each for each in headings if _EXTENT.fullmatch(words_of(each)))}


def finding_and_reader(heading: str) -> tuple[str, str] | None:
    """Split a heading such as `Effusion (reader 2)` or `R2_effusion`, if it names a reader."""
    found = re.fullmatch(rf"({_READER}) (.+)|(.+?) ({_READER})", words_of(heading))
    return (found[2] or found[3], found[1] or found[4]) if found else None


def under(parent: str, heading: str, known: Collection[str], *, is_certain: bool) -> str:
    """Return one heading for a column that has two, such as `Left` under `Pneumothorax`.

    A parent that only groups columns, such as `Findings`, is dropped. Unless it `is_certain`, the
    parent may belong to columns further left, and is used only by a heading that needs one.
    """
    over, words = words_of(parent), words_of(heading)
    if not parent or not heading or parent == heading:
        return heading
    if re.fullmatch(_READER, over) or _MODEL.fullmatch(over):
        return f"{parent} {heading}"
    if is_qualifier(parent) and (is_certain or named(heading) in known):
        return f"{_SIDES.get(over, parent)} {heading}"
    if is_answer(parent) or over == "findings" or named(heading) in known:
        return heading
    if re.fullmatch(rf"{_READER}|{_DETAIL}", words) or _MODEL.fullmatch(words):
        return f"{named(parent).capitalize()} {heading}"
    if is_qualifier(heading):
        return f"{_SIDES.get(words, heading).capitalize()} {named(parent)}"
    if re.fullmatch(rf"{_PRESENT}|consensus|final|reference|label|truth|ground truth", words):
        return parent
    return f"{parent} {heading}" if is_certain and named(parent) in known else heading


@cache
def _dicom_keywords() -> frozenset[str]:
    """Return the DICOM keywords of several words. One word, such as `Mass`, could be a finding."""
    return frozenset(words for words in map(words_of, keyword_dict) if " " in words)
