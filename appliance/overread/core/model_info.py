"""What a run records of its model and its judge. Each is a union, by the kind of model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from pydantic import Discriminator, Field, Tag

from overread.core.choices import JudgeChoice, ModelChoice
from overread.core.judge_models import RETIRED_ENTAILMENT
from overread.core.provenance import (
    NeighbourShift,
    Origin,
    ParityPass,
    ParityRecord,
    Provenance,
    Shape,
)
from overread.core.records import Record, SparseRecord


@dataclass(frozen=True, slots=True)
class Gpu:
    """A GPU and its driver. `cuda` is the newest CUDA version that the driver supports."""

    name: str
    uuid: str
    capability: str
    memory: int
    cuda: str


class BaseInfo(SparseRecord):
    """What every kind of model has.

    Attributes:
        identity: A hash of all that could change a reply. It is part of each reply's key.
        abilities: A judge's are its tasks. An audited model may take `questions`, score
            `continuations` and give `embeddings`.
        calls_at_once: How many threads may call it together.
        images_per_call: How many images' requests one call should hold.
        unprofiled: Where a profile is part of the identity, the identity without it.
        cautions: What its chat template or its server was found to ignore or move in a request.
    """

    name: str
    identity: str
    runtime: str
    abilities: tuple[str, ...] = ("questions",)
    calls_at_once: int = 1
    images_per_call: int | None = None
    unprofiled: str | None = None
    cautions: tuple[str, ...] = ()

    @property
    def own_identity(self) -> str:
        """The identity of the model itself, however it is deployed."""
        return self.unprofiled or self.identity


class WeightsInfo(BaseInfo):
    """A model whose weights overread runs itself, converted or as published.

    Attributes:
        artifact: A hash of its files.
        quantisation: How its weights are packed, if they are. It computes in `precision`.
        parity: None until it has been checked.
    """

    family: str | None = None
    source: Provenance
    artifact: str
    precision: str
    quantisation: str | None = None
    max_pixels: int | None = None
    versions: dict[str, int | str]
    gpu: Gpu | None = None
    parity: ParityRecord | None = None


class ServerInfo(BaseInfo):
    """A model behind a server.

    Attributes:
        declared: What the server's responses say that it runs.
        sampling: The neutral settings in every request. Runs of earlier releases sent none.
        sampling_refused: The neutral settings that the server would not take.
    """

    server: str
    on_this_machine: bool
    token_probabilities: bool
    declared: dict[str, str] = Field(default_factory=dict)
    sampling: dict[str, int | float | str] = Field(default_factory=dict)
    sampling_refused: tuple[str, ...] = ()

    @property
    def ids(self) -> set[str]:
        """The id that was asked for, and the one that the server declares for all its aliases."""
        return {self.name, self.declared.get("model", self.name)}


class WorkerInfo(Record):
    name: str
    identity: str
    gpu: Gpu | None
    parity: ParityPass
    seal: str


class LocalModelInfo(WeightsInfo):
    """An audited model that runs in this process, in workers here, or on the site's cluster.

    Attributes:
        largest_shape: The run's, which the model was shown to take before the run began.
    """

    choice: ModelChoice = ModelChoice()
    workers: tuple[WorkerInfo, ...] = ()
    cluster: str | None = None
    largest_shape: Shape | None = None


class ServedModelInfo(ServerInfo):
    """An audited model behind a server.

    Attributes:
        artifact: A hash of its address and its id.
        sitting: A random token in its identity, so that no other audit reuses its replies.
    """

    artifact: str
    sitting: str
    choice: ModelChoice


TEXT_ONLY = "text_only"
"""It stands among the abilities of a server that gives no token probabilities."""

OWN_REPORTS = "own_reports"
"""It stands among the abilities of a sheet whose texts are the cohort's own signed reports."""

SAW_PRIORS = "priors"
"""The ability of a vendor's drafts whose product, as the site declares, was given prior studies."""


class SheetChoice(Record):
    reports: str


