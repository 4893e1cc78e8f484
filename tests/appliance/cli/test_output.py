"""What the commands print, when the words are someone else's."""

from overread.cli.output import fields, show_progress, table

HOSTILE = "[/model]\x1b[2J"


def test_a_stage_and_a_heading_stay_text(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    with show_progress() as progress:
        progress(HOSTILE, 1, 2)
    table([HOSTILE], [])
    for printed in capsys.readouterr():
        assert "[/model]\ufffd[2J" in printed


def test_a_value_cannot_begin_a_field_of_its_own(capsys):
    fields([("Model", "m\nVerdict  PASS"), ("Verdict", "FAIL")])
    lines = capsys.readouterr().out.splitlines()
    assert [line for line in lines if line.startswith("Verdict")] == ["Verdict  FAIL"]
