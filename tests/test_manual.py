"""README.md and the manual, held to the product: their commands are run, and their links followed.

The manual's front page is followed on a newly installed machine, with an export and a sheet, and
test_main_way.py follows it with reports and a PACS. README.md starts from a new site too. Every
other page starts from a copy of the site that the front page leaves, as it tells its reader.
"""

import itertools
import json
import re
import shlex
import shutil

import click
import pytest

import tiny_encoders
from manual_hospital import PRINTED, lay_out
from manual_pages import BY_EXPORT, FRONT, MANUAL, PAGES, README, ROOT, Page, anchor_of
from manual_reader import Reader
from overread.cli import cli
from overread.services.audit.attacks.files import read_attacks
from overread.services.audit.plans import read_plan
from overread.services.folders import Folders
from overread.services.models import model_store
from overread.services.models.resolver import allowed_servers
from overread.services.models.vocabulary_file import site_vocabulary
from overread.services.models.weights_file import error_weights
from overread.services.monitoring.schedule import read_schedule
from overread_models.export.encoders import export_encoder

pytestmark = pytest.mark.slow

EXCUSES = {
    "make demo": "It installs and downloads. test_whole_path.py runs the demo.",
    "make test": "It is these tests.",
    "overread-*": "It installs. test_whole_path.py runs the same lines, from install.md.",
    "make gpu-check": "It needs a GPU.",
    "Qwen3.5-9B": "It needs a GPU. test_general.py audits a tiny one.",
    "medgemma": "It needs a GPU: these examples audit with TensorRT engines, or with vLLM.",
    "ray start": "It needs a cluster. tests/models/workers/test_cluster.py makes one.",
    "overread bench": "It is a long benchmark. test_bench.py runs a short one.",
    "tools/real_size.py": "It makes 4 billion weights for a half-hour benchmark.",
    "--name real-size": "It is that half-hour benchmark.",
}
"""A command with these words is not run, and why. The rest of its block is."""

TYPED = [page for page in PAGES if page.commands and page.path.name != "install.md"]
"""test_whole_path.py and test_setup.py run the commands of install.md."""

PAPERS = Page(FRONT.path.with_name("papers.md"))
"""Its commands train and audit real weights for over an hour, so they are only parsed."""

every_page = pytest.mark.parametrize("page", PAGES, ids=str)


def uncommented(command):
    return command.partition(" # ")[0].strip()


def excused(command):
    return [words for words in EXCUSES if words in uncommented(command)]


def installed(scratch, weights):
    """A machine with the hospital's files, and no vault."""
    lay_out(scratch, weights)
    return Folders(scratch / "site", scratch / "site" / "models")


@pytest.fixture(scope="module")
def first_audit(tiny_weights, tmp_path_factory):
    """The reader who has followed the front page, with a tiny encoder in DINOv2's place."""
    folders = installed(scratch := tmp_path_factory.mktemp("front"), tiny_weights)
    encoder = tiny_encoders.image_model(tmp_path_factory.mktemp("encoder"), "vit")
    export_encoder(encoder, folders.models / "_encoders" / model_store.GENERAL_ENCODER, "image")
    with Reader(folders, scratch) as reader:
        reader.follow(FRONT, excused, BY_EXPORT)
    return reader


def test_the_front_page_leads_to_a_verified_report(first_audit):
    assert "chest: 4 images" in first_audit.seen
    assert "The report is exactly what was signed." in first_audit.seen


def test_the_front_page_installs_as_the_page_on_installing_does():
    installing = [uncommented(command) for command in FRONT.commands if excused(command)]
    in_full = map(uncommented, Page(FRONT.path.with_name("install.md")).commands)
    assert installing == [command for command in in_full if command in installing]


def test_the_readme(first_audit, tiny_weights, tmp_path):
    """Converting is slow, so where its command is the front page's own, that model is used."""
    folders = installed(tmp_path, tiny_weights)
    done = [uncommented(command) for command in FRONT.commands if "overread convert" in command]
    if set(done) & set(map(uncommented, README.commands)):
        shutil.copytree(first_audit.folders.models / "small", folders.models / "small")
    with Reader(folders, tmp_path) as reader:
        reader.follow(README, lambda command: excused(command) or uncommented(command) in done)


