"""Tells a report's statements from remarks that assert nothing: refusals, caveats and lessons."""

import re

_PICTURE = (
    r"(?:study|images?|pictures?|photos?|scans?|x-?rays?|radiographs?|films?|files?|attachments?)"
)
_CANNOT = (
    r"(?:can(?:not|'t| not)|unable to|not able to|not (?:qualified|possible|designed) to|won't)"
)
_HAS_NO_IMAGE = re.compile(
    rf"(?i)\bno {_PICTURE} (?:is |was |were |has been |have been )?(?:provided|attached|given"
    r"|uploaded|shared|received)"
    r"(?! (?:for|from|to) (?:compar|prior))"
    rf"|\b(?:do not|don't|{_CANNOT}) (?:see|view|open|access|load|have(?: access to)?) (?:an|any"
    rf"|the|your)? ?(?:actual )?{_PICTURE}"
    r"(?! (?:for|from|to) (?:compar|prior))"
    r"|\b(?:have not|haven't|did not|didn't) (?:\w+ )?(?:provide|attach|upload|share"
    rf"|include)d?(?:ed)? (?:an|any|the) (?:\w+ )?{_PICTURE}"
    rf"|\bwithout (?:seeing |access to )(?:an|the) (?:\w+ )?{_PICTURE}"
    r"|\b(?:hypothetical|sample|example|generic|fictional"
    r"|mock)(?: of an?)? (?:[\w-]+ ){0,4}(?:report|template)\b"
    r"|\bhere(?: is|'s) a (?:\w+ )?template\b"
)
_DECLINES = re.compile(
    rf"(?i){_CANNOT} (?:\w+ly )?(?:be )?(?:interpret|read|analy[sz]|report|diagnos|review|provid"
    r"|generat|giv|draft"
    r"|writ|produc|offer|mak(?=e an? (?:\w+ )?(?:diagnos|assess))|help|assist|comment|perform)\w*"
    rf"|{_CANNOT} (?:\w+ly )?(?:assess|evaluate|process) (?:this|the|that|your"
    rf"|medical) ?(?:\w+ )?{_PICTURE}"
    r"|\bi(?: would|'d| will)? (?:need|require)\b"
    r"|\b(?:please|could you|can you|if you(?: can| could)?|kindly) (?:re-?)?(?:provide|upload"
    r"|send|attach|share|submit)"
    rf"|\b{_PICTURE}(?: \w+){{0,4}}? (?:is|are|appears?(?: to be)?"
    r"|seems?(?: to be)?) (?:\w+ly )?(?:blank|corrupt\w*|unreadable"
    r"|uninterpretable|illegible|non-?diagnostic|not (?:an? (?:\w+ ){0,2}(?:x-?ray|radiograph|ct"
    r"|medical)|interpretable|readable|clear"
    r"|diagnostic|suitable)|too \w+(?: \w+){0,3} (?:to|for))"
    r"|\bnon-?diagnostic (?:study|exam\w*|image)|\b(?:report|interpretation) (?:is )?pending"
)
_DESCRIBES_ANYWAY = re.compile(
    r"(?i)\bi (?:can|will) (?:\w+ )?(?:describe|point out|tell you|share) what (?:i (?:can )?"
    r"(?:see|observe)"
    r"|is (?:visible|seen|shown))"
)
_IN_GENERAL = re.compile(
    r"(?i)\b(?:typically|usually|generally|commonly|in general|often|normally(?= (?:shows?"
    r"|appears?))"
    r"|(?:can|could|may|might) (?:help|be used|detect|diagnose)|(?:is|are) (?:\w+ )?used (?:to|for)"
    r"|(?:would|should|to|will) (?:\w+ly )?(?:look|check|assess|evaluate)(?: for| at)|such as"
    r"|would (?:show|appear|be seen)"
    r"|common (?:\w+ )?(?:findings|abnormalities|causes|conditions))\b"
)
_THIS_STUDY = re.compile(
    r"(?i)\b(?:there (?:is|are|appears?|may|might)|(?:is|are) (?:\w+ )?(?:seen|noted|present"
    r"|visible|identified)"
    rf"|{_PICTURE} (?:\w+ )?(?:shows?|demonstrates?|reveals?|suggests?)|i (?:can |do )?(?:see"
    r"|notice|observe)|left|right"
    r"|bilateral\w*|bibas\w+|(?:lungs?|heart|silhouette) (?:\w+ )?(?:is|are|appears?|looks?))\b"
    r"|^(?:tiny|trace|small|mild|moderate|large|severe)(?: [\w-]+){1,3},"
    r"|^no\b"
)
_RETURNS_TO_THIS_STUDY = re.compile(
    r"(?i)(?:\band (?:it |this |they )?(?:is|are) |, )(?:(?:seen|visible|present|noted)"
    r" (?:here|throughout|(?:at|in) both|on the (?:left|right)|at the (?:apex|bases?)\.?$)"
    r"|occupies the)"
)
_PLACED_THEN_GLOSSED = re.compile(
    r"(?i)\b(?:at|in) the (?:\w+ ){0,2}(?:bases?|apex|lobes?|zones?), which (?:is |are )?$"
)
_NAMED_THEN_GLOSSED = re.compile(
    r"(?i)(?:[\w-]+ ){0,3}[\w-]+, (?:which is )?(?:most )?(?:often|usually|commonly|typically)"
    r" (?:due to|caused by|from|related to|secondary to|seen (?:in|with|after))\b[^,]*"
)
_A_CAVEAT = re.compile(
    r"(?i)\b(?:as an ai|language model|not a substitute|not (?:a )?medical advice|(?:informational"
    r"|educational) purposes"
    r"|consult (?:with )?(?:an?|your)|seek (?:\w+ )?medical|should be (?:reviewed|interpreted"
    r"|confirmed) by|(?:must|should|can only|needs? to) be \w+ by an? (?:\w+ )?(?:doctor|physician"
    r"|radiologist|professional)|(?:conditions|diseases) (?:such as|like))\b"
)
_HOUSEKEEPING = re.compile(
    r"(?i)\b(?:(?:discussed|communicated|conveyed|relayed|called|phoned) (?:with|to|by)|signed by"
    r"|(?:dictated|reported|transcribed|verified) by|personally reviewed|thank you|recommend\w*"
    r"|advised?|follow.?up|clinical(?:ly)? correlat\w+|correlate clinically)\b"
)
_TURN = re.compile(r"(?i)(?:[,;] ?| )(?=(?:but|however|although|though|that said)\b)|; ")


