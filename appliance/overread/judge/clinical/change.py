"""Rewrites the ways of saying that a finding has changed, or has not, as one word each.

Many of them hold a denial that is not a denial of the finding: "no change in the effusion" and
"incomplete resolution of the effusion" both say that it is there.
"""

import re

_DEGREE = (
    r"(?:(?:significant|substantial|appreciable|relevant|definite|material|measurable|notable"
    r"|interval|further|overall|major|obvious|evident|real|convincing|meaningful|gross|marked"
    r"|radiographic|detectable|discernible|perceptible|noticeable|apparent|clear|great|much|any"
    r"|complete|full|short term|other|essential|dramatic)(?:ly)? |(?:appreciabl|measurabl|notabl"
    r"|noticeabl|full)y |(?:evidence|signs?) of |yet |been |really |shown? "
    r"|got(?:ten)? |become ){0,4}"
)
_DIRECTIONS = {
    "unchanged": (r"changes?|differences?|alteration", r"changed?|different|altered"),
    "notworse": (
        r"increase|worsening|progression|growth|expansion|deterioration|extension",
        r"increased?|worsen(?:ed|ing)?|worse|progress(?:ed)?|grow|larger|bigger|expanded"
        r"|enlarging|increasing",
    ),
    "notbetter": (
        r"decrease|improvement|reduction|regression|resolution|clearing|clearance|resorption",
        r"decreased?|improved?|improving|smaller|better|regressed|diminished|shrunk",
    ),
}
"""For each word: the nouns, then the verbs and adjectives, whose denial it stands for."""

_NOUNS = "|".join(nouns for nouns, _ in _DIRECTIONS.values())
_CHANGE = rf"(?:{_NOUNS}|enlargement)"
_GONE = (
    r"(?:resolv(?:ed|e)|cleared|gone|disappeared|reexpanded|resorbed|reabsorbed|drained|evacuated)"
)
_GOING = r"(?:resolution|clearing|clearance|reexpansion|resorption|drainage|evacuation)"
_HOW_MUCH = r"(?:slight|mild|minimal|marked|moderate)(?:ly)?"
_PRIOR = r"(?:the |a |any )?(?:most recent |recent )?(?:prior|previous|earlier|last|comparison|old)"
_SEEN = r"(?:there|present|seen|visible|evident|identified|apparent|demonstrated|noted|visualized)"

