"""The memory and devices that binfleet.dask.fleet takes on clusters that a test cannot have."""

import pytest

from binfleet.dask._allotment import allot
from binfleet.dask._slot import Pool, Slot, own_pools

GB = 10**9
HOST = Pool("host", 100 * GB)
GPUS = Pool("first", 80 * GB), Pool("second", 80 * GB)


def cluster(count, limit, *pools, **more):
    return {f"w{n}": Slot(str(n), limit, 0.95, (HOST, *pools), **more) for n in range(count)}


@pytest.mark.parametrize(
    ("slots", "used", "each"),
    [
        pytest.param(cluster(2, 10 * GB), 0, 20.25, id="half of what is not promised"),
        pytest.param(cluster(2, 10 * GB), 41, 10, id="other programs"),
        pytest.param(cluster(2, 10 * GB, taken=10 * GB), 0, 10.25, id="another fleet"),
        pytest.param(cluster(4, 25 * GB), 9, 0.625, id="what Dask kills for"),
        pytest.param(cluster(5, 50 * GB), 0, 0.5, id="more promised than there is"),
        pytest.param(cluster(2, None), 0, 13.125, id="no limit"),
        pytest.param(cluster(2, 4 * GB, Pool("cgroup", 10 * GB)), 0, 0.6, id="cgroup"),
        pytest.param(cluster(2, 4 * GB, Pool("job", None)), 0, 0.1, id="job of unknown size"),
        pytest.param(cluster(1, GB, Pool("job", GB)), 0, 0, id="no room"),
    ],
)
def test_cpu_workers_leave_dask_its_memory(slots, used, each):
    plan = allot(slots, {}, {"host": used * GB})
    assert [one.memory / GB for one in plan.values()] == pytest.approx([each] * len(slots))


def test_workers_give_way_as_their_host_fills_but_seldom():
    plan, restarts = {}, 0
    for count in range(1, 9):
        earlier, plan = plan, allot(cluster(count, 5 * GB), plan, {})
        restarts += sum(plan[name] != old for name, old in earlier.items())
        taken = sum(one.memory for one in plan.values())
        assert taken <= 0.75 * (100 - count * 4.75) * GB
    assert 0 < restarts < 14  # Of 28, if each start changed all.


def test_each_dask_cuda_worker_has_its_own_gpu_and_keeps_its_limit():
    slots = {
        name: Slot(name, GB, 0.95, (HOST,), gpus=gpus, gpu_limit=64 * GB)
        for name, gpus in [("a", GPUS), ("b", GPUS[::-1])]
    }
    plan = allot(slots, {}, {}).values()
    assert [(one.gpu, one.ordinal, one.shares_gpu) for one in plan] == [(g, 0, False) for g in GPUS]
    assert all(6 * GB < one.memory < 8 * GB for one in plan)


def test_workers_share_half_of_the_gpus_and_the_rest_take_the_cpu():
    plan = allot(cluster(4, GB, gpus=GPUS), {}, {})
    assert [(one.ordinal, one.shares_gpu) for one in plan.values()] == [
        (0, False),
        (1, False),
        (0, True),
        (1, True),
    ]
    assert all(18 * GB < one.memory < 20 * GB for one in plan.values())
    left = {name: slot for name, slot in cluster(4, GB, gpus=GPUS).items() if name != "w0"}
    assert allot(left, plan, {}).items() <= plan.items()

    crowded = allot(cluster(4, GB, gpus=(Pool("small", 6 * GB),)), {}, {})
    assert [one.gpu is not None for one in crowded.values()] == [True, True, False, False]


@pytest.mark.parametrize(
    ("variables", "sizes"),
    [
        ({}, []),
        ({"SLURM_JOB_ID": "1", "SLURM_MEM_PER_NODE": "8"}, [8 << 20]),
        ({"SLURM_JOB_ID": "1", "SLURM_MEM_PER_CPU": "8", "SLURM_CPUS_ON_NODE": "2"}, [16 << 20]),
        ({"SLURM_JOB_ID": "1"}, [None]),
        ({"_CONDOR_SCRATCH_DIR": "/slot"}, [None]),
    ],
)
def test_limits_come_from_cgroups_above_and_from_the_batch_job(tmp_path, variables, sizes):
    for name, text in {
        "proc/sys/kernel/random/boot_id": "boot",
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/memory.max": "1000\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [pool.size for pool in own_pools(tmp_path, variables)[1:]] == [1000, *sizes]
