"""Relates a site's words for a finding to the names that the judge's errors have."""

from functools import lru_cache

from overread.judge.clinical.site_vocabulary import NO_VOCABULARY, SiteVocabulary
from overread.judge.errors.mentions import mentions_in
from overread.judge.errors.words import family_of
from overread.judge.reports.finding import finding_in
from overread.judge.reports.report import parse_report
from overread.judge.reports.words import NAMES


def name_of(words: str, vocabulary: SiteVocabulary) -> str:
    """Return the judge's name for a finding, or raise `ValueError` if it has none."""
    if words.lower() in NAMES.keys() - {"abnormality"}:
        return words.lower()
    report = parse_report(f"FINDINGS: There is {words}.", vocabulary)
    names = {each.name for each in mentions_in(report, vocabulary)}
    if len(names) != 1 or "" in names:
        raise ValueError(f'"{words}" is not one finding that the judge knows')
    return names.pop()


@lru_cache(maxsize=1024)
def judges_name(finding: str) -> str:
    """Return the name that errors about a labelled finding have. It is empty if they have none."""
    try:
        return name_of(finding, NO_VOCABULARY)
    except ValueError:
        return ""


@lru_cache(maxsize=2**14)
def is_a_kind_of(name: str, finding: str) -> bool:
    """Say whether an error's finding is a labelled one by another name, or is a kind of it."""
    if not name:
        return False
    is_the_same = family_of(name) == family_of(judges_name(finding))
    return is_the_same or finding_in(f"There is {name}.", finding) == "present"