class DraftsInfo(BaseInfo):
    """A vendor's drafted reports, which take no questions.

    Attributes:
        not_used: The cases that the files name but give no draft for, by reason.
        passed_over: The files and messages that gave no text, by reason.
    """

    artifact: str
    matched: int
    cases_without_report: int
    unmatched_rows: int
    not_used: dict[str, int] = Field(default_factory=dict)
    passed_over: dict[str, int] = Field(default_factory=dict)
    choice: SheetChoice


class ScriptedInfo(BaseInfo):
    """A script that stands in for a model, such as a control in the self-test."""

    runtime: Literal["control", "script"]
    artifact: str


class EncoderInfo(BaseInfo):
    """An image encoder that confusing pairs are mined with."""


class AppliedOverrides(Record):
    """Reviewers' overrides of a run's rulings, up to the override whose id is `through`."""

    run: str
    through: int
    count: int


class VocabularyInfo(Record):
    """The site's own vocabulary, as a judge had it."""

    digest: str
    entries: int


class BaseJudgeInfo(BaseInfo):
    """What every kind of judge has.

    Attributes:
        rules: The digest of the rules by which it extracts answers.
        seconds_each: About how long a ruling takes.
        base: Where overrides were applied, the identity of the judge that they override.
    """

    rules: str | None = None
    seconds_each: float = 0
    cut_offs: dict[str, float] = Field(default_factory=dict)
    rubrics: int | None = None
    vocabulary: VocabularyInfo | None = None
    choice: JudgeChoice = JudgeChoice()
    base: str | None = None
    overrides: AppliedOverrides | None = None


class JudgeEncoder(Origin):
    artifact: str


class CompactJudgeInfo(BaseJudgeInfo):
    """The compact judge: rules, and the encoders in `models` if they have been fetched."""

    models: dict[str, JudgeEncoder] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)

    @property
    def uses_retired_model(self) -> bool:
        return any(model.name == RETIRED_ENTAILMENT for model in self.models.values())


class LocalJudgeInfo(BaseJudgeInfo, WeightsInfo):
    """An instruct judge that runs on this machine."""


class ServedJudgeInfo(BaseJudgeInfo, ServerInfo):
    """An instruct judge behind a server."""


def _kind(info: object) -> str:
    """Return the union's tag. Released records have no tag, so it is inferred from their fields."""
    fields = info if isinstance(info, Mapping) else vars(info)
    if fields["runtime"] in ("server", "reports"):
        return str(fields["runtime"])
    return "weights" if "source" in fields else "built in"


ModelInfo: TypeAlias = Annotated[
    Annotated[LocalModelInfo, Tag("weights")]
    | Annotated[ServedModelInfo, Tag("server")]
    | Annotated[DraftsInfo, Tag("reports")]
    | Annotated[ScriptedInfo, Tag("built in")],
    Discriminator(_kind),
]
JudgeInfo: TypeAlias = Annotated[
    Annotated[LocalJudgeInfo, Tag("weights")]
    | Annotated[ServedJudgeInfo, Tag("server")]
    | Annotated[CompactJudgeInfo, Tag("built in")],
    Discriminator(_kind),
]


def awaits_parity(info: ModelInfo) -> bool:
    """Say whether this is a conversion that has not been shown to answer as its source does."""
    return isinstance(info, LocalModelInfo) and not isinstance(info.parity, ParityPass)


def neighbour_shift_of(info: ModelInfo) -> NeighbourShift | None:
    """Return how far its answers depend on their neighbours. Of workers, it is the worst."""
    if not isinstance(info, LocalModelInfo):
        return None
    records = [each.parity for each in info.workers or (info,)]
    shifts = [e.neighbours for e in records if isinstance(e, ParityPass) and e.neighbours]
    if len(shifts) < len(records):
        return None
    return max(shifts, key=lambda each: each.max_margin_shift)


def cluster_of(info: ModelInfo) -> str | None:
    return info.cluster if isinstance(info, LocalModelInfo) else None


def precision_of(info: ModelInfo) -> str | None:
    """Return a model's precision, with any quantisation, as in "bf16 from gptq 4-bit"."""
    if not isinstance(info, LocalModelInfo):
        return None
    return f"{info.precision} from {info.quantisation}" if info.quantisation else info.precision
