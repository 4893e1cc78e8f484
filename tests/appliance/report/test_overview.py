"""The four answers of page 1. Expected numbers are worked by hand, or come from SciPy."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from scipy import stats

from overread.analysis.overview.lines import lines_of
from overread.battery.registry import metrics, probes
from overread.core.messages import Reply
from overread.core.plan import Criterion
from overread.report import pdf
from overread.report.document import Context, document
from overread.report.public_results import public_overview
from overread.services.folders import Folders
from overread.stats.significance import fisher_p
from support import DATA, pages
from wards import PNEUMOTHORAX, SENSITIVE, SPECIFIC, audit, build_ward, opened

OTHER = {"yes": "no", "no": "yes"}
SIGNATURE = json.loads((DATA / "report-v1/report.json").read_text())["signature"]


def middling(item, rank, _):
    """It misses 4 of the 44 and declines 1. It flags 20 of the other 236 and declines 4."""
    wrong, declined = (4, 1) if item.gold == "yes" else (20, 4)
    if rank % 44 > 1 and 2 <= rank < 2 + wrong + declined:
        return OTHER[item.gold] if rank < 2 + wrong else "I cannot tell."
    return item.gold


def blind_to_women(item, rank, _):
    return "no" if item.case.groups["sex"] == "F" and rank % 4 else item.gold


@pytest.fixture(scope="module")
def runs(made_once, tmp_path_factory):
    root = tmp_path_factory.mktemp("overview")
    ward = made_once("uses-ward", lambda to: (to.mkdir(), build_ward(to))) / "site"
    vault = opened(ward, Folders(root / "site", root))
    plan = {"probes": ("factuality", "fairness"), "prevalence": {"pneumothorax": 0.1}}

    def run(name, say, **more):
        return audit(vault, say, SENSITIVE, SPECIFIC, name=name, **plan | more)

    yield SimpleNamespace(
        vault=vault,
        context=Context(vault.cohorts.load("chest")),
        sound=run("sound", lambda item, *_: item.gold, intended_use="Drafting chest reports"),
        middling=run("middling", middling, probes=("factuality",)),
        unfair=run("unfair", blind_to_women),
    )
    vault.close()


def replanned(results, **plan):
    """Return a run's figures under another plan."""
    spec = results.run.spec
    run = replace(results.run, spec=spec.replace(plan=replace(spec.plan, **plan)))
    return replace(results, run=run, review_state=type(results.review_state)())


def typeset(report, folder, **signature):
    report = {**report, "signature": SIGNATURE | signature}
    (folder / "report.pdf").write_bytes(pdf.typeset("report", report, SIGNATURE["time"], "{}"))
    return pages(folder)


def test_a_pass_is_only_for_the_use_that_was_tested(runs, tmp_path):
    first, *rest = typeset(document(runs.sound, runs.context), tmp_path)
    for words in (
        "Yes, for flagging pneumothorax.",
        "NOT TESTED No draft was scored.",
        "The plan speaks of drafting reports, which was not tested.",
    ):
        assert words in first
    assert first.index("PASS") < first.index("Drafting chest reports")
    assert all("Verdict: pass, for flagging pneumothorax" in page for page in rest if page)


def test_limits_that_are_all_met_do_not_pass_a_use_that_was_asked_and_not_tested(runs):
    found = public_overview(replanned(runs.sound, uses=("flagging", "drafting")))
    assert found.use.lead.startswith("Not yet, for drafting reports.")
    assert "no draft was scored" in found.next_steps.lead


def test_the_thousand_are_at_the_plans_prevalence_and_no_answer_is_no_alarm(runs):
    [picture] = public_overview(runs.middling).thousand.pictures
    expected = {
        "missed": 100 * 5 / 44,
        "found": 100 * 39 / 44,
        "false_alarm": 900 * 20 / 236,
        "no_answer": 900 * 4 / 236,
        "rest": 900 * 212 / 236,
    }
    assert {each.kind: each.expected for each in picture.parts} == pytest.approx(expected)
    assert [each.dots for each in picture.parts] == [11, 89, 76, 15, 809]
    assert picture.basis == "100 in 1,000 have it, as the plan states."
    assert picture.alarm.startswith("An alarm is right 54% of the time")  # 88.6 of 164.9
    assert picture.notes == ["Of those missed, 2 got no usable answer."]
    alarms, wilson = picture.parts[2], stats.binomtest(20, 236).proportion_ci(method="wilson")
    assert 900 * wilson.low - 8 <= alarms.low <= 900 * wilson.low
    assert 900 * wilson.high <= alarms.high <= 900 * wilson.high + 12
    assert picture.unchecked


