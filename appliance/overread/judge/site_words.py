"""Applies a site's vocabulary to either kind of judge."""

from dataclasses import replace
from typing import TypeVar

from overread.core.hashing import digest
from overread.core.messages import Judgement
from overread.core.model_info import BaseJudgeInfo, VocabularyInfo
from overread.judge.clinical.site_vocabulary import SiteVocabulary

Info = TypeVar("Info", bound=BaseJudgeInfo)

_CLINICAL_TASKS = ("reading", "match", "closeness", "grade")
"""`finding` is not here, since a report's markup comes off before its words are spelled out."""


def with_vocabulary(info: Info, vocabulary: SiteVocabulary) -> Info:
    """Make the vocabulary part of a judge's identity. An empty one changes nothing."""
    if not vocabulary.entries:
        return info
    about = VocabularyInfo(digest=vocabulary.digest, entries=vocabulary.entries)
    return info.replace(identity=digest([info.identity, about.digest]), vocabulary=about)


def spelled_out(reply: str, want: Judgement, vocabulary: SiteVocabulary) -> tuple[str, Judgement]:
    """Return a reply and its task in words that the judge knows, if the task is a clinical one."""
    if not vocabulary.entries or want.task not in _CLINICAL_TASKS:
        return reply, want
    spell = vocabulary.spelled_out
    options = tuple((key, spell(text)) for key, text in want.options)
    return spell(reply), replace(
        want, question=spell(want.question), reference=spell(want.reference), options=options
    )
