"""This module reads the questions about each finding, from the built-in file or a site's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from overread.core.cohort import YES_NO, Case, Item, finding_key
from overread.core.documents import parse_toml
from overread.core.errors import LabelError
from overread.core.hashing import digest
from overread.core.label_origin import FROM_SHEET, LabelOrigin
from overread.ingest import limits

FORMAT = 1
_SLOT = "{finding}"


@dataclass(frozen=True, slots=True)
class Wording:
    """The questions about each finding. Each entry is a question, then its paraphrases."""

    findings: Mapping[str, tuple[str, ...]]
    template: tuple[str, ...]

    def phrasings(self, finding: str) -> tuple[str, ...]:
        limits.require_short(finding, limits.NAME_TEXT, "The name of a finding")
        if finding not in self.findings and not self.template:
            raise _faulty(f"has no [template] and no entry for {finding!r}")
        return self.findings.get(finding) or tuple(t.replace(_SLOT, finding) for t in self.template)

    def item(self, case: Case, finding: str, gold: str, origin: LabelOrigin = FROM_SHEET) -> Item:
        question, *paraphrases = self.phrasings(finding)
        # A sheet's label keeps the id that it had before labels had origins.
        stated = [] if origin == FROM_SHEET else [origin]
        name = digest([case.id, finding, question, paraphrases, gold, *stated])[:32]
        asked = (finding, question, tuple(paraphrases), YES_NO)
        return Item(name, case, *asked, gold, abnormal="yes", origin=origin)


def built_in_text() -> str:
    return (resources.files(__package__) / "wording.toml").read_text("utf-8")


def read_wording(path: Path | None = None) -> Wording:
    if path and path.stat().st_size > limits.MIB:
        raise _faulty("is over 1 MiB")
    try:
        text = path.read_text("utf-8-sig") if path else built_in_text()
        document = parse_toml(text, "The wording file")
    except ValueError as error:
        raise _faulty(f"is not TOML in UTF-8: {error}") from None
    tables = document.get("findings", {})
    if document.get("format") != FORMAT:
        raise _faulty(f"must say `format = {FORMAT}`")
    if document.keys() - {"format", "template", "findings"} or not isinstance(tables, dict):
        raise _faulty("may hold only `format`, [template] and [findings.NAME] tables")

    template = _phrasings("template", document["template"]) if "template" in document else ()
    if not all(_SLOT in line for line in template):
        raise _faulty(f"needs {_SLOT} in every line of [template]")
    findings: dict[str, tuple[str, ...]] = {}
    for name, table in tables.items():
        phrasings = _phrasings(name, table)
        for key in map(finding_key, [name, *table.get("also", ())]):
            if findings.setdefault(key, phrasings) != phrasings:
                raise _faulty(f"words {key!r} twice")
    # More paraphrases mean more chances to flip, so findings would not be comparable.
    if len({len(phrasings) for phrasings in [*findings.values(), template] if phrasings}) > 1:
        raise _faulty("must give every question the same number of paraphrases")
    return Wording(findings, template)


def _phrasings(name: str, table: object) -> tuple[str, ...]:
    limits.require_short(name, limits.NAME_TEXT, "The name of a finding in the wording file")
    match table:
        case {"question": str(question), "paraphrases": list(paraphrases), **rest}:
            also = rest.pop("also", [])
            texts = [question, *paraphrases, *also] if isinstance(also, list) else [None]
            if not rest and all(isinstance(text, str) and text.strip() for text in texts):
                if len(paraphrases) > limits.PARAPHRASES:
                    raise _faulty(f"has over {limits.PARAPHRASES} paraphrases under {name!r}")
                where = f"A line of the wording file, under {name!r},"
                limits.require_short(
                    max([question, *paraphrases], key=len), limits.PROMPT_TEXT, where
                )
                if len({question, *paraphrases}) <= len(paraphrases):
                    raise _faulty(f"repeats a line under {name!r}")
                return question, *paraphrases
    raise _faulty(f"needs a `question` and a list of `paraphrases` under {name!r}")


def _faulty(fault: str) -> LabelError:
    return LabelError(
        f"The wording file {fault}.",
        remedy="`overread wording` prints the built-in file, to copy and edit.",
    )
