"""Reads reports with medspaCy's sectionizer and ConText, for `open_i.py` to compare with ours.

It runs in an environment of its own, takes a JSON list of [text, finding] on standard input, and
prints a list of rulings. medspaCy has no findings of its own, so it is given patterns that cover
what our vocabulary does. Its rules for sections, sentences and context are its defaults.
"""

import json
import sys
from functools import cache

import medspacy
from loguru import logger
from medspacy.ner import TargetRule

PATTERNS = {
    "atelectasis": r"atelecta\w+|collapsed?",
    "cardiomegaly": r"cardiomegaly|enlarged (?:heart|cardiac)|cardiac enlargement"
    r"|enlargement of the (?:heart|cardiac)"
    r"|(?:heart|cardiac silhouette)(?: (?!not|normal)\w+){0,4} (?:enlarged|large)",
    "consolidation": r"consolidat\w+",
    "edema": r"o?edema",
    "emphysema": r"(?<!subcutaneous )emphysem\w+",
    "fibrosis": r"(?<!cystic )fibro(?:sis|tic)",
    "fracture": r"fracture[sd]?",
    "granuloma": r"granulom\w+",
    "hernia": r"hernias?",
    "infiltrate": r"infiltrat\w+",
    "mass": r"mass(?:es|like)?(?! effect)",
    "nodule": r"\w*nodul\w+",
    "pleural effusion": r"(?<!pericardial )effusions?|pleural fluid",
    "pleural thickening": r"pleural(?:[ -]\w+)? thickening|apical cap\w*",
    "pneumonia": r"\w*pneumonia",
    "pneumothorax": r"\w*pneumothora\w+",
    "scoliosis": r"\w*scolio\w+|(?:dextro|levo) ?curvature|curvature(?: \w+){0,3} spine",
}
NOT_FINDINGS = (
    *("reason_for_examination", "chief_complaint", "history_of_present_illness", "comparison"),
    *("past_medical_history", "family_history", "social_history", "patient_instructions"),
)

logger.remove()
nlp = medspacy.load()
nlp.add_pipe("medspacy_sectionizer")
nlp.get_pipe("medspacy_target_matcher").add(
    [TargetRule(name, name, pattern=rf"\b(?:{pattern})\b") for name, pattern in PATTERNS.items()]
)


@cache
def rulings(text: str) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for span in nlp(text).ents:
        about = span._
        if about.section_category in NOT_FINDINGS or about.is_hypothetical or about.is_family:
            continue
        word = "absent" if about.is_negated else "uncertain" if about.is_uncertain else "present"
        found.setdefault(span.label_, set()).add(word)
    return found


def ruling(text: str, name: str) -> str:
    words = rulings(text).get("pleural effusion" if name == "effusion" else name, set())
    return next(
        (word for word in ("present", "uncertain", "absent") if word in words), "not_mentioned"
    )


print(json.dumps([ruling(text, name) for text, name in json.load(sys.stdin)]))
