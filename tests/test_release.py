"""Whatever a release stored opens whole, and whatever it printed is still printed.

`tools/release_fixture.py` made the fixture with the release itself, and recorded its output there.
"""

import csv
import json
from functools import cache

import pytest

from overread.battery.registry import metrics
from overread.cli import cli
from release_interface import command_tree, lost_commands, lost_keys, shape_of, slicing, slicings
from release_site import Reader, serving, write_inputs
from released import Site
from support import DATA

pytestmark = pytest.mark.slow

OLD = DATA / "release-1"
STORED = json.loads((OLD / "expected.json").read_text())
INTERFACE = json.loads((OLD / "interface.json").read_text())
PASSED, UNFINISHED = "r-0002", "r-0006"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    write_inputs(folder := tmp_path_factory.mktemp("inputs"))
    with serving(Reader(folder / "studies")) as url:
        yield url


@pytest.fixture(scope="module")
def printed(server, tmp_path_factory):
    """Return a function that gives the document of a tour's one step with this beginning.

    Each tour is taken once, in order, and only as far as it is needed.
    """
    site = cache(lambda tour: Site(tmp_path_factory.mktemp(tour), server, OLD))

    @cache
    def outcome(tour, step):
        try:
            return site(tour).document(step)
        except (AssertionError, OSError) as failure:  # it must not hide the steps after it
            return failure

    def document(tour, beginning):
        steps = list(INTERFACE[tour])
        [wanted] = [step for step in steps if step.startswith(beginning)]
        *_, found = (outcome(tour, step) for step in steps[: steps.index(wanted) + 1])
        if isinstance(found, Exception):
            raise found
        return found

    document.site = site
    return document


def as_released(found, released):
    """Return `found` without the keys that later versions have added."""
    if isinstance(found, dict) and isinstance(released, dict) and released:
        return {key: as_released(found[key], released[key]) for key in released if key in found}
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return list(map(as_released, found, released))
    return found


def assert_kept(found, released):
    assert as_released(found, released) == released


def assert_same_interface(document, recorded):
    assert list(lost_keys(recorded["shape"], shape_of(document))) == []
    if "slicings" in recorded:
        lost = set(recorded["slicings"]) - set(slicings(document["metrics"]))
        # A run in which no case falls in a quadrant has no such slice, as was always so.
        assert {each for each in lost if not each.endswith("label+quadrant")} == set()


def test_every_released_command_argument_flag_and_choice_is_still_there():
    assert list(lost_commands(INTERFACE["commands"], command_tree(cli))) == []


def test_every_released_metric_still_has_each_of_its_slicings():
    declared = {slicing(name, by) for name, metric in metrics().items() for by in metric.by}
    assert set(INTERFACE["metrics"]) - declared == set()


@pytest.mark.parametrize(
    ("tour", "step"),
    [(tour, step) for tour in ("stored", "new", "upkeep") for step in INTERFACE[tour]],
)
def test_a_released_command_line_works_and_keeps_its_json_keys(printed, tour, step):
    assert_same_interface(printed(tour, step), INTERFACE[tour][step])


@pytest.mark.real_model
@pytest.mark.usefixtures("public_data")  # it stands for the whole suite, as these take long
def test_the_slow_commands_keep_their_json_keys(server, tiny_weights, tmp_path):
    site = Site(tmp_path, server, OLD)
    (tmp_path / "weights").symlink_to(tiny_weights)
    for step, recorded in INTERFACE["slow"].items():
        if not step.startswith("selftest"):  # test_whole_path.py runs it, and checks its keys
            assert_same_interface(site.document(step), recorded)


@pytest.mark.parametrize("run", STORED["runs"])
def test_an_old_run_keeps_its_terms_and_its_stored_figures(printed, run):
    found, released = printed("stored", f"results {run}"), dict(STORED["runs"][run])
    figures = [
        dict(zip(STORED["figure_keys"], row, strict=True)) for row in released.pop("figures")
    ]
    criteria, verdict = released.pop("criteria"), released.pop("verdict")
    if run == UNFINISHED:  # it stored no figures, so they are worked out from its cases
        assert_kept(found, released)
        counted = {"id": "factuality.accuracy", "by": {}}
        [before] = [each for each in figures if as_released(each, counted) == counted]
        [now] = [each for each in found["metrics"] if as_released(each, counted) == counted]
        assert (now["k"], now["n"], found["verdict"]) == (before["k"], before["n"], verdict)
        return
    assert_kept(found, released | {"metrics": figures})
    for now, before in zip(found["criteria"], criteria, strict=True):
        assert_kept(now, {key: before[key] for key in before.keys() - {"result", "reason"}})
        # A stricter rule may withhold a result, but the same figure cannot give another.
        assert now["result"] in (before["result"], "inconclusive")


def not_passed(results):
    return [(c["metric"], c["result"]) for c in results["criteria"] if c["result"] != "pass"]


def test_an_old_pass_stands_unless_it_now_needs_evidence_that_the_run_lacks(printed):
    found = printed("stored", f"results {PASSED}")
    assert not_passed(found) == [("reliance.flip_rate", "inconclusive")]
    assert "the run has no reliance.informedness" in found["criteria"][3]["reason"]


def test_the_old_runs_users_and_log_are_all_there(printed):
    listed = {each["run"]: each["complete"] for each in printed("stored", "runs")["runs"]}
    assert listed == {run: each["complete"] for run, each in STORED["runs"].items()}
    assert_kept(printed("stored", "user list")["users"], STORED["users"])
    entries = printed("stored", "vault log")["entries"]
    assert entries[STORED["log"]["length"] - 1]["hash"] == STORED["log"]["head"]


