"""Rewrites tables, tick boxes and other forms of a template as lines of "label: value"."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from overread.judge.clinical.scope import terms_in, terms_of
from overread.judge.clinical.vocabulary import NAMED, PLACES, SIDES, SIZES, THINGS, tokens
from overread.judge.reports.words import HEADINGS, LISTS, answer_in

BULLET = re.compile(r"(?:-(?![\d-])|\(?\d{1,2}[.)](?!\d)|\(?[a-h][.)](?= ))\s*")
_TICKS, _CROSSES = "\u2713\u2714\u2705\u221a", "\u2717\u2718\u274c"
_BOX = re.compile(
    rf"\[ ?([xX{_TICKS}{_CROSSES}+]?)[ _\t]?\]|\( ?([xX{_TICKS}]?) ?\)"
    r"|([\u2611\u2612\u25a0\u25a3])\ufe0f?"
    r"|[\u2610\u25a1\u25a2]"
)
_PLACEHOLDER = re.compile(
    r"(?i)[\[<{] ?(?:insert|describe|enter|specify|state|add|list|mention|if|e\.g|your|choose"
    r"|select|[\w ]{1,30}/[\w /]{1,40}[\]>}])[^\]>}]{0,300}[\]>}]?"
)
_MARK = rf"(?:\(([+-])\)|([{_TICKS}{_CROSSES}])\ufe0f?)"
_SPELLINGS = tuple(
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r":[\s-]{0,3}\t|:- ", ": "),
        (r"(?<=\w) ?(?:\.{3,}|_{3,}|=+>?|->|\u2192)\s?(?=[\w+-])", ": "),
        (r"(?i)\?\s?(?=(?:yes|no|none|absent|present|negative|not seen)\b(?! \w+ \w))", ": "),
        (r"(?<=\w) ?\(-\)(?=[,;.]|$)", ": no"),
        (r"(?<=\w) ?\(\+\)(?=[,;.]|$)", ": yes"),
        (r"\(-\) ?(?=[A-Za-z])", "; no "),
        (r"\(\+\) ?(?=[A-Za-z])", "; "),
        (r"^\[-\] ?(?=[A-Za-z])", "No "),
        (r"[\[\]{}]", ""),
    )
)
_ANSWER = r"(?:yes|no|none|[yn]|true|false|absent|present|negative|positive|not seen)\b(?! \w+ \w)"
_ASKED = re.compile(
    r"(?i)(?:^|(?<=[.;,] )|(?<=\t))(?:(?:is|are)(?: there)? |(?:does|do) (?:the|this) \w+ "
    r"(?:show|have) |has )?"
    r"(?:an? |any )?(?P<label>[\w /-]{2,60}?)(?: (?:is |are )?(?:present|seen|identified"
    r"|detected|visible"
    rf"|noted|evident|found))?(?P<end>\?$|\? (?=\w)|[:?] ?(?={_ANSWER}))"
)
_SHORTHAND = re.compile(r"(?i)([\w /-]{2,40}?) (yes|no)\.?")
_DASHED = re.compile(r"([\w /-]{2,40}?) ?(?: -|--|\t) ?(\S.*)")
_TRAILING_ANSWER = re.compile(
    r"(?i)([\w /-]{2,40}?)(?:[,;] ?| \(| |-)(yes|no|none|nil|[yn+-])\)?\.?"
)
_DETAILS = SIDES | SIZES | {"enlarged", "upper", "lower"}
_OVER_A_LIST = ("negative for", "positive for", "pertinent negatives", "negative findings")
_RULE = re.compile(r"[\s|:+=-]*")
_SAYS_ABSENT = re.compile(r"(?i)absent|no|negative|not \w+|normal")
_SAYS_PRESENT = re.compile(r"(?i)present|yes|positive|seen|abnormal")
_NO_PART_OF_A_FINDING = re.compile(r"(?i)#|no\.|confidence|probability|score|code|prior|previous")


def as_fields(lines: Sequence[str]) -> list[str]:
    """Return the lines, with each field of a template on a line of its own."""
    found: list[str] = []
    for line, following in pairwise([*_without_tables(lines), ""]):
        above = found[-1].lower() if found else ""
        is_bare = above in _OVER_A_LIST and not re.search(r"[.,]", line + following)
        if above in LISTS and (
            BULLET.match(line) or (is_bare and is_label(line) and is_label(following))
        ):
            found[-1] += ":"
        bullet = BULLET.match(line)
        mark, rest = (bullet[0], line[bullet.end() :]) if bullet else ("", line)
        pieces = [
            field
            for piece in _without_boxes(_PLACEHOLDER.sub("", rest))
            for field in _one_to_a_line(_with_a_colon(piece, following))
        ]
        found += [f"{mark}{piece}".replace("\t", " ").strip() for piece in pieces]
    return found


def without_bullet(line: str) -> str:
    return line[found.end() :] if (found := BULLET.match(line)) else line


def is_label(text: str) -> bool:
    """Say whether some words only name a finding or a place, and so may head a field."""
    if not 0 < len(text) <= 60 or re.search(r"[a-z]{3}\. [A-Z]", text):
        return False
    row = tokens(text)
    plain = all(token.kind in ("term", "filler", "and", "or", "comma", "article") for token in row)
    return plain and bool(terms_of(row) & (THINGS | PLACES | SIDES))


def _without_tables(lines: Sequence[str]) -> Iterator[str]:
    heads: list[str] = []
    for place, line in enumerate(lines):
        cells = [cell.strip() for cell in re.split(r"\|" if "|" in line else r"\t", line)]
        cells = cells[line.startswith("|") : len(cells) - line.endswith("|")]
        following = lines[place + 1] if place + 1 < len(lines) else ""
        if line and _RULE.fullmatch(line) and len(line) > 2:
            continue
        if len(cells) < 2 or (":" in cells[0].rstrip(":") and "|" in line):
            heads = []
            yield from cells
        elif "|" not in line and not heads and (":" in line or re.search(r"\.\t", line)):
            yield line  # a typist's gap, and no table
        elif not heads and _is_head(cells, following):
            heads = cells
        else:
            yield from _row(cells, heads if len(heads) == len(cells) else [""] * len(cells))


def _is_head(cells: Sequence[str], following: str) -> bool:
    if not re.search(r"[|\t]", following):
        return False
    if all(terms_in(cell) & THINGS and is_label(cell) for cell in cells):
        return True  # the findings run across, and their values lie below
    named = terms_in(cells[0]) & (THINGS | PLACES) - {"abnormal"}
    heading = HEADINGS.get(cells[0].lower().rstrip(":"))
    return not named and not cells[0].isdigit() and (not heading or len(cells[1].split()) <= 2)


def _row(cells: Sequence[str], heads: Sequence[str]) -> Iterator[str]:
    if all(terms_in(head) & NAMED for head in heads):
        yield from (f"{head}: {_cell(cell)}" for head, cell in zip(heads, cells, strict=True))
        return
    if all(map(_is_answer, heads)):  # a column of findings that are present, and one of the others
        pairs = zip(heads, cells, strict=True)
        yield from (f"{cell}: {head}" for head, cell in pairs if is_label(cell))
        return
    columns = [
        (head, cell)
        for place, (head, cell) in enumerate(zip(heads, cells, strict=True))
        if not _NO_PART_OF_A_FINDING.match(head) and (place or not cell.isdigit())
    ]
    if not columns:
        return
    if len(columns) > 2 and not terms_in(columns[0][1]) & THINGS and is_label(columns[1][1]):
        columns[:2] = [("", f"{columns[0][1]} {columns[1][1]}")]  # a region, then its finding
    (_, label), *values = columns
    label = label.rstrip(":")
    sides = [(head, cell) for head, cell in values if head.lower() in ("left", "right")]
    if sides:
        yield from (f"{head} {label}: {_cell(cell)}" for head, cell in sides)
        return
    is_choice = any(_SAYS_ABSENT.fullmatch(head) for head, _ in values)
    words = [
        head if is_choice and _cell(cell) == "yes" else _cell(cell)
        for head, cell in values
        if not is_choice or _cell(cell) == "yes" or not _is_answer(head)
    ]
    if is_choice or not any(map(answer_in, words)):
        words = [each for each in words if each != "no"] or words[:1]
    elif "no" in map(answer_in, words[:1]):
        words = words[:1]
    yield f"{label}: {', '.join(each for each in words if each and answer_in(each) != 'blank')}"


def _is_answer(head: str) -> bool:
    return bool(_SAYS_ABSENT.fullmatch(head) or _SAYS_PRESENT.fullmatch(head))


def _cell(cell: str) -> str:
    if box := _BOX.fullmatch(cell):
        return "yes" if any(box.groups()) else "no"
    marks = dict.fromkeys(f"xX{_TICKS}", "yes") | dict.fromkeys(_CROSSES, "no") | {"-": ""}
    return marks.get(cell.rstrip("\ufe0f"), cell)


def _without_boxes(line: str) -> list[str]:
    """Keep what is ticked. A finding beside an empty box is absent."""
    if mark := re.fullmatch(rf"{_MARK} ?([\w /-]{{2,60}})|([\w /-]{{2,60}}):? ?{_MARK}\.?", line):
        sign, label = mark[1] or mark[2] or mark[5] or mark[6], mark[3] or mark[4]
        if is_label(label):
            return [f"{label}: {'yes' if sign in f'+{_TICKS}' else 'no'}"]
    boxes = list(_BOX.finditer(line))
    if not boxes:
        return [line]
    edges = [0, *(edge for box in boxes for edge in box.span()), len(line)]
    texts = [
        line[start:end].strip(" \t,;/|") for start, end in zip(edges[::2], edges[1::2], strict=True)
    ]
    ticked = [any(box.groups()) for box in boxes]
    if texts[-1].strip(".") or not texts[0]:
        lead, options = texts[0], texts[1:]
    else:  # each box follows its words
        lead, first = _lead_and_first_option(texts[0])
        options = [first, *texts[1:-1]]
    return _chosen(lead.rstrip(":? "), list(zip(options, ticked, strict=True)))


def _lead_and_first_option(text: str) -> tuple[str, str]:
    lead, _, option = text.rstrip(": ").replace("?", ":").rpartition(":")
    if not lead and (last := re.fullmatch(r"(?i)(.+)\s(yes|no|present|absent)", text)):
        return last[1], last[2]
    return lead, option.strip()


def _chosen(lead: str, options: Sequence[tuple[str, bool]]) -> list[str]:
    if lead and not any(terms_in(option) & NAMED for option, _ in options):
        return [f"{lead}: {', '.join(option for option, ticked in options if ticked)}"]
    found = [f"{lead}:"] if lead else []
    for option, ticked in options:
        label = option.partition(":")[0].rstrip(".")
        if ticked:
            found.append(f"- {option.rstrip(':.')}.")
        elif is_label(label) and terms_in(label) & NAMED:
            found.append(f"{label}: no")
    return found


def _with_a_colon(line: str, following: str) -> str:
    """Rewrite "Effusion - no", "Effusion ... no" and the like."""
    for pattern, plain in _SPELLINGS:
        line = pattern.sub(plain, line)
    line = _ASKED.sub(_as_a_label, line)
    answered = [_SHORTHAND.fullmatch(piece) for piece in re.split(r"[,;.] ", line)]
    if len(answered) > 1 and all(each and is_label(each[1]) for each in answered):
        return "; ".join(f"{each[1]}: {each[2]}" for each in answered if each)
    # In wrapped prose, a last "no" is about the next line.
    goes_on = following and ":" not in following and not _TRAILING_ANSWER.fullmatch(following)
    if ":" not in line:
        for pattern in (
            (_DASHED,) if goes_on and line.endswith((" no", " NO")) else (_DASHED, _TRAILING_ANSWER)
        ):
            found = pattern.fullmatch(line)
            if found and (is_label(found[1]) or found[1].lower() in HEADINGS):
                return f"{found[1]}: {'no' if found[2] == '-' else found[2]}"
    return line


def _as_a_label(asked: re.Match[str]) -> str:
    """Rewrite "Is there an effusion? Small" and "Effusion seen: no" as fields."""
    label, end = asked["label"], asked["end"]
    if not is_label(label) or not terms_in(label) & THINGS:
        return asked[0]
    following = asked.string[asked.end() : asked.end() + 60].partition(".")[0]
    if end == "?" or (
        end == "? " and (terms_in(following) & THINGS or not terms_in(following) & _DETAILS)
    ):
        return f"{label}{end}"
    return f"{label}: "


def _one_to_a_line(line: str) -> Iterator[str]:
    """Break a line before each label in it, as in "Pneumothorax: No Effusion: Yes"."""
    done = 0
    for colon in re.finditer(r":(?!\d)", line):
        before = line[max(done, colon.start() - 80) : colon.start()]
        in_a_field = ":" in line[done : colon.start()][:80]
        if (length := _label_length(before, in_a_field=in_a_field)) is not None:
            start = colon.start() - length
            yield line[done:start].rstrip(" \t,;/|")
            done = start
    yield line[done:]


def _label_length(before: str, *, in_a_field: bool) -> int | None:
    """Return how much of the text before a colon is a label, if something else comes before it."""
    if stop := re.search(r"(?s).*(?:[.;!\t]\s?|[,/|] (?=[^,]+$)(?=.))", before):
        label = before[stop.end() :]
        is_a_list = stop[0].rstrip()[-1:] in ",/|" and not in_a_field
        if ":" not in label and not is_a_list and is_label(label):
            return len(label)
    value = before.rpartition(":")[2]
    if not in_a_field or ":" not in before:
        return None
    if value.strip().lower() in SIDES:
        return len(value.strip())
    starts = [word.start() for word in re.finditer(r"(?<=\s)\w", value)][1:][-4:]
    labels = [value[start:] for start in starts if is_label(value[start:])]
    capitalised = [each for each in labels if re.match(r"[A-Z][a-z]", each)]
    unplaced = [each for each in labels if not terms_in(each) & _DETAILS]
    return len((capitalised or unplaced or labels)[0]) if labels else None
