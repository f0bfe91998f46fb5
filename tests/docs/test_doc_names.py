"""The manual has every public command, flag and Python name, and no flag that the programs lack."""

import inspect
import re
import subprocess

import pytest
from manual import PAGES

import binfleet
import binfleet.coffea
import binfleet.dask

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")
COMMAND = re.compile(r"(?:^|[\s/])(binfleetd? [a-z]+)\b(.*?)(?=$| [|&#] | && |; )", re.M)
# This page names the flags of other programs too.
WITH_OTHER_FLAGS = "bench/README.md"


def code_of(page):
    blocks = [re.sub(r"\\\n|\n +(?=\[)", " ", block.text) for block in page.blocks]
    return [*page.code_spans, *blocks]


CODE = "\n".join(piece for page in PAGES for piece in code_of(page))


@pytest.fixture(scope="module")
def help_of(bin_dir):
    """By command, such as "binfleet fill"."""

    def ask(program, *command):
        return subprocess.check_output([bin_dir / program, *command, "--help"], text=True)

    texts = {}
    for program in "binfleet", "binfleetd":
        texts[program] = ask(program)
        listing = re.split("subcommands:", texts[program], flags=re.I)[1]
        for command in re.findall(r"^  ([a-z]+) ", listing, re.M):
            texts[f"{program} {command}"] = ask(program, command)
    return texts


@pytest.fixture(scope="module")
def flags_of(help_of):
    option = re.compile(r"^ +(?:-\w, *)?(--[a-z0-9-]+)", re.M)
    flags = {command: set(option.findall(text)) for command, text in help_of.items()}
    assert "--weight" in flags["binfleet fill"]
    return flags


@pytest.mark.parametrize("command", ["binfleet up", "binfleetd coordinator", "binfleetd worker"])
def test_the_tables_have_the_defaults_of_the_servers(command, help_of):
    default = r"^ +(--[a-z-]+) .*?(?:\S=|\(default )([\w.:]+)"
    defaults = set(re.findall(default, help_of[command], re.M))
    row = re.compile(r"^\| `(--[a-z-]+)[^`]*` \| `?([\w.:]+)`? \|", re.M)
    assert defaults
    assert defaults - {pair for page in PAGES for pair in row.findall(page.text)} == set()


def test_every_command_and_flag_is_in_the_manual(flags_of):
    cli = next(page for page in PAGES if page.name == "docs/cli.md")
    listed = {f"binfleet {span.split()[0]}" for span in cli.code_spans if span.strip()}
    assert {command for command in flags_of if command.startswith("binfleet ")} - listed == set()
    assert set().union(*flags_of.values()) - set(FLAG.findall(CODE)) == set()


@pytest.mark.parametrize("page", PAGES, ids=repr)
def test_the_flags_of_a_page_exist(page, flags_of):
    unknown = [
        f"{command} {flag}"
        for piece in code_of(page)
        for command, rest in COMMAND.findall(piece)
        for flag in FLAG.findall(rest)
        if flag not in flags_of.get(command, ())
    ]
    if page.name != WITH_OTHER_FLAGS:
        alone = {
            flag for span in page.code_spans if span[:2] == "--" for flag in FLAG.findall(span)
        }
        unknown += alone - set().union(*flags_of.values())
    assert unknown == []


def public_words(value):
    """The keywords of a function, or a class's own members and their keywords."""
    if inspect.isfunction(value):
        parameters = inspect.signature(value).parameters.values()
        yield from (p.name for p in parameters if p.default is not p.empty)
    elif inspect.isclass(value):
        for base in value.__mro__:
            if base.__module__.startswith("binfleet"):
                for name, member in vars(base).items():
                    if not name.startswith("_"):
                        yield name
                        yield from public_words(member)


@pytest.mark.parametrize(
    "module", [binfleet, binfleet.coffea, binfleet.dask], ids=lambda m: m.__name__
)
def test_every_python_name_is_in_the_manual(module):
    words = set(re.findall(r"\w+", CODE))
    assert set(module.__all__) - words == set()
    members = {
        (name, word) for name in module.__all__ for word in public_words(getattr(module, name))
    }
    assert {(name, word) for name, word in members if word not in words} == set()


def test_the_python_names_of_the_manual_exist():
    named = set(re.findall(r"(?<![\w./-])binfleet\.(\w+)(?=[(\s]|$)", CODE, re.M))
    assert named - {*dir(binfleet), "v1"} == set()
