"""A GPU that cannot run binfleet's kernels is refused, or passed over, with the reason."""

import json

import pytest

# With the first, the driver finds no code that it may run, as on a GPU that is too old.
FAULTS = {
    "no code": (
        {"CUDA_FORCE_PTX_JIT": "1", "CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"},
        "compute capability",
    ),
    "hidden": ({"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES=''"),
}


@pytest.fixture(params=FAULTS)
def fault(request, device):
    if device == "cpu":
        pytest.skip("needs a GPU, and BINFLEET_TEST_DEVICE=cuda")
    return FAULTS[request.param]


def devices(programs, fleet):
    status = json.loads(programs.cli("status", "--json", "--address", fleet.address))
    return [worker["device"] for worker in status["workers"]]


def test_a_worker_does_not_join_with_it(programs, fault):
    environment, cause = fault
    fleet = programs.coordinator()
    command = "binfleetd", "worker", "--coordinator", fleet.address
    refusal = programs.error(*command, "--device", "cuda:0", **environment)
    assert cause in refusal
    assert "--device cpu" in refusal
    assert devices(programs, fleet) == []

    assert cause in programs.start(*command, **environment).log()
    assert devices(programs, fleet) == ["cpu"]


def test_up_does_not_start_on_it(programs, fault):
    environment, cause = fault
    command = "binfleet", "up", "--in-memory", "--listen", "127.0.0.1:0", "--workers", "2"
    assert cause in programs.error(*command, "--device", "cuda", **environment)

    fleet = programs.start(*command, **environment)
    assert "passes over a GPU" in fleet.log()
    assert cause in fleet.log()
    assert devices(programs, fleet) == ["cpu", "cpu"]
