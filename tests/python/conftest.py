import os
import subprocess
import sys
import textwrap
import uuid

import pytest

import binfleet


@pytest.fixture(scope="session")
def fleet(fleet_address):
    return binfleet.connect(fleet_address)


@pytest.fixture
def new_book(fleet):
    """Books templates under a new name, for the length of the test."""
    names = []

    def make(templates, **options):
        names.append(uuid.uuid4().hex)
        return fleet.book(names[-1], templates, **options)

    yield make
    for name in names:
        if name in fleet:
            fleet[name].delete()


@pytest.fixture(params=["local", "sharded", "replicated"])
def create(request, device):
    """Makes a histogram from a template, in each place where one can live."""
    if request.param == "local":
        return lambda template, **options: binfleet.Hist(template, device=device, **options)
    new_book = request.getfixturevalue("new_book")
    return lambda template, **options: new_book(
        {"h": template}, placement=request.param, **options
    )["h"]


@pytest.fixture
def run_python(fleet_address, tmp_path):
    """Runs a script in a new interpreter that knows the fleet's address. Returns its output."""

    def run(script):
        (tmp_path / "script.py").write_text(textwrap.dedent(script))
        done = subprocess.run(
            [sys.executable, "script.py"],
            cwd=tmp_path,
            env=os.environ | {"BINFLEET_ADDRESS": fleet_address},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
