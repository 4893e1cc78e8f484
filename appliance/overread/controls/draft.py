"""A control's drafted report: what it means to say, and its words for that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from overread.core.draft_errors import ErrorKind
from overread.core.draft_marks import Mark
from overread.ingest.synthetic import SIDES, stated_in
from overread.judge.errors.names import judges_name


@dataclass(frozen=True, slots=True)
class Draft:
    """It is worded unlike the signed reports, so the judge has to read both.

    Attributes:
        stated: Each finding that it calls present, with its side if it has one.
        compares: It compares the study with a prior one.
    """

    stated: Mapping[str, str]
    denied: tuple[str, ...] = ()
    compares: bool = False

    @property
    def text(self) -> str:
        seen = [
            f"{name} is seen on the {side}" if side else f"{name} is seen"
            for name, side in self.stated.items()
        ]
        sentences = [*seen, *(f"no {name} is seen" for name in self.denied)]
        if not seen:
            sentences.append("no acute abnormality")
        if self.compares:
            sentences.append("the appearances are unchanged from the prior study")
        return "FINDINGS: " + " ".join(f"{each.capitalize()}." for each in sentences)

    def says_of(self, finding: str) -> str:
        """Return the right ruling of the judge's task `finding`."""
        if finding in self.stated:
            return "present"
        return "absent" if finding in self.denied else "not_mentioned"

    def errors(self, report: str) -> Iterator[Mark]:
        """Yield what a reviewer should mark against a drawn study's report. No judge reads it."""
        signed = stated_in(report)
        for name in dict.fromkeys([*signed, *self.stated]):
            if name not in self.stated:
                yield Mark(ErrorKind.MISSED, judges_name(name))
            elif name not in signed:
                yield Mark(ErrorKind.FALSE_FINDING, judges_name(name))
            elif self.stated[name] != SIDES.get(name, ""):
                yield Mark(ErrorKind.WRONG_SIDE, judges_name(name))
        if self.compares:
            yield Mark(ErrorKind.INVENTED_COMPARISON)
