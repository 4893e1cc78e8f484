"""The table of commands: where each is defined, and what it may do outside the sandbox."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class CommandEntry:
    """What is known of a command before it is imported.

    Attributes:
        module: The module of `overread.cli` that defines it.
        summary: Its line in `overread --help`. If this is empty, the command is not listed.
        downloads: It needs the network, and so is not sandboxed on entry.
        uses_egress: It may reach a server or a cluster, or listen on a port, that the user names.
        uses_a_gpu: It needs a level of the sandbox under which CUDA starts.
    """

    module: str
    summary: str
    downloads: bool = False
    uses_egress: bool = False
    uses_a_gpu: bool = False


def _runs_models(module: str, summary: str) -> CommandEntry:
    return CommandEntry(module, summary, uses_egress=True, uses_a_gpu=True)


COMMANDS = {
    "annex": CommandEntry("exports", "Write example failures as an encrypted PDF."),
    "attacks": CommandEntry("attacks", "See the safety probes' wordings, and add your own."),
    "audit": _runs_models("audit", "Run the battery on a model and a cohort."),
    "bench": _runs_models("bench", "Time overread against the transformers library."),
    "cases": CommandEntry("cases", "List the cases behind a figure, or show one."),
    "certificate-request": CommandEntry("reports", "Ask the site's authority to certify your key."),
    "cohort": CommandEntry("cohort", "Count findings in reports, and choose studies to pull."),
    "compare": CommandEntry("compare", "Compare two runs case by case, or rank several."),
    "convert": CommandEntry("convert", "Convert a model, and check its answers.", uses_a_gpu=True),
    "countersign": CommandEntry("reports", "Add your signature to a report."),
    "demo": CommandEntry("demo", "Audit a small model on synthetic studies.", downloads=True),
    "doctor": CommandEntry("doctor", "Check what this machine can run.", uses_a_gpu=True),
    "export": CommandEntry("exports", "Write figures or cases as CSV, or a model card."),
    "fetch": CommandEntry("fetch", "Download models by their Hugging Face names.", downloads=True),
    "held": CommandEntry("held", "Review images that may show identifiers."),
    "ingest": CommandEntry("ingest", "Take studies and their labels into the vault."),
    "init": CommandEntry("init", "Make the vault and its first user."),
    "job": _runs_models("job", ""),
    "judge": _runs_models("judge", "Measure the judge against labelled replies."),
    "listen": CommandEntry("listen", "Receive DICOM from a PACS.", uses_egress=True),
    "monitor": CommandEntry("monitor", "Hold later periods' runs to a baseline's limits."),
    "monitor-month": _runs_models("monitor", "Take in, audit and monitor a month, unattended."),
    "pairs": CommandEntry("pairs", "Mine and review confusing pairs.", uses_a_gpu=True),
    "plan": _runs_models("plans", "Write a plan, and check that it can be decided."),
    "preview": CommandEntry("preview", "Write an image as a model would be shown it."),
    "probes": CommandEntry("probes", "Describe each probe and its metrics."),
    "profile": CommandEntry("profiles", "Say how a model is deployed, and see what it gets."),
    "pull": CommandEntry("pull", "Fetch a list of studies from a PACS.", uses_egress=True),
    "report": CommandEntry("reports", "Write and sign a run's report."),
    "results": CommandEntry("results", "Show a run's figures and verdict."),
    "review": _runs_models("review", "Correct a run's figures by a clinician's grades."),
    "runs": CommandEntry("results", "List the runs, with their main figures."),
    "selftest": _runs_models("selftest", "Check that planted faults are caught."),
    "tui": _runs_models("tui", "Open the terminal UI."),
    "user": CommandEntry("users", "Add, change and remove users."),
    "vault": CommandEntry("vault", "Manage keys, backups, erasure and the audit log."),
    "verify": CommandEntry("verify", "Check a report's signatures and files."),
    "wording": CommandEntry("wording", "Print the built-in questions."),
}