_NO_CHANGE_IN = re.compile(
    rf"\b(?:no|without|not?(?: been)? any|little|lack of|absence of) {_DEGREE}(?P<noun>{_CHANGE})"
    rf"(?: or {_DEGREE}{_CHANGE})?(?: (?:is |are |has been )?{_SEEN})?"
    rf"(?: (?:since|from|compared (?:to|with)) {_PRIOR}(?: \w+)?)?"
    r" (?:in|of|to|involving|regarding|with (?:respect|regard) to) (?P<rest>[^.;:]{0,300})"
)
_ORGAN = re.compile(
    r"(?:the |either |any )?(?:\w+ ){0,2}(?:heart|cardi\w+|mediastin\w+|hil\w+|aort\w+|ventric\w+"
    r"|nodes?|arter\w+|liver|spleen|sulci|thyroid|atri\w+)\b"
)
_OR_A_NEW_ONE = re.compile(
    r",? (?:or|nor) (?=(?:any |a )?(?:new|acute|evidence|signs?|development)\b)"
)
_REWRITES = tuple(
    (re.compile(pattern), word)
    for pattern, word in (
        (r"(?:(?<=has )|(?<=have ))since (?=(?:\w+ly |been )?\w+ed\b)", ""),
        (rf"\b(?:most|much|part|some|the (?:bulk|majority)) of ([^.;,]{{1,60}}?) ha(?:s|ve)"
         rf" (?:now )?{_GONE}\b", r"better \1"),
        (rf"\b{_GOING} of (?:most|much|part|some|the (?:bulk|majority)) of\b"
         rf"|\b\d\d ?(?:%|percent) (?:{_GONE}|{_GOING})\b"
         rf"|\b{_GONE} (?:somewhat|slightly|a little|considerably|substantially|for the most part"
         r"|to (?:some|a \w+) (?:extent|degree))\b", "better"),
        (r"(?<=not )(?:seen|appear|seem|felt|thought|shown) to have (?=\w+ed\b|grown\b)", ""),
        (
            rf"\b(?:near(?:ly)?|almost|all but|incomplete(?:ly)?|partial(?:ly)?|partly|largely"
            r"|mostly|subtotal|substantial(?:ly)?|virtually|some(?:what)?|slight(?:ly)?"
            r"|slow(?:ly)?|just about|practically|close to|less than|early|limited"
            r"|considerabl[ey]|marked(?:ly)?|significant(?:ly)?|moderate|mild"
            rf"|continued|ongoing|progressive|gradual|further|minimal|not quite)"
            rf"(?:,? but (?:not |in)(?:complete|entire|full|total)(?:l?y)?,?)?"
            rf"(?:[ -](?:complete(?:ly)?|total(?:ly)?|fully"
            rf"|full|entire(?:ly)?|interval)){{0,2}} (?:{_GONE}|{_GOING})\b",
            "better",
        ),
        (rf"\b(?:{_GONE}|{_GOING}) (?:is |was )?(?:only )?(?:in part|partially|partly"
         r"|incomplete(?:ly)?|partial|almost \w+ly|(?:not (?:yet )?|nearly |almost )complete)\b",
         "better"),
        (
            rf"\b(?:not|never|fail(?:s|ed|ure) to|yet to)(?: (?:yet|been|fully|completely|entirely"
            rf"|totally)){{0,3}} (?:{_GONE}|clear(?= *(?:$|[.,;]))(?<=to clear)|removed)\b"
            rf"|\b(?:failure of|failed|delayed|delay in) {_GOING}\b"
            rf"|\bnon[ -]?(?:resolving|resolution|resolved)\b"
            rf"|\b(?:to (?:ensure|document|confirm|assess|verify|show|demonstrate|check)(?: for)?"
            rf"|until|follow(?:ed|[ -]?up| up \w+)? to) (?:\w+ ){{0,2}}{_GOING}\b",
            "persists",
        ),
        (
            rf"\bnot (?:\w+ly )?{_SEEN} (?:(?:on|in|at the time of) {_PRIOR}|before|previously)\b"
            rf"|\b(?:not previously|previously not) {_SEEN}\b"
            rf"|\b(?:was|were) not {_SEEN} (?:in|on) (?:\w+ ){{0,4}}(?:19|20)\d\d\b"
            rf"|\bnot {_SEEN} (?:in|on the) (?:19|20)\d\d\b"
            r"|\binterval (?:development|appearance) of\b",
            "new",
        ),
        (rf", (?:which w(?:as|ere) )?{_SEEN} (?:previously|[oi]n {_PRIOR}[^,.;]{{0,40}}),", ""),
        (r"\b(?:not|no longer) (?:quite )?(?:as|so) (?:large|big|extensive|prominent|marked|dense"
         r"|severe|conspicuous|pronounced)\b", "less marked"),
        (rf"\bneither ([^.;]{{1,80}}) nor ([^.;]{{1,80}}) (?:has|have) {_DEGREE}changed\b",
         r"unchanged \1 and unchanged \2"),
        (r"(?<=resolved)([,;]? (?:but |and )?[\w ]{3,60}) ha(?:s|ve) not(?= *(?:$"
         r"|[.,;]))", r"\1 persists"),
        # How much it has changed is not how large it is.
        (rf"\b{_HOW_MUCH}(?:(?<=ly) (?=increas|decreas|improv|wors|reduc|smaller|larger)"
         r"| (?=(?:interval )?(?:increase|decrease|improvement|reduction|progression)\b))"
         rf"|(?:(?<=creased)|(?<=improved)|(?<=worsened)) {_HOW_MUCH}(?=$|[.,;]| in | since )", ""),
        (rf"(?:(?<=has )|(?<=have ))not {_DEGREE}enlarged\b", "notworse"),
        (r"(?<=not )come back\b", "recurred"),
        (r"\b(?:completely|fully) (?:drained|evacuated)\b", "resolved"),
        (r"(?<=been )(?:withdrawn|pulled|discontinued|taken out)(?= *(?:$|[.,;]))", "removed"),
        (rf"\b{_GOING} of ([^.;]{{1,80}}) (?:is|remains) (?:(?:only |still )?(?:incomplete|partial)"
         r"|(?:near(?:ly)?|almost|not(?: yet| quite)?)[ -](?:complete|total))\b", r"better \1"),
        (rf"\bno {_DEGREE}changes?,? n?or (?!{_DEGREE}{_CHANGE})", "unchanged; no "),
        (r"\b(?:after|following|since|(?:status )?post) ((?:[\w-]+ ){0,3}(?:tube|drain|catheter"
         r"|line)) removal(?= *(?:$|[.;]|, (?:no|there)\b| there\b))", r"; \1 removed;"),
        (r"\b(?:been )?extubat(?:ed|ion)\b", "; endotracheal tube removed"),
        (r"\bnot new\b|\b(?:again|still)(?= (?:seen|noted|demonstrated|identified)\b)", "persists"),
        *(
            (rf"\b(?:not|no|neither|fail(?:s|ed) to) {_DEGREE}(?:{verbs})"
             rf"(?: n?or (?:{verbs}|\w+er))?"
             r"(?= *(?:$|[.,;:)])| (?:in (?:size|extent|appearance|position|volume|the interval)"
             r"(?! (?:(?:or|and) \w+ )?of\b)|since|from|than|compared|when|over|on|and|but"
             r"|\w+ly)\b)", word)
            for word, (_, verbs) in _DIRECTIONS.items()
        ),
    )
)  # fmt: skip


def with_changes_as_words(text: str) -> str:
    """Rewrite a sentence in lower case, whose contractions are spelled out."""
    for pattern, word in _REWRITES:
        text = pattern.sub(word, text)
    return _NO_CHANGE_IN.sub(_still_there, text)


def _still_there(found: re.Match[str]) -> str:
    """Rewrite "no change in A or B" as "unchanged A and B"."""
    noun, rest = found["noun"], found["rest"]
    if noun == "enlargement":
        if _ORGAN.match(rest) and not re.search(r"\b(?:further|interval)\b", found[0]):
            return found[0]  # "No enlargement of the heart" does deny a finding.
        noun = "increase"
    word = next(word for word, (nouns, _) in _DIRECTIONS.items() if re.fullmatch(nouns, noun))
    if re.match(r"(?:acute |active )?(?:to )?(?:suggest|indicate)\b", rest):
        return found[0]
    if noun == "changes" and re.search(r"^(?:no|without) changes of (?!the\b)", found[0]):
        return found[0]  # "No changes of emphysema" means no signs of it.
    listed, *denied = _OR_A_NEW_ONE.split(rest, maxsplit=1)
    listed, *after = re.split(
        r"(?=\b(?:but|with|without|no|which|and there)\b)", listed, maxsplit=1
    )
    later = with_changes_as_words("".join(after)) + "".join(f"; no {each}" for each in denied)
    opening = "; " if found[0].startswith("without") else ""
    return f"{opening}{word} {re.sub(r' n?or ', f' and {word} ', listed)}{later}"
