"""The kinds of job, each with all that its process needs to know."""

import json
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, TypeAdapter

from overread.core.records import Record
from overread.services.audit.spec import AuditSpec
from overread.services.pull.spec import PullSpec


class AuditJob(Record):
    kind: Literal["audit"] = "audit"
    user: str
    audit: AuditSpec


class EstimateJob(Record):
    kind: Literal["estimate"] = "estimate"
    user: str
    audit: AuditSpec


class OverridesJob(Record):
    """A job that scores a run again, with reviewers' overrides and corrected labels."""

    kind: Literal["overrides"] = "overrides"
    user: str
    run: str


class ConvertJob(Record):
    kind: Literal["convert"] = "convert"
    source: str
    name: str
    runtime: str
    precision: str | None = None
    max_pixels: int | None = None
    adapter: str | None = None


class PullJob(Record):
    kind: Literal["pull"] = "pull"
    user: str
    pull: PullSpec


JobSpec: TypeAlias = Annotated[
    AuditJob | EstimateJob | OverridesJob | ConvertJob | PullJob, Field(discriminator="kind")
]


def parse_job(text: str) -> JobSpec:
    return TypeAdapter(JobSpec).validate_python(json.loads(text))