@pytest.mark.parametrize(
    "page", [page for page in TYPED if page not in (README, FRONT, PAPERS)], ids=str
)
def test_each_page_carries_on_from_the_front_page(page, first_audit, tiny_weights, tmp_path):
    folders = installed(tmp_path, tiny_weights)
    shutil.copytree(first_audit.folders.home, folders.home)
    for name in ("plan.toml", "profile.toml"):
        shutil.copy(first_audit.folder / name, tmp_path)
    with Reader(folders, tmp_path, first_audit.seen) as reader:
        reader.follow(page, excused)
    if page.path.name == "reports.md":  # these tools exit 0 whatever they find
        assert f"{reader.find(PRINTED['CMO_FINGERPRINT'])}  -" in reader.seen
        assert reader.seen.count("Signature is Valid") == 2


def test_no_excuse_is_stale():
    used = {words for page in TYPED for command in page.commands for words in excused(command)}
    assert used == set(EXCUSES)


@every_page
def test_commands_stand_only_in_sh_blocks(page):
    for block in page.blocks:
        assert block.language not in ("bash", "shell", "console")
        assert block.language == "sh" or not re.search(r"(?m)^(\$|overread|make) ", block.text)


def invocations(line):
    """The arguments of each `overread` in a line of shell."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    for _, group in itertools.groupby(lexer, lambda word: word[:1] in tuple(";&|<>()")):
        words = list(itertools.dropwhile(lambda word: re.match(r"[A-Z_]+=", word), group))
        if words[:1] == ["overread"]:
            yield words[1:]


def parse(arguments, command=cli):
    """As Click would, up to the point of running the command."""
    context = click.Context(command)
    rest = command.make_parser(context).parse_args(list(arguments))[1]
    command.parse_args(context, list(arguments))
    if isinstance(command, click.Group) and rest:
        # The top group's own method would sandbox this process.
        _, inner, rest = click.Group.resolve_command(command, context, rest)
        parse(rest, inner)


def commands(group=cli, prefix="overread"):
    for name, command in group.commands.items():
        yield f"{prefix} {name}", command
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")


def flags(command):
    return {flag for option in command.params for flag in option.opts if flag[0] == "-"}


@pytest.fixture
def any_path(monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: value)


def test_the_commands_that_are_not_run_still_parse(any_path):
    lines = [command for page in TYPED for command in page.commands if excused(command)]
    lines += PAPERS.commands
    lines += [re.search("Example: (.+)", command.help)[1] for _, command in commands()]
    for line in lines:
        for arguments in invocations(line):
            try:
                parse(arguments)
            except click.UsageError as error:
                pytest.fail(f"{line}\n{error.format_message()}")


def unknown_in(span):
    """The subcommands and flags that do not exist, in a mention like `overread runs [--json]`."""
    words, command = span.removeprefix("overread").split(), cli
    while isinstance(command, click.Group) and words and re.fullmatch("[a-z][a-z-]*", words[0]):
        if (command := command.commands.get(name := words.pop(0))) is None:
            return [name]
    named = re.findall(r"(?<![\w-])--[\w-]+", " ".join(words))
    return [flag for flag in named if flag not in {"--help", *flags(command)}]


@every_page
def test_commands_in_the_text_are_real(page):
    starts = rf"overread( |$)|({'|'.join(cli.commands)}) .*--"
    mentions = [span for span in page.spans if re.match(starts, span)]
    assert {span: unknown_in(span) for span in mentions if unknown_in(span)} == {}


def test_a_wrong_command_would_be_noticed(any_path):
    assert unknown_in("overread vault shred NAME") == ["shred"]
    assert unknown_in("audit [--resume RUN] [--modle M]") == ["--modle"]
    for line in (
        "overread audit --modle m",
        "A=1 overread convert w/ | tee",
        "overread vault shred",
    ):
        with pytest.raises(click.UsageError):
            parse(*invocations(line))


def test_every_command_has_an_example_and_every_flag_is_in_the_manual():
    manual = "".join(page.text for page in MANUAL)
    for name, command in commands():
        assert f"Example: {name}" in command.help
        words = (name, *flags(command))
        assert [word for word in words if not re.search(rf"{word}(?![\w-])", manual)] == []


@every_page
def test_the_real_readers_take_its_examples(page, folders):
    folders.home.mkdir()
    for block in page.blocks:
        if block.language == "toml" and "allowed_servers" in block.text:
            (folders.home / "settings.toml").write_text(block.text)
            assert allowed_servers(folders)
        elif block.language == "toml" and "[abbreviations]" in block.text:
            (folders.home / "vocabulary.toml").write_text(block.text)
            assert site_vocabulary(folders).entries
        elif block.language == "toml" and "written_by" in block.text:
            (folders.home / "weights.toml").write_text(block.text)
            assert error_weights(folders).site
        elif block.language == "toml" and "[sycophancy]" in block.text:
            (own := folders.home / "attacks.toml").write_text(block.text)
            assert len(read_attacks(own).wordings) == 3
        elif block.language == "toml" and "baseline = " in block.text:
            (schedule := folders.home / "schedule.toml").write_text(block.text)
            assert read_schedule(schedule).audit
        elif block.language == "toml":
            (plan := folders.home / "plan.toml").write_text(block.text)
            assert read_plan(plan).criteria or read_plan(plan).select or read_plan(plan).uses
        elif block.language == "json" and not block.title:
            assert json.loads(block.text)


@every_page
def test_every_link_leads_somewhere(page):
    """The manual travels without the repository, so its links stay within it."""
    broken = []
    for link in page.links:
        name, _, anchor = link.partition("#")
        target = (page.path.parent / name).resolve() if name else page.path
        if not (
            target.exists()
            and target.is_relative_to(page.path.parent.resolve())
            and (not anchor or anchor in Page(target).anchors)
        ):
            broken.append(link)
    assert broken == []


def dead_references(text):
    """The pages and sections that a source file names, and that the manual lacks."""
    named = r'(?:"([^"\n]+)" in )?\b(?:docs|manual)(?:/|" / ")([\w-]+\.md)(?:#([\w-]+))?'
    for found in re.finditer(named, text):
        heading, name, anchor = found.groups()
        page = Page(FRONT.path.with_name(name))
        wanted = {each for each in (anchor, heading and anchor_of(heading)) if each}
        if not (page.path.exists() and wanted <= page.anchors):
            yield found[0]


def test_every_page_that_the_source_names_is_there():
    folders = (
        "appliance",
        "benchmarks",
        "examples",
        "models",
        "packaging",
        "tests",
        "tools",
        "tui",
    )
    files = [ROOT / "Makefile", *(file for name in folders for file in (ROOT / name).rglob("*"))]
    dead = {
        (str(file.relative_to(ROOT)), reference)
        for file in files
        if file.is_file() and not {"__pycache__", "test_manual.py"} & set(file.parts)
        for reference in dead_references(file.read_text("utf-8", "replace"))
    }
    assert dead == set()


def test_a_dead_reference_would_be_noticed():
    sound = ["docs/data.md#patients", '"Several machines" in docs/scaling.md', "manual/install.md"]
    dead = ["docs/gone.md", "docs/data.md#gone", '"Gone" in docs/scaling.md']
    assert list(dead_references("\n".join(sound + dead))) == dead


def test_the_front_page_and_the_readme_list_every_page():
    names = {page.path.name for page in MANUAL if page != FRONT}
    assert names <= set(FRONT.links)
    assert {f"docs/{name}" for name in names} <= set(README.links)


def test_the_manual_stays_short():
    lines = {page.path.name: len(page.text.splitlines()) for page in MANUAL}
    assert lines["README.md"] <= 130
    assert sum(lines.values()) <= 4500
    assert [name for name, count in lines.items() if count > 300] == ["probes.md"]
