"""The parts of a pull that need no archive: its list, its pace, its search and multipart."""

from datetime import UTC, date, datetime, timedelta

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pynetdicom import AE

from overread.core.errors import OverreadError
from overread.ingest.pacs.archive import Study, Unavailable
from overread.ingest.pacs.multipart import read_parts
from overread.ingest.pacs.pacing import RETRIEVAL, Hours, Pacer
from overread.ingest.pacs.search import Search
from overread.ingest.receiver import Caller, ReceiverAddress, StoreStatus, receiving
from overread.ingest.sheets.accessions import read_accessions


def read(tmp_path, content, heading=None):
    (path := tmp_path / "list.csv").write_bytes(content.encode())
    found = read_accessions(path, heading)
    return {each.number: [row.number for row in each.rows] for each in found}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("007\n\nab1\n007\n", {"007": [1, 4], "ab1": [3]}),
        ("Auftrag\r\n007\r\n", {"007": [2]}),
        ("\ufeffMRN;Accession No.\n5; 007 \n6;\n7;123.0\n", {"007": [2], "123": [4]}),
        ('To pull\nacc,note\n="007",x\n"1,234",y\nacc,note\n', {"007": [3], "1234": [4]}),
        ("A1,\nA2,\n", {"A1": [1], "A2": [2]}),
    ],
)
def test_a_list_as_users_save_it(content, expected, tmp_path):
    assert read(tmp_path, content) == expected


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Accession\n12\n1.23457E+15\n", "Row 3: a spreadsheet has rounded"),
        ("Accession\n12\n1,234\n", "Row 3 has more cells"),
        ("5,A1\n6,A2\n", "No column"),
        ("MRN\n5\n", "No column"),
        ("Accession\n", "no accession numbers"),
        ("", "no accession numbers"),
    ],
)
def test_a_list_that_would_need_a_guess(content, said, tmp_path):
    with pytest.raises(OverreadError, match=said):
        read(tmp_path, content)


def test_a_named_column_and_a_workbook(tmp_path):
    assert read(tmp_path, "Nr,Auftrag\n1,A1\n", "auftrag") == {"A1": [2]}
    book = openpyxl.Workbook()
    for cell in (123, "0124", None, 125.0):
        book.active.append([cell])
    book.save(path := tmp_path / "list.xlsx")
    assert [each.number for each in read_accessions(path)] == ["123", "0124", "125"]
    book.active.append([1234567890123456])
    book.save(path)
    with pytest.raises(OverreadError, match="Row 5: a spreadsheet has rounded"):
        read_accessions(path)


class PretendClock:
    def __init__(self, hour, minute):
        self.moment = datetime(2025, 3, 1, hour, minute, tzinfo=UTC)

    def now(self):
        return self.moment

    def seconds(self):
        return self.moment.timestamp()

    def sleep(self, seconds):
        self.moment += timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("hours", "start", "expected"),
    [
        ("19:00-07:00", (6, 58), ["01 06:58", "01 06:59", "01 19:00", "01 19:01"]),
        ("19-7", (23, 59), ["01 23:59", "02 00:00", "02 00:01", "02 00:02"]),
        ("0930 to 24:00", (23, 59), ["01 23:59", "02 09:30", "02 09:31", "02 09:32"]),
    ],
)
def test_requests_keep_to_the_rate_and_the_hours(hours, start, expected):
    clock = PretendClock(*start)
    pacer = Pacer(1, Hours.parse(hours), 0, lambda text: None, lambda: None, clock)
    assert [f"{pacer.request(RETRIEVAL, clock.now):%d %H:%M}" for _ in expected] == expected


@pytest.mark.parametrize("written", ["19:00", "7-7", "25-3", "19:60-7", "7-24:30"])
def test_hours_that_are_no_period(written):
    with pytest.raises(OverreadError, match="not a period"):
        Hours.parse(written)


@given(st.lists(st.integers(0, 60), unique=True), st.integers(1, 5))
def test_earlier_studies_come_latest_first_whatever_the_cap(days, cap):
    dates = [f"{date(2024, 1, 2) + timedelta(days=day):%Y%m%d}" for day in days]
    shelf = [Study(f"1.{day}", patient="P", date=day) for day in dates]

    def find(keys):
        first, last = keys["StudyDate"].split("-")
        return [each for each in shelf if first <= each.date <= last][:cap]

    found = Search(find).earlier(Study("2", patient="P", date="20240215"), ["XR CHEST"])
    assert [each.date for each in found] == sorted(d for d in dates if d < "20240215")[::-1]


def test_what_cannot_be_a_prior_is_passed_over():
    def study(uid, day="20240101", **facts):
        return Study(uid, **{"accession": uid, "patient": "P", "date": day} | facts)

    now = study("now", "20240601", time="1200", born="19500101")
    shelf = [
        *(now, study("later", "20240602"), study("undated", ""), study("", "20240102")),
        *(study("noon", "20240601", time="1300"), study("untimed", "20240601")),
        study("view", "20240601", time="1159", accession="now"),
        *(study("ct", modalities=("CT", "SR")), study("knee", description="XR Knee left")),
        *(study("other", patient="PX"), study("namesake", born="19600101")),
        study("morning", "20240601", time="0800", modalities=("DX",), description="CXR"),
        study("unsaid"),
    ]
    search = Search(lambda keys: shelf)  # it ignores every key
    assert [each.uid for each in search.earlier(now, ["XR CHEST"])] == ["morning", "unsaid"]
    assert list(search.earlier(study("a", "20240601", patient="ANONYMOUS"), ["XR CHEST"])) == []


@given(st.integers(1, 80))
def test_multipart_is_split_wherever_its_blocks_end(size):
    parts = [b"one\r\n--Bother\r\n\r\n", b"", b"\r\n\r\nthree"]
    body = b"preamble\r\n--B \r\nA: b\r\n\r\n%b\r\n--B\r\n\r\n%b\r\n--B\r\nA: b\r\n\r\n%b\r\n--B--"
    body %= tuple(parts)
    blocks = [body[at : at + size] for at in range(0, len(body), size)]
    assert list(read_parts(blocks, b"B")) == parts
    with pytest.raises(Unavailable):
        list(read_parts(blocks[:-1], b"B"))


def test_the_receiver_takes_lossless_when_a_caller_offers_lossy_first():
    lossy = [uid.JPEGBaseline8Bit, uid.JPEG2000, uid.JPEGLSNearLossless]
    lossless = [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless]
    lossless += [uid.HTJ2KLossless, uid.ExplicitVRLittleEndian]
    caller = AE("PACS")
    for offer in (*([*lossy, each] for each in lossless), lossy[:1]):
        caller.add_requested_context(uid.ComputedRadiographyImageStorage, offer)
    endpoint = ReceiverAddress([Caller("PACS")], port=0)
    with receiving(endpoint, lambda _: StoreStatus.SUCCESS, lambda *_: None) as port:
        association = caller.associate("127.0.0.1", port, ae_title=endpoint.title)
        agreed = [each.transfer_syntax[0] for each in association.accepted_contexts]
        association.release()
    assert agreed == [*lossless, uid.JPEGBaseline8Bit]
