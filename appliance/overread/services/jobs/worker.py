"""Runs a job, inside the job's own process."""

from contextlib import closing

from overread.core.events import Estimated, Finished, Listener, Notice, progress_to
from overread.sandbox import egress
from overread.services.audit.running import estimate_audit, run_audit
from overread.services.folders import Folders, filed_secret
from overread.services.jobs.specs import (
    AuditJob,
    ConvertJob,
    EstimateJob,
    JobSpec,
    OverridesJob,
    PullJob,
)
from overread.services.models.model_store import convert_model, find_weights
from overread.services.pull.pulling import prepare, run_pull
from overread.services.review import overrides
from overread.vault import store


def run_job(folders: Folders, job: JobSpec, listener: Listener) -> None:
    if isinstance(job, ConvertJob):
        return _convert(folders, job, listener)
    with closing(store.unlock(folders.home, job.user, filed_secret() or "")) as vault:
        match job:
            case AuditJob():
                run_audit(folders, vault, job.audit, listener)
            case EstimateJob():
                listener(Estimated(forecast=estimate_audit(folders, vault, job.audit, listener)))
            case OverridesJob():
                overrides.apply(folders, vault, job.run, listener)
            case PullJob():
                _pull(folders, vault, job, listener)


def _pull(folders: Folders, vault: store.Vault, job: PullJob, listener: Listener) -> None:
    summary = run_pull(folders, vault, prepare(folders, job.pull), listener)
    for warning in summary.warnings:
        listener(Notice(text=warning, is_warning=True))
    listener(Finished(lines=tuple(summary.lines())))
    summary.require_complete()


def _convert(folders: Folders, job: ConvertJob, listener: Listener) -> None:
    egress.shut()  # a conversion reaches no server
    convert_model(
        folders,
        find_weights(folders, job.source, job.adapter, job.max_pixels),
        job.name,
        runtime=job.runtime,
        precision=job.precision,
        progress=progress_to(listener),
    )
