"""The manual is true: its Python runs, its commands parse, and its links and names exist."""

import inspect
import json
import re
import shlex
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

import pytest

import unprior
import unprior.engine
from unprior.cli.main import app

ROOT = Path(__file__).parents[1]
TEXTS = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
REFERENCE = TEXTS["docs/reference.md"]
NO_COMMAS = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
USERS_FILES = {
    "items.csv": "word,target,neutrals\nport,wine,shape|thing\n",
    "input_data.jsonl": "".join(
        json.dumps({"key": key, "prompt": f"Describe a {thing}, with no commas."} | NO_COMMAS)
        + "\n"
        for key, thing in enumerate(["ship", "cat"])
    ),
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", TEXTS[page], re.DOTALL)


@pytest.fixture(scope="module")
def shared_models():
    """Most pages begin by loading the same model."""
    with pytest.MonkeyPatch.context() as changes:
        load = cache(unprior.load)
        for package in (unprior, unprior.engine):
            changes.setattr(package, "load", load)
        yield
    load.cache_clear()


@pytest.mark.usefixtures("shared_models")
@pytest.mark.parametrize("page", [page for page in TEXTS if blocks(page, "python")])
def test_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in USERS_FILES.items():
        Path(name).write_text(content, "utf-8")
    exec("\n".join(blocks(page, "python")), {})


def test_commands_parse():
    shell = "".join(block for page in TEXTS for block in blocks(page, "sh")).replace("\\\n", " ")
    commands = re.findall(r"^unprior (.*?)(?: [>|] .*)?$", shell, re.MULTILINE)
    assert len(commands) > 30
    for command in commands:
        app.parse_args(shlex.split(command, comments=True), exit_on_error=False, print_error=False)


@pytest.mark.parametrize("page", TEXTS)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", unprior.__all__)
def test_the_reference_has_each_public_name_with_its_arguments(name):
    row = re.search(rf"^\| `{name}(?:\((.*?)\))?`", REFERENCE, re.MULTILINE)
    assert row
    if row[1] and name != "Sampling":
        actual = inspect.signature(getattr(unprior, name)).parameters
        assert re.findall(r"\w+", row[1]) == [each for each in actual if not each.startswith("_")]


def test_the_reference_names_functions_that_exist():
    names = re.findall(r"`((?:diversity|stroop|distill)\.[\w.]+)`", REFERENCE)
    packages = (unprior.diversity, unprior.stroop, unprior.distill)
    exported = {f"{each.__name__}.{name}" for each in packages for name in each.__all__}
    assert exported - {f"unprior.{name}" for name in names} == {"unprior.diversity.study"}
    assert all(callable(resolve_name(f"unprior.{name}")) for name in names)
