"""A site's own abbreviations, synonyms and findings, which the judge reads as words that it knows.

Text is rewritten before any rule sees it. A finding that is new to the judge becomes two terms: one
that marks it as a finding, and one that is its name.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Annotated, Literal, TypeAlias

from pydantic import StringConstraints

from overread.core.hashing import digest
from overread.core.records import Record
from overread.judge.clinical.vocabulary import SITE_TERM, THINGS, tokens

Rewrite: TypeAlias = Callable[[str], str]
Phrase: TypeAlias = Annotated[
    str, StringConstraints(strip_whitespace=True, pattern=r"\w", max_length=100)
]

_AN_ANSWER = re.compile(r"(?i)yes|no|not|[a-hny]|\d+")


class SiteFinding(Record):
    """A finding or a device that the judge does not know.

    Attributes:
        also: Other ways to write it.
        kind_of: A finding that the judge knows, and that this one is a case of.
    """

    also: tuple[Phrase, ...] = ()
    kind_of: Phrase | None = None
    device: bool = False


class SiteVocabulary(Record):
    """The content of a site's `vocabulary.toml`.

    Attributes:
        abbreviations: What each stands for. One in capitals counts only in capitals.
        synonyms: For words that the judge knows, the site's other ways to write them.
    """

    format: Literal[1]
    abbreviations: Mapping[Phrase, Phrase] = {}
    synonyms: Mapping[Phrase, tuple[Phrase, ...]] = {}
    findings: Mapping[Phrase, SiteFinding] = {}

    @cached_property
    def digest(self) -> str:
        """A hash of its entries, which comments and their order do not change."""
        return digest(self.as_json())

    def __hash__(self) -> int:
        return hash(self.digest)

    @property
    def entries(self) -> int:
        return len(self.abbreviations) + len(self.synonyms) + len(self.findings)

    def spelled_out(self, text: str) -> str:
        """Return the text with each abbreviation and synonym replaced by what it means."""
        for rewrite in self._spellings:
            text = rewrite(text)
        return text

    def marked(self, text: str) -> str:
        """Return the text spelled out, and with the site's findings as terms for the rules."""
        return self._marks(self.spelled_out(text))

    def unmarked(self, text: str) -> str:
        """Return a marked text as a person would read it."""
        return self._names(text)

    @cached_property
    def _spellings(self) -> list[Rewrite]:
        capitals = {key: words for key, words in self.abbreviations.items() if key.isupper()}
        others = {key: words for key, words in self.abbreviations.items() if not key.isupper()}
        return [
            _replacing(capitals, re.NOFLAG),
            _replacing(others),
            _replacing(dict(self._synonyms())),
        ]

    @cached_property
    def _marks(self) -> Rewrite:
        return _replacing({name: self._terms_of(name) for name in self.findings})

    @cached_property
    def _names(self) -> Rewrite:
        return _replacing({self._terms_of(name): name for name in self.findings})

    def _synonyms(self) -> Iterator[tuple[str, str]]:
        others = {name: finding.also for name, finding in self.findings.items()}
        for meaning, phrases in (*self.synonyms.items(), *others.items()):
            # A meaning stands for itself, so that no shorter synonym is replaced inside it.
            yield from ((phrase, meaning) for phrase in (*phrases, meaning) if phrases)

    def _terms_of(self, name: str) -> str:
        finding = self.findings[name]
        mark = "sitedevice" if finding.device else "sitefinding"
        # A term is one word, so "90" stands for each space in the name, and "99" for a nine.
        words = re.findall(r"[^\W_]+", name.lower().replace("9", "99"))
        spelled = SITE_TERM + "90".join(words) + "90"
        return " ".join(filter(None, [finding.kind_of, mark, spelled]))

    def fault(self) -> str | None:
        """Return what is wrong with an entry, if the judge could not use it as it was meant."""
        meanings: dict[str, str] = {}
        for phrase, meaning in (*self.abbreviations.items(), *self._synonyms()):
            if _AN_ANSWER.fullmatch(phrase):
                return f'"{phrase}" could be a model\'s answer, so it cannot stand for other words'
            if meanings.setdefault(_key(phrase), meaning) != meaning:
                return f'"{phrase}" is given two meanings'
        for name, finding in self.findings.items():
            if finding.kind_of and not any(t.word in THINGS for t in tokens(finding.kind_of)):
                return f'"{name}" is a kind of "{finding.kind_of}", which the judge does not know'
            if not finding.kind_of and any(t.word in THINGS for t in tokens(name.split()[-1])):
                return f'"{name}" ends in a known finding, so it needs `kind_of`, or is a synonym'
        return None


NO_VOCABULARY = SiteVocabulary(format=1)


def site_name(term: str) -> str | None:
    """Return the name of a site's finding from its term, or None for any other term."""
    if not term.startswith(SITE_TERM):
        return None
    meanings = {"90": " ", "99": "9"}
    return re.sub("9[09]", lambda pair: meanings[pair[0]], term.removeprefix(SITE_TERM)).strip()


def _key(phrase: str) -> str:
    return " ".join(re.split(r"[\s_-]+", phrase.lower()))


def _replacing(meanings: Mapping[str, str], flags: re.RegexFlag = re.IGNORECASE) -> Rewrite:
    """Replace the longest of some phrases as whole words, in the plural too and across a break."""
    if not meanings:
        return str
    known = {_key(phrase): meaning for phrase, meaning in meanings.items()}
    longest_first = sorted(meanings, key=len, reverse=True)
    forms = (
        r"[\s_-]{1,9}".join(map(re.escape, re.split(r"[\s_-]+", each))) for each in longest_first
    )
    pattern = re.compile(rf"(?<![^\W_])({'|'.join(forms)})(?:e?s)?(?![^\W_])", flags)
    return partial(pattern.sub, lambda found: known.get(_key(found[1]), found[0]))
