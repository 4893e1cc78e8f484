"""Which answer stands when a reviewer's grades files differ, and what an import says of it."""

import pytest

from overread.core.errors import OverreadError
from overread.services.review import offline
from page_grades import page_in, write_grades
from support import Scripted, run_audit


@pytest.fixture
def pages(chest, vault, tmp_path, monkeypatch):
    """Two pages with the same three replies, for one reviewer."""
    monkeypatch.setattr(offline, "ITERATIONS", 1)
    model = Scripted(lambda request: f"The lungs are clear. {request.image.digest}")
    run_audit(vault, model, probes=("overcaution",), limit=3)
    made = (offline.export(vault, None, tmp_path / f"{n}.html", "dr-rao") for n in (1, 2))
    return [page_in(vault, each.out) for each in made]


@pytest.fixture
def imported(vault, tmp_path):
    def run(page, answers, **times):
        file = write_grades(tmp_path / "grades.json", page, answers=answers.split(), **times)
        found, stored = offline.import_grades(vault, file), vault.reviews.answers("dr-rao")
        standing = " ".join(filter(None, map(stored.get, page.exchanges.values())))
        return standing, found.new, [(each.number, each.reason) for each in found.refused]

    return run


def test_the_latest_answer_stands_whichever_file_was_saved_last(pages, imported):
    first, second = pages
    assert imported(first, "no yes", times=[30, 20], saved=35) == ("no yes", 2, [])
    went_on_from_an_old_file = imported(first, "yes yes no", times=[10, 20, 50], saved=55)
    assert went_on_from_an_old_file == ("no yes no", 1, [(1, "superseded")])
    assert imported(first, "no no", times=[30, 40], saved=45) == ("no no no", 1, [])
    other_page = imported(second, "yes yes", times=[25, 60], saved=65)
    assert other_page == ("no yes no", 1, [(1, "superseded")])


def test_the_first_releases_files_count_by_when_they_were_saved(pages, imported):
    assert imported(pages[0], "yes yes", saved=20) == ("yes yes", 2, [])
    assert imported(pages[0], "no", saved=10) == ("yes yes", 0, [(1, "superseded")])
    assert imported(pages[0], "no yes no", saved=30) == ("no yes no", 2, [])


@pytest.mark.parametrize("times", [[], [1, 2], [-1], [2**63], ["1"]])
def test_a_file_with_unsound_times_is_refused(pages, imported, times):
    with pytest.raises(OverreadError, match="Nothing was imported"):
        imported(pages[0], "yes", times=times, saved=1)


def test_the_command_says_which_answers_it_refused(pages, imported, vault, overread, tmp_path):
    page = pages[0]
    imported(page, "yes yes", times=[10, 20], saved=25)
    vault.reviews.unblind(["dr-rao"], [page.exchanges[0], page.exchanges[2]])
    file = write_grades(tmp_path / "late.json", page, answers=["no"] * 3, times=[30, 15, 40])
    said = " ".join(overread("review", "import", file).stdout.split())
    assert "2 answers were refused: number 1, 3 on the page. dr-rao has seen" in said
    assert "1 answer was refused: number 2 on the page. A later answer" in said
    assert list(map(vault.reviews.answers("dr-rao").get, page.exchanges.values())) == [
        "yes",
        "yes",
        None,
    ]
