"""This module words the warnings about a cohort's cases. They hold only counts."""

from collections import Counter
from collections.abc import Collection, Iterator

from overread.analysis.cautions.ingest_cautions import warnings_about
from overread.analysis.cohorts.cohort_summary import count_notes
from overread.core.instance import Instance
from overread.core.study import LATERAL
from overread.services.cohorts.intake import Intake


def about_cases(intake: Intake, instances: Collection[Instance]) -> Iterator[str]:
    cases, rule = [each for each in instances if each.picked and not each.hold], intake.rule
    views = Counter(each.place.view for each in cases)
    laterals = sum(views[view] for view in LATERAL if view not in rule.views)
    if laterals and rule.pick != "all":
        yield (
            f"{laterals} cases are lateral views, since they are pictures or their studies have no "
            "usable frontal one. A cohort made with --view frontal leaves them out."
        )
    without_a_case = intake.vault.exclusions.studies_without_a_case(intake.cohort)
    partial = intake.vault.pulls.partial_studies(intake.cohort)
    yield from warnings_about(count_notes(each.case for each in cases), without_a_case, partial)
