"""What the screens of corrected labels and of overrides share: making the run that has them."""

from overread.core.events import RunStarted
from overread.services.jobs import processes
from overread.services.jobs.specs import OverridesJob
from overread_tui.frame.page import Page
from overread_tui.session import apart
from overread_tui.widgets.panels import Meter
from overread_tui.widgets.text import GOOD, safe


class ApplyingPage(Page):
    """A page with a `Meter`, whose `action_apply` calls `rescore`."""

    def __init__(self, run: str) -> None:
        super().__init__()
        self._run = run

    @property
    def at_stake(self) -> str:
        return "The new run would be left incomplete." if self.busy("action_apply") else ""

    async def rescore(self, changes: str) -> None:
        """Score the run's replies again as a new run, and say that it has these changes."""
        _, passphrase = await self.session.unlocked()
        job = OverridesJob(user=self.session.user, run=self._run)
        with self.query_one(Meter).watching("Scoring the replies again") as progress:
            made = await apart(
                processes.wait_for, self.folders, job, passphrase, progress, RunStarted
            )
        self.show_message(safe(f"✓ Run {made.run} has {changes}. It is on the home screen.", GOOD))
