"""A sample that was drawn by the machine's labels stays fair once grades have moved some cases."""

import pytest

from enriched_wards import listed, numbers_in, pulled, with_reports
from overread.analysis.comparison.imputations import adjustment_of
from overread.analysis.label_sources import SAME_JUDGE
from overread.core.messages import ModelHandle
from overread.core.model_info import ServerInfo
from overread.core.plan import Criterion
from overread.judge.compact.compact_judge import RULES_ONLY
from overread.judge.instruct import instruct_judge
from overread.services.audit.comparing import compare
from overread.services.audit.run_setup import setup_of_run
from overread.services.audit.viewing import view_results
from overread.services.review import overrides, sampling, studies
from reported_wards import grade_of, site_with, truth_of
from support import figure, rescore, run_audit, served
from wards import Answering, audit, grade_sample, opened, prose

EFFUSION = {"finding": "effusion"}
PLAN = {"findings": ("effusion",)}

# Of 60 that are read as positive, 20 are not. Of 240 that are read as negative, 24 are positive.
STUDIES = [
    *((n, "y", "yyn"[n % 3]) for n in range(60)),
    *((n, "n", "ny"[n % 10 == 0]) for n in range(60, 300)),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    yield from site_with(STUDIES, tmp_path_factory.mktemp("sampled"))


@pytest.fixture
def reported(built, folders):
    vault = opened(built, folders)
    yield vault
    vault.close()


def as_the_machine(item, *_):
    return item.gold


def graded(vault, size=10_000, run=None):
    sampling.draw(vault, run, size, ["label"])
    grade_sample(vault, run, grade_of)
    return view_results(vault, run)


def overlooked_in(vault, results):
    items = setup_of_run(vault, results.run).cohort.items
    return [each for each in items if (each.gold, truth_of(each)) == ("no", "yes")]


def of_effusion(results, name):
    return figure(results.figures, f"factuality.{name}", **EFFUSION)


def test_a_limit_does_not_let_one_labels_errors_crowd_the_other(reported):
    """The limit takes all 60 that were read as positive, and one in four of the others."""
    audit(reported, as_the_machine, limit=120, **PLAN)
    results = graded(reported)
    overlooked = len(overlooked_in(reported, results))
    found, cleared = of_effusion(results, "sensitivity"), of_effusion(results, "specificity")
    assert found.value == pytest.approx(40 / (40 + 4 * overlooked))
    assert cleared.k == 60 - overlooked
    assert cleared.n - cleared.k < 16, "about a quarter of the 20 misread positives join"
    assert any("drawn by labels that a machine read" in each for each in results.cautions)
    assert rescore(reported, results.run).figures == results.figures


def test_nor_does_a_probes_own_sample(reported):
    audit(reported, as_the_machine, probes=("order",), samples={"order": 120}, **PLAN)
    figures = graded(reported).figures
    found, cleared = (figure(figures, "order.right_in_all", label=each) for each in ("yes", "no"))
    assert found.value == pytest.approx(40 / (40 + 4 * (found.n - 40)))
    assert cleared.n - cleared.k < 16


def test_a_probe_with_no_graded_label_of_its_own_still_allows_for_wrong_ones(reported):
    audit(reported, as_the_machine, probes=("factuality", "order"), samples={"order": 2}, **PLAN)
    results = graded(reported, 6)
    assert "label" not in results.unchecked_tasks
    assert figure(results.figures, "order.right_in_all").key in results.review_state.adjustments


def test_a_comparison_adds_the_spreads_of_labels_that_both_runs_share(reported):
    """The models never agree, so each wrong label moves the difference twice as far as either."""
    audit(reported, as_the_machine, name="one", **PLAN)
    audit(reported, lambda item, *_: "no" if item.gold == "yes" else "yes", name="two", **PLAN)
    runs = [graded(reported, 40, run) for run in ("r-0001", "r-0002")]
    [found] = (
        each
        for each in compare(reported, "r-0001", "r-0002", 0.1).differences
        if (each.id, each.by) == ("factuality.accuracy", EFFUSION)
    )
    one, two = (adjustment_of(found.id, found.by, each).spread for each in runs)
    assert found.value - found.low >= min(one.up + two.down, found.value + 1)
    assert found.high - found.value >= one.down + two.up > 0.15


@pytest.mark.parametrize("kind", ["compact", "served"])
def test_every_kind_of_judge_is_said_to_share_its_rules_with_the_reader(reported, kind):
    if kind == "served":
        about = served("judge", "http://judge.invalid/v1", kind=ServerInfo)
        info = instruct_judge(ModelHandle(about, None)).info
    else:
        info = RULES_ONLY.info.replace(name="compact", identity="with encoders")
    judge = ModelHandle(info, RULES_ONLY.load)
    model = Answering(reported, lambda item, rank, _: prose(item, rank % 2, item.gold))
    results = run_audit(reported, model, judge, probes=("factuality",), limit=8, **PLAN)
    assert " ".join(SAME_JUDGE) in results.cautions


@pytest.fixture
def enriched(folders, vault, tmp_path):
    """30 of each label are listed. The list depends only on the seed and the reports."""
    site = with_reports(folders, vault, tmp_path, [(n, a + "n", b + "n") for n, a, b in STUDIES])
    pulled(site, listed(site, patients=30, findings=["effusion"])[1])
    return site


def test_an_overlooked_finding_counts_for_all_that_it_stands_for(enriched, folders):
    """The true NPV is 216 of 240, so it must not pass, whoever gives the right labels."""
    vault, limit = enriched.vault, Criterion("factuality.npv", EFFUSION, min=0.9)
    first = audit(vault, as_the_machine, limit, **PLAN)
    items, overlooked = setup_of_run(vault, first.run).cohort.items, overlooked_in(vault, first)
    design = first.run.spec.cohort.enrichment
    hits = sum(each.gold == truth_of(each) == "yes" for each in items)
    missed = len(overlooked) * design.reach("effusion", "yes") / design.reach("effusion", "no")

    def check(results):
        assert of_effusion(results, "sensitivity").value == pytest.approx(hits / (hits + missed))
        assert (results.verdict, results.decisions[0].unchecked) == ("inconclusive", False)

    check(graded(vault))
    studies.correct_label(vault, overlooked[0].id, "present", "It is there")
    check(overrides.apply(folders, vault, None))

    numbers = numbers_in(enriched.scratch / "list.csv")
    rows = (f"00{n:04},{int(STUDIES[n][2] == 'y')}" for n in numbers)
    enriched("\n".join(["AccessionNumber,effusion", *rows]), paths=[])
    said = {each.image: each.gold for each in items}
    check(by_sheet := audit(vault, lambda item, *_: said[item.image], limit, name="same", **PLAN))
    assert not any("grades of a random sample" in each for each in by_sheet.cautions)


def test_a_correction_that_is_undone_leaves_the_prevalence_as_it_was(enriched, folders):
    vault = enriched.vault
    first = audit(vault, as_the_machine, **PLAN)
    item = next(e for e in setup_of_run(vault, first.run).cohort.items if e.gold == "yes")
    shares = []
    for label in ("absent", "present"):
        studies.correct_label(vault, item.id, label, "On a second look")
        shares.append(overrides.apply(folders, vault, None).prevalence["effusion"].value)
    assert shares == pytest.approx([0.2 * 29 / 30, 0.2])