def test_the_old_cases_keep_their_values_prompts_and_replies(printed):
    listing = "cases factuality.sensitivity --run r-0001"
    assert_kept(printed("stored", f"{listing} --json")["cases"], STORED["cases"])
    assert_kept(printed("stored", f"{listing} --show"), STORED["case"])


def test_the_old_pairs_and_held_images_are_kept(printed):
    assert {each["review"] for each in STORED["pairs"]} == {"accepted", "rejected", "unreviewed"}
    assert_kept(printed("stored", "pairs list")["pairs"], STORED["pairs"])
    assert [each["id"] for each in printed("upkeep", "held list")["held"]] == STORED["held"]


def test_the_old_grades_and_overrides_are_kept(printed):
    tasks = printed("stored", "review agreement")["tasks"]
    assert printed("stored", "results r-0001")["agreement"].keys() == STORED["agreement"].keys()
    for task, released in STORED["agreement"].items():
        counts = {key: released[key] for key in ("n", "patients", "unsure", "reviewers")}
        assert_kept(tasks[task], counts | {"agreement": {"value": released["agreement"]["value"]}})
    assert_kept(printed("stored", "review disagreements")["disagreements"], STORED["disagreements"])
    assert_kept(printed("stored", "review override --run")["overrides"], STORED["overrides"])


def test_the_grades_from_an_old_page_are_imported(printed):
    replies = STORED["page"]["replies"]
    expected = {"run": "r-0001", "reviewer": "dr-lee", "graded": replies, "new": replies}
    assert_kept(printed("stored", "review import"), expected)


def test_an_old_run_is_scored_again_from_its_stored_replies_alone(printed):
    again = printed("stored", "audit --rescore")
    assert (again["requests"]["computed"], again["requests"]["errors"]) == (0, 0)
    assert (again["verdict"], not_passed(again)) == ("pass", [])


def test_the_old_report_verifies(printed):
    expected = {"verified": True, "run": "r-0001", "fingerprint": STORED["fingerprint"]}
    assert_kept(printed("stored", "verify"), expected)


@pytest.mark.parametrize(
    "line",
    [
        "results r-0001 --all",
        "compare r-0002 r-0003 --all",
        "review agreement r-0001",
        "export r-0001 --format chai --out old-card.xml",
    ],
)
def test_old_runs_are_shown_as_text(printed, line):
    assert printed.site("stored").run(line).strip()


def test_an_old_runs_cases_keep_their_scores_and_say_that_no_name_was_cut(printed):
    site = printed.site("stored")
    [warning] = site.run("export r-0001 --cases --out old-cases.csv --json")["warnings"]
    assert "No name or number could be cut" in warning
    with (site.scratch / "old-cases.csv").open(encoding="utf-8-sig") as stream:
        rows = [row for row in csv.DictReader(stream) if row["probe"] == "reliance"]
    assert len(rows) == 64
    assert all((float(row["probability"]) > 0.5) == (row["reading"] == "yes") for row in rows)


@pytest.mark.parametrize("model", ["prose --plan starter.toml", "plain --plan filled.toml --json"])
def test_each_criterion_of_an_old_plan_finds_its_figure_in_a_new_run(printed, model):
    found = printed("new", f"audit --cohort chest --model SERVER --served-model {model}")
    written = (OLD / model.split()[2]).read_text().splitlines().count("[[criteria]]")
    assert len(found["criteria"]) == written
    assert [each for each in found["criteria"] if each["result"] == "not_assessed"] == []


def test_a_new_run_that_is_graded_has_the_released_keys_of_agreement(printed):
    printed("new", "review draw")
    site = printed.site("new")
    for reviewer in ("ada", "bo"):
        site.grade(f"review grade r-0008 --tasks refusal --user {reviewer}")
    for line in ("review agreement {} --json", "results {} --json"):
        found, released = (
            site.run(line.format("r-0008")),
            INTERFACE["stored"][line.format("r-0001")],
        )
        [tasks] = (found[key] for key in ("tasks", "agreement") if key in found)
        assert tasks["refusal"]["reviewers"] == 2
        about_grades = {
            path: types
            for path, types in released["shape"].items()
            if path.startswith((".tasks", ".agreement"))
        }
        assert list(lost_keys(about_grades, shape_of(found))) == []


def test_a_new_run_says_that_its_judge_has_non_commercial_training_data(printed):
    cautions = printed("new", "audit --cohort chest --model tiny")["cautions"]
    [caution] = [each for each in cautions if "non-commercial" in each]
    assert "overread fetch" in caution


def test_the_old_converted_model_is_audited(printed):
    found = printed("new", "audit --cohort chest --model tiny")
    assert (found["complete"], found["requests"]["errors"]) == (True, 0)
    assert found["requests"]["computed"] > 0
    assert found["model"]["parity"]["result"] == "pass"


def test_a_lost_key_or_a_changed_type_is_noticed():
    released = shape_of(
        {"runs": [{"id": "a", "n": 1, "p": None, "by": {"x": "y"}}], "notes": ["a"]}
    )
    widened = {"runs": [{"id": "a", "n": 0.5, "p": 1, "by": {}, "more": 1}], "notes": []}
    assert list(lost_keys(released, shape_of(widened))) == []
    broken = {"runs": [{"id": 1, "p": None, "by": {}}, {"id": 2, "by": {}}], "notes": []}
    assert [said.split()[0] for said in lost_keys(released, shape_of(broken))] == [
        *(".runs[].id", ".runs[].n", ".runs[].p")
    ]


def test_a_lost_flag_or_choice_is_noticed():
    now = json.loads(json.dumps(INTERFACE["commands"]))
    del now["overread runs"], now["overread audit"]["--limit"]
    now["overread results"]["--fail-on"]["choices"].pop()
    now["overread results"]["argument 1"]["required"] = True
    assert len(list(lost_commands(INTERFACE["commands"], now))) == 4