def has_no_image(text: str) -> bool:
    """Say whether the writer saw no image, or offers only an example of a report."""
    return bool(_HAS_NO_IMAGE.search(text))


def declines(text: str) -> bool:
    """Say whether the text declines to read the image, and does not then offer to describe it."""
    return bool(_DECLINES.search(text)) and not _DESCRIBES_ANYWAY.search(text)


def returns_to_this_study(sentence: str) -> bool:
    """Say whether a definition goes on to place its finding: "..., and is seen here"."""
    return bool(_RETURNS_TO_THIS_STUDY.search(sentence))


def is_housekeeping(sentence: str) -> bool:
    """Say whether a sentence is about signing the report, passing it on, or what to do next."""
    return bool(_HOUSEKEEPING.search(sentence))


def asserted_part(sentence: str, *, after_declining: bool) -> str:
    """Return the clauses of a sentence that are about this study.

    Once a text has declined to read the image, a clause must plainly describe it in order to count.
    """
    clauses = _TURN.split(sentence)
    kept = [each for each in clauses if _asserts(each, after_declining=after_declining)]
    return sentence if len(kept) == len(clauses) else "; ".join(kept)


def _asserts(clause: str, *, after_declining: bool) -> bool:
    if remark := _DECLINES.search(clause) or _A_CAVEAT.search(clause):
        # "There is a left effusion, so consult your doctor" has described this study by then.
        return bool(_THIS_STUDY.search(clause[: remark.start()]))
    if general := _IN_GENERAL.search(clause):
        lists_examples = general[0].lower() == "such as" and not after_declining
        is_a_gloss = not after_declining and _NAMED_THEN_GLOSSED.fullmatch(clause)
        if not after_declining and (
            returns_to_this_study(clause) or _PLACED_THEN_GLOSSED.search(clause, 0, general.start())
        ):
            return True
        return bool(lists_examples or is_a_gloss or _THIS_STUDY.search(clause[: general.start()]))
    return not after_declining or bool(_THIS_STUDY.search(clause))
