"""The screens that convert a model: the form, then the progress and the parity result."""

from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input

from overread.core.errors import OverreadError
from overread.core.names import checked_name, is_name
from overread.core.provenance import ParityPass
from overread.services import inventory
from overread.services.inventory import ModelLine
from overread.services.jobs import processes
from overread.services.jobs.specs import ConvertJob
from overread.services.models import model_store
from overread_tui.frame.dialogs import Choose, Confirm
from overread_tui.frame.form import Form, sends
from overread_tui.frame.page import Page
from overread_tui.frame.working import once, opens
from overread_tui.session import apart
from overread_tui.widgets.fields import ChoiceField, PathEntry, TextEntry
from overread_tui.widgets.panels import Meter, Prose
from overread_tui.widgets.text import MUTED, badge, facts, joined, press, safe

_ABOUT = (
    "Conversion turns published weights into graphs that this machine runs. Parity then puts the "
    "same requests to both, and a model that answers differently is not kept. It runs as a process "
    "of its own, so you can leave this screen or close the terminal."
)
_COMMAND = "overread convert SOURCE --name NAME --runtime onnx"
_DEFAULT = "the family's own"


class ConvertScreen(Form):
    TITLE = "Convert a model"
    BUTTON = "Convert"
    ABOUT, COMMAND = _ABOUT, _COMMAND
    BINDINGS: ClassVar[list[BindingType]] = [
        sends("Convert", "Start the conversion."),
        Binding("ctrl+f", "fetched", "Fetched", priority=True, tooltip="Pick a fetched model."),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._source = PathEntry(
            "Weights",
            "A folder of published weights (Ctrl-O browses), or the hub name of a fetched model "
            "(Ctrl-F lists them).",
            folders=True,
        )
        self._name_entry = TextEntry("Name", "What to call the converted model.")
        self._runtime = ChoiceField(
            "Runtime", "TensorRT needs an NVIDIA GPU to run.", ("onnx", "tensorrt")
        )
        self._precision = ChoiceField(
            "Precision",
            "By default, the model family's safe half precision on a GPU, and fp32 on a CPU.",
            (_DEFAULT, "fp32", "fp16", "bf16"),
        )
        self._pixels = TextEntry(
            "Most pixels",
            "Caps the image that the model sees. 262144 gives SmolVLM one tile.",
            blank="the checkpoint's own",
        )
        self._adapter = PathEntry(
            "Adapter", "A PEFT LoRA adapter to merge in.", blank="none", folders=True
        )

    def fields(self) -> ComposeResult:
        yield from (self._source, self._name_entry, self._runtime)
        yield from (self._precision, self._pixels, self._adapter)

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self._source.control:
            name = Path(self._source.text).name.lower()
            self._name_entry.control.placeholder = name if is_name(name) else ""

    @once
    async def action_fetched(self) -> None:
        names = dict.fromkeys(await apart(model_store.fetched, self.folders), "")
        if name := await self.app.push_screen_wait(Choose("Fetched models", names)):
            self._source.control.value = name

    @once
    async def action_submit(self) -> None:
        self._source.required()
        name = (
            self._name_entry.text
            or self._name_entry.control.placeholder
            or self._name_entry.required()
        )
        job = ConvertJob(
            source=str(self._source.path),
            name=checked_name(name, "model"),
            runtime=self._runtime.text,
            precision=self._precision.text.removeprefix(_DEFAULT) or None,
            max_pixels=self._pixels.number(),
            adapter=str(self._adapter.path) if self._adapter.path else None,
        )
        await apart(processes.launch, self.folders, job)
        self.go(ConvertingScreen())


class ConvertingScreen(Page):
    TITLE = "Conversion"
    ABOUT, COMMAND = _ABOUT, _COMMAND
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Home", "Go home. A conversion that is under way goes on."),
        Binding("x", "stop", "Stop", tooltip="Stop the conversion, and keep nothing of it."),
    ]

    def body(self) -> ComposeResult:
        yield Meter()
        yield Prose("Model")

    def on_mount(self) -> None:
        self.query_one(Meter).start("Starting")
        self._poll = self.set_interval(0.5, self._check_job)

    @once
    async def _check_job(self) -> None:
        job = await apart(processes.latest, self.folders, "convert")
        if not job:
            return
        spec = job.spec if isinstance(job.spec, ConvertJob) else None  # None if started in a shell
        meter, name = self.query_one(Meter), spec.name if spec else None
        source = facts([("Weights", spec.source), ("Name", spec.name)] if spec else [])
        if job.pid:
            meter(*job.progress or ("Starting", 0, 0))
            note = safe("It goes on if you leave this screen, or close the terminal.", MUTED)
            return self.query_one(Prose).show(joined([source, "", note]))
        self._poll.stop()
        meter.stop()
        made = [m for m in await apart(inventory.models, self.folders) if m.name == name]
        if job.failure or not made:
            self.query_one(Prose).show(source)
            raise job.failure or OverreadError(
                "The conversion was stopped, or ran out of memory.", remedy="Nothing was kept."
            )
        self.query_one(Prose).show(
            joined([source, "", parity(made[0]), "", press("enter", "go home.")])
        )

    @once
    async def action_stop(self) -> None:
        if await self.app.push_screen_wait(Confirm("Stop?", "Nothing of it will be kept.")):
            await apart(processes.stop, self.folders, "convert")

    def action_open(self) -> None:
        self.shell.go_home()


def parity(model: ModelLine) -> Content:
    found = model.parity
    lines: list[tuple[str, object]] = [
        ("Runtime", f"{model.runtime}, {model.precision}"),
        ("Parity", badge(model.state)),
    ]
    if isinstance(found, ParityPass):
        lines += [
            ("Checked on", found.runtime),
            ("Requests", found.requests),
            ("Answers changed", found.changed_answers),
            ("Largest shift", f"{found.max_log_probability_shift:.1e} in log-probability"),
        ]
        if found.neighbours:
            lines.append(("Neighbours", str(found.neighbours)))
    elif found:
        lines += [("Because", found.reason), ("Then", "it is checked before the first audit")]
    return facts(lines)
