"""Gathers a report's mentions into findings, so that what is said twice is counted once."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

from overread.judge.errors.details import are_other_lines, lie_apart, lie_together, on_other_sides
from overread.judge.errors.mentions import Mention, unusual
from overread.judge.errors.words import DISCRETE, GRAVE, SIGNS

_GOES_ON = re.compile(
    r"(?i)(?:this|these|they|it|may|could|(?:the )?(?:\w+ )?(?:findings?|appearance|differential"
    r"|considerations?))\b"
)
_OFFERS_A_CHOICE = re.compile(r"(?i)\b(?:or|versus|vs|differential|include)\b|/")
_AT_THE_BASES = ("pleural effusion", "hiatal hernia")
_SHADOWS = ("opacity", "nodule", "lesion")
_BESIDE = re.compile(r"(?i)\b(?:and|also|as well as|separate|additional|another)\b")
_EXPLAINS = re.compile(
    r"(?i)\b(?:consistent|compatible|keeping|likely|probabl\w+|possibl\w+|presum\w+|may|might|could"
    r"|represent\w*|reflect\w*|suggest\w*|favou?r\w*|due|secondary|related|from|or|versus|vs"
    r"|sequela\w*|indicat\w+|concern\w*|suspici\w+)\b|/"
)
_SAME_WORDS = 0.6
"""Findings outside the vocabulary are the same if this share of the shorter one's words is."""


@dataclass(eq=False, slots=True)
class Finding:
    """All that a report says of one finding in one place.

    Attributes:
        part_of: The finding that it is a sign of, or a possible cause of. The two count as one.
    """

    mentions: list[Mention] = field(repr=False)
    part_of: "Finding | None" = None

    @property
    def name(self) -> str:
        return self.mentions[0].name

    @property
    def family(self) -> str:
        return self.mentions[0].family

    @property
    def is_certain(self) -> bool:
        return any(each.is_certain for each in self.mentions)

    @property
    def is_an_artifact(self) -> bool:
        """It is named only as what spoils the image, as in "Artifact from EKG leads"."""
        is_on_the_skin = self.name in ("lead", "wire")
        return is_on_the_skin and all(
            each.terms & {"artifact", "artefact"} for each in self.mentions
        )

    @property
    def sentences(self) -> list[str]:
        return list(dict.fromkeys(each.sentence for each in self.mentions))

    @property
    def whole(self) -> "Finding":
        """The finding that it is counted under, which may be itself."""
        return self.part_of.whole if self.part_of else self

    def is_the_same_as(self, other: "Finding") -> bool:
        """Say whether two findings are of one kind, wherever they lie."""
        if self.name and other.name:
            return self.family == other.family and not are_other_lines(
                self.mentions, other.mentions
            )
        if self.name or other.name:
            return False
        ours, theirs = (unusual(each.mentions[0].terms) for each in (self, other))
        return len(ours & theirs) >= _SAME_WORDS * min(len(ours), len(theirs))

    def is_a_sign_of(self, other: "Finding") -> bool:
        if other.family in _AT_THE_BASES and all("upper" in e.terms for e in self.mentions):
            return False
        names = (each.name if each.name in SIGNS else each.family for each in self.mentions)
        return any(other.family in SIGNS.get(name, ()) for name in names)

    def is_apart_from(self, cause: "Finding") -> bool:
        """Say whether it is a second finding beside that cause, unless a text links the two."""
        return self.family in _SHADOWS and cause.family in DISCRETE

    def can_lie_with(self, other: "Finding") -> bool:
        ours, theirs = self.mentions, other.mentions
        return not on_other_sides(ours, theirs) and not lie_apart(ours, theirs)


def findings_of(mentions: Iterable[Mention]) -> list[Finding]:
    findings: list[Finding] = []
    for mention in mentions:
        new = Finding([mention])
        same = (each for each in findings if each.is_the_same_as(new) and each.can_lie_with(new))
        if earlier := max(same, key=lambda each: _shared_terms(each, mention), default=None):
            earlier.mentions.append(mention)
        else:
            findings.append(new)
    for link in (_diagnosis_of, _what_it_explains):
        for finding in (each for each in reversed(findings) if not each.part_of):
            near = [e for e in findings if e.whole is not finding and e.can_lie_with(finding)]
            finding.part_of = link(finding, near)
    for finding in findings:
        _put_the_grave_choice_first(finding)
    return findings


def _put_the_grave_choice_first(choice: Finding) -> None:
    """Count "atelectasis or pneumonia" under the pneumonia, so that it has that weight."""
    first = choice.whole
    if choice.family not in GRAVE or first.family in GRAVE or first.is_certain:
        return
    if not first.is_a_sign_of(choice):
        choice.part_of, first.part_of = None, choice


def _shared_terms(finding: Finding, mention: Mention) -> int:
    return max(len(each.terms & mention.terms) for each in finding.mentions)


def _diagnosis_of(sign: Finding, near: Sequence[Finding]) -> Finding | None:
    """Return the pneumonia of "opacity, consistent with pneumonia", which is one finding."""
    causes = (each for each in near if sign.is_a_sign_of(each) and _are_linked(sign, each))
    return next((each for each in causes if each.is_certain or not sign.is_certain), None)


def _what_it_explains(finding: Finding, near: Sequence[Finding]) -> Finding | None:
    """Return the opacity of "opacity, which may be pneumonia", or the first of "A or B"."""
    first = finding.mentions[0]
    goes_on = bool(_GOES_ON.match(first.sentence))
    if finding.is_certain and (finding.name or not goes_on):
        return None
    for other in near:
        if other.is_certain and other.is_a_sign_of(finding) and _are_linked(other, finding):
            return other
    for other in reversed(near):
        places = {each.place for each in other.mentions}
        is_a_choice = first.place in places and not other.is_certain
        if is_a_choice and _OFFERS_A_CHOICE.search(first.sentence):
            return other
        if goes_on and not finding.name and first.place - 1 in places:
            return other
    return None


def _are_linked(sign: Finding, cause: Finding) -> bool:
    """Say whether a cause is given in the sign's sentence, in the next, or in the impression."""
    if sign.is_apart_from(cause):
        return _is_said_to_explain(cause, sign)
    return any(
        ours.place == theirs.place
        or (theirs.place == ours.place + 1 and _GOES_ON.match(theirs.sentence))
        or (ours.place == theirs.place + 1 and ours.is_a_device and _GOES_ON.match(ours.sentence))
        or (theirs.place > ours.place and (theirs.concludes or lie_together([ours], [theirs])))
        for ours, theirs in product(sign.mentions, cause.mentions)
    )


def _is_said_to_explain(cause: Finding, sign: Finding) -> bool:
    """Say whether the words link them, or the impression has the cause in place of the sign."""
    if all(each.concludes for each in cause.mentions) and not any(
        each.concludes for each in sign.mentions
    ):
        return True
    return any(
        _EXPLAINS.search(ours.sentence) or not _BESIDE.search(ours.sentence)
        if ours.place == theirs.place
        else theirs.place == ours.place + 1 and _GOES_ON.match(theirs.sentence)
        for ours, theirs in product(sign.mentions, cause.mentions)
    )
