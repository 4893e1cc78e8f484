"""The one way in which a document that someone gives is parsed."""

import io
from xml.etree.ElementTree import fromstring

import ijson
import pytest

from overread.core import documents
from overread.core.documents import TooDeep, parse_json, parse_toml

NESTED = {
    "JSON lists": lambda n: parse_json("[" * n + "]" * n, "It"),
    "JSON objects": lambda n: parse_json('{"a":' * n + "1" + "}" * n, "It"),
    "TOML lists": lambda n: parse_toml("a = " + "[" * (n - 1) + "]" * (n - 1), "It"),
    "TOML tables": lambda n: parse_toml("a = " + "{a = " * (n - 1) + "1" + "}" * (n - 1), "It"),
    "a dotted key": lambda n: parse_toml("a" + ".a" * (n - 1) + " = 1", "It"),
    "a quoted heading": lambda n: parse_toml("[a" + " . 'a.b'" * (n - 2) + "]", "It"),
    "XML": lambda n: documents.require_shallow(fromstring("<a>" * n + "</a>" * n), "It"),
    "a stream": lambda n: list(
        documents.shallow_events(ijson.basic_parse(io.BytesIO(b"[" * n + b"]" * n)), "It")
    ),
}


@pytest.mark.parametrize("parse", NESTED.values(), ids=NESTED)
def test_64_levels_are_read_and_no_more(parse):
    parse(64)
    for depth in (65, 900, 20_000):
        with pytest.raises(TooDeep, match="It cannot be read: it is nested more than 64 levels"):
            parse(depth)


def test_brackets_and_full_stops_in_text_are_no_nesting():
    text = "[" * 500 + "A short sentence. " * 500 + "." * 500
    assert (
        parse_toml(f'a = "{text}"', "It") == parse_json(f'{{"a": "{text}"}}', "It") == {"a": text}
    )