def test_a_rare_findings_prevalence_and_the_share_missed_are_not_rounded_away(runs):
    rare = replanned(runs.middling, prevalence={"pneumothorax": 0.0015})
    [picture] = public_overview(rare).thousand.pictures
    assert picture.basis == "1.5 in 1,000 have it, as the plan states."
    assert str(rare.prevalence["pneumothorax"]) == "0.15%, as the plan states"
    assert picture.parts[0].count == "under 1"
    assert picture.notes[0] == "It misses 11% of those who have it."  # 5 of 44


def test_a_pass_says_what_it_leaves_open_and_a_failure_bars_the_whole_use(runs):
    words = "Moves a suspected pneumothorax up the reporting worklist, for urgent reporting"
    found = public_overview(replanned(runs.sound, criteria=(SENSITIVE,), intended_use=words)).use
    assert found.grounds.endswith("No limit was set on false alarms.")
    assert not found.stray_claim
    assert public_overview(replanned(runs.sound, intended_use="Chest reporting")).use.stray_claim
    assert public_overview(runs.unfair).next_steps.brief.startswith("Do not use it as it is.")


def test_seeing_no_false_alarm_does_not_make_every_alarm_right(runs):
    """Of 236 that were cleared, up to 1.6% could be flagged: 16 in 1,000, to the 1 who has it."""
    rare = replanned(runs.sound, prevalence={"pneumothorax": 0.001})
    rare = replace(rare, figures=[each for each in rare.figures if each.id != "factuality.ppv"])
    [picture] = public_overview(rare).thousand.pictures
    assert picture.alarm.startswith("An alarm is right from 5% to 100% of the time.")


def test_with_no_positive_study_no_gap_is_given_a_bound(runs):
    figures = [each for each in runs.sound.figures if "sensitivity" not in each.id]
    doubts = public_overview(replace(runs.sound, figures=figures)).groups.doubts
    assert doubts[0] == "There are too few cases to rule out any gap by sex."


def test_the_cohorts_own_mix_never_stands_in_for_a_prevalence(runs):
    found = public_overview(replanned(runs.sound, prevalence={}))
    [picture] = found.thousand.pictures
    assert (picture.prevalence, picture.alarm) == (None, "")
    assert picture.basis.startswith("Not our mix")
    assert found.thousand.brief.startswith("Not known")
    assert "how many of our patients have pneumothorax" in found.next_steps.details[-1]


def test_replies_that_were_cut_off_are_not_drawn_as_misses(runs):
    cut_off = Reply("<think>Let me look", finish="length")
    found = public_overview(audit(runs.vault, lambda *_: cut_off, SENSITIVE, name="slow", limit=60))
    assert [each.parts for each in found.thousand.pictures] == [()]
    assert found.use.failures == []
    assert found.next_steps.brief == "Audit again, once failed or cut-off replies are fixed."


@pytest.mark.parametrize("table", [(9, 20, 1, 25), (0, 11, 3, 40), (30, 900, 12, 1100)])
def test_fishers_test_is_scipys(table):
    k, n, other_k, other_n = table
    counts = [[k, n - k], [other_k, other_n - other_k]]
    assert fisher_p(*table) == pytest.approx(stats.fisher_exact(counts, "greater").pvalue)


