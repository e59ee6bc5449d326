"""The manual covers every setting, command and route, and its commands run."""

import re
from typing import get_args

import pytest
import typer
from support.processes import ROOT, start_service
from whyldr import limits
from whyldr.api.app import build_app
from whyldr.cli.commands import app
from whyldr.components import METHODS
from whyldr.lists.answers import ReasonKind
from whyldr.lists.options import ListOptions
from whyldr.settings import Settings

MANUAL = "\n".join(file.read_text() for file in sorted((ROOT / "docs").glob("*.md")))


def read_page(name):
    return (ROOT / "docs" / name).read_text()


def list_commands(group, words="whyldr"):
    for name, command in group.commands.items():
        yield from (
            list_commands(command, f"{words} {name}")
            if hasattr(command, "commands")
            else [(f"{words} {name}", command)]
        )


def test_every_setting_is_documented():
    names = [field.validation_alias or f"WHYLDR_{name.upper()}" for name, field in Settings.model_fields.items()]
    assert [name for name in names if f"`{name}`" not in read_page("cli.md")] == []


def test_every_command_and_option_is_documented():
    for words, command in list_commands(typer.main.get_command(app)):
        (line,) = [line for line in read_page("cli.md").splitlines() if line.startswith(f"| `{words}")]
        shared_names = {"as_json"}
        if ListOptions.model_fields.keys() <= {each.name for each in command.params}:
            shared_names |= ListOptions.model_fields.keys()
            assert f"`{command.name}`" in read_page("cli.md").partition("## List options")[2]
        options = [each.opts for each in command.params if each.opts[0][0] == "-" and each.name not in shared_names]
        assert [spellings for spellings in options if not any(each in line for each in spellings)] == []


def test_every_list_option_and_reason_kind_is_documented():
    names = [*ListOptions.model_fields, *get_args(ReasonKind.__value__)]
    first_cells = "".join(re.findall(r"^\| ([^|]+)", MANUAL, re.M))
    assert [name for name in names if f"`{name}`" not in first_cells] == []


def test_every_route_method_and_limit_is_documented():
    paths = build_app().openapi()["paths"]
    named = [f"`{method.upper()} {path}`" for path, methods in paths.items() for method in methods]
    assert [each for each in named if each not in MANUAL] == []
    assert [method for method in METHODS if f"`{method}`" not in read_page("metapaths.md")] == []
    sizes = {name: size for name, size in vars(limits).items() if name.isupper()}
    assert [name for name, size in sizes.items() if f" {size:,} " not in read_page("limits.md")] == []


@pytest.mark.parametrize(
    "file", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda file: file.name
)
def test_links_lead_somewhere(file):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text()):
        assert (linked := file.parent / target if target else file).exists()
        if anchor:
            assert anchor in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
                for title in re.findall(r"^#+ (.+)", linked.read_text(), re.M)
            ]


def test_the_demo_keeps_to_a_store_of_its_own(store):
    with start_service(store.env, "demo") as served:
        assert served.anonymous.get("/recommend/listener-12?n=5").json()["source"] == "personal"
        printed = served.log.read_text()
        token = re.search(r"#signin=(\S+)", printed)[1]
        assert served.post("/signin", json={"token": token}).json()["key"] not in printed
    assert all(part in printed for part in ("synthetic", "For listener-12", "curl '", "/browser/?dbms="))
    assert store.run_json("status")["nodes"] == {}
