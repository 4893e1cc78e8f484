"""The appliance's own qualification: the whole battery, on controls with planted faults."""

import secrets
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from overread.battery.catalogue import probes
from overread.controls.faults import CONTROLS
from overread.controls.reader import TEXTURE, Faithful
from overread.core.exchange import Participant
from overread.core.plan import Plan, Result
from overread.core.progress import Progress, tracked, unwatched
from overread.findings.results import Results
from overread.site.cohorts.ingest import ingest
from overread.site.folders import Folders
from overread.site.runs import audit
from overread.site.runs.pairs import Encoders
from overread.site.runs.plans import with_examples
from overread.studies.synthetic import write_cohort
from overread.vault import store

STUDIES, SAMPLE, PAIRS = 32, 8, 12
"""The fewest with which every fault's interval is well clear of its example limit."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """How one control fared. A probe `flagged` it if an example limit of that probe failed."""

    control: str
    expected: Sequence[str]
    flagged: Sequence[str]
    not_assessed: Mapping[str, str]

    @property
    def missed(self) -> list[str]:
        return [probe for probe in self.expected if probe not in self.flagged]

    @property
    def ok(self) -> bool:
        """Every probe ran, and found its fault, or in the faithful reader none."""
        return not (self.not_assessed or self.missed or (self.flagged and not self.expected))


def qualify(
    judge: Participant,
    progress: Progress = unwatched,
    controls: Sequence[type[Faithful]] = CONTROLS,
) -> list[Outcome]:
    """It works in a vault of its own, which holds only drawings and is thrown away."""
    with tempfile.TemporaryDirectory(prefix="overread-selftest-") as scratch:
        folders = Folders(Path(scratch, "site"), Path(scratch, "models"))
        vault, _ = store.create(folders.home, "selftest", secrets.token_urlsafe())
        with closing(vault):
            sheet = write_cohort(Path(scratch, "studies"), STUDIES, side=96)
            ingest(folders, vault, "drawn", [sheet.parent], labels=sheet)
            plan = Plan(samples={"default": SAMPLE, "pairs": 2 * PAIRS})
            plan = with_examples(plan, vault.cohorts.load("drawn"))
            return [
                _outcome(control, audit_control(vault, "drawn", plan, control, judge))
                for control in tracked(controls, "Auditing the controls", progress)
            ]


def audit_control(
    vault: store.Vault,
    cohort: str,
    plan: Plan,
    control: type[Faithful],
    judge: Participant = audit.JUDGE,
) -> Results:
    model = control.participant(vault.cohorts.load(cohort), vault.cohorts.image)
    run = audit.start(vault, cohort, plan, model, judge, Encoders(model, TEXTURE))
    return audit.carry_out(vault, run, model, judge)


def _outcome(control: type[Faithful], results: Results) -> Outcome:
    failed = {each.criterion.probe for each in results.decisions if each.result is Result.FAIL}
    flagged = [name for name in probes() if name in failed]
    return Outcome(control.name, control.caught_by, flagged, results.run.terms.not_assessed)