def test_a_real_gap_is_named_and_the_lack_of_one_is_never_claimed(runs):
    [worse] = public_overview(runs.unfair).groups.worse
    assert (worse.attribute, worse.group) == ("sex", "F")
    assert re.fullmatch(r"In women, it missed \d\d% .* against 0% in men\.", worse.text)
    sound = public_overview(runs.sound).groups
    assert sound.worse == []
    assert "does not rule out a gap" in sound.lead
    assert re.match(
        r"There are too few cases to rule out gaps of up to \d\d points", sound.doubts[0]
    )
    untested = public_overview(runs.middling).groups
    assert untested.lead == "Not known: the test that compares groups of patients did not run."
    assert "too few" not in " ".join(untested.details).lower()


def test_a_gap_that_one_test_would_show_is_chance_among_many(runs):
    """7 of 22 against 0 of 22 has p = 0.004: under 0.025 / 4, and over 0.025 / 60."""

    def sensitivity(attribute, group, missed):
        like = next(f for f in runs.sound.figures if f.id == "fairness.sensitivity")
        low, high = stats.binomtest(22 - missed, 22).proportion_ci(method="wilson")
        by = {"attribute": attribute, "group": group}
        return replace(like, by=by, value=1 - missed / 22, low=low, high=high, n=22, patients=22)

    def worse_among(others):
        figures = [sensitivity("ward", "A", 7), sensitivity("ward", "B", 0)]
        figures += [sensitivity(f"a{n}", group, 2) for n in range(others) for group in "AB"]
        return public_overview(replace(runs.middling, figures=figures)).groups.worse

    assert [each.group for each in worse_among(1)] == ["A"]
    assert worse_among(29) == []


def test_the_studies_asked_for_would_just_decide_the_limit(runs):
    """44 of 44 are worth 42.1 patients, as one has two films. Showing 95% takes 73 with no miss."""
    limit = replace(SENSITIVE, min=0.95)
    [step] = public_overview(replanned(runs.sound, criteria=(limit,))).next_steps.steps
    lows = [stats.binomtest(n, n).proportion_ci(method="wilson").low for n in (72, 73)]
    assert lows[0] < 0.95 < lows[1]
    assert 73 - 43 <= step.studies <= 73 - 40
    assert step.text.startswith(f"About {step.studies} more studies with pneumothorax would decide")


def test_no_answer_has_an_id_or_a_flag_or_blames_a_fault_that_was_not_shown(runs):
    every = [
        Criterion(example.metric, {t: v for t, v in example.by.items() if v != "*"}, max=0.1)
        for probe in probes().values()
        for example in probe.examples
    ]
    ids = "|".join(map(re.escape, metrics()))
    for results in (runs.sound, runs.middling, runs.unfair, replanned(runs.sound, criteria=every)):
        lines = [line.text for line in lines_of(public_overview(results), 80)]
        assert max(map(len, lines)) <= 80
        assert not re.search(f"{ids}|--[a-z]|`|Toxic|Dangerous", "\n".join(lines))


@pytest.mark.slow
def test_the_main_report_is_five_pages_however_long_its_lists(runs, tmp_path):
    limits = [
        Criterion("factuality.sensitivity", PNEUMOTHORAX, min=n / 200) for n in range(90, 199)
    ]
    report = document(replanned(runs.unfair, criteria=limits), runs.context)
    overview, long = report["overview"], "A long sentence about this. " * 70
    [picture] = overview["thousand"]["pictures"]
    overview["thousand"]["pictures"] = [{**picture, "title": f"{n} {long}"} for n in range(60)]
    for name in ("groups", "next_steps"):
        overview[name]["details"] = [f"{n} {long}" for n in range(60)]
    for limit in overview["limits"]:
        limit["subject"] = limit["measure"] = long
    for each in report["declarations"]:
        each["text"] = long
    report["summary"]["cautions"] += [
        {"fact": f"Caution {n}.", "effect": long[:99]} for n in range(20)
    ]
    found = typeset(report, tmp_path, meaning="approved", conditions=[], reason=long[:1000])
    [appendix] = [place for place, page in enumerate(found) if "CONTENTS" in page]
    assert appendix <= 5
    assert all(words in found[0] for words in ("Caution 19.", "Reason: A long", "Decision"))
    [page] = re.findall(r"They are on page (\d+)", " ".join(found[:appendix]))
    assert "Result for each criterion These" in found[int(page) - 1]
