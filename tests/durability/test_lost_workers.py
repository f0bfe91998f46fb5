"""The shards of a worker that ends move to the others, and reads go on."""

import math
import signal
from concurrent.futures import ThreadPoolExecutor, wait

import grpc
import hist
import numpy as np
import pytest
from cluster import MIB, PATIENT, QUICK, Ramp, Twin
from daemons import WAIT_SECONDS, eventually
from daemons import start as start_call

import binfleet

ENDS = pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda how: how.name)


@ENDS
@pytest.mark.parametrize("flags", [(), QUICK], ids=["log", "checkpoints"])
def test_shards_move_with_no_command(start, how, flags):
    cluster = start(*flags, workers=3)
    twin, ramp = Twin(cluster.fleet).fill_tiles().run(3), Ramp(cluster.fleet, "ramp", 1).run()
    if flags:
        cluster.await_checkpoints()
    twin.book, ramp.book = cluster.hasty(twin.book), cluster.hasty(ramp.book)
    used = cluster.memory_used()
    for number in 1, 2:
        assert cluster.worker(number).memory_used > 0
        cluster.stop(number, how=how)
        twin.run().check()
        ramp.run().check()
    assert cluster.worker_ids() == [3]
    assert cluster.memory_used() == used


def test_a_worker_that_is_told_to_stop_saves_its_shards_first(start):
    cluster = start(workers=1)
    twin = Twin(cluster.fleet).run(3)
    cluster.start(2)
    used = cluster.memory_used()
    cluster.stop(1, how=signal.SIGTERM)
    assert cluster.worker_ids() == [2]
    assert cluster.worker(2).memory_used == used
    cluster.await_checkpoints()
    twin.check()


def poisson_nll(observed, expected):
    log_factorials = sum(math.lgamma(count + 1) for count in observed)
    return np.sum(expected - observed * np.log(expected)) + log_factorials


@ENDS
@pytest.mark.parametrize("placement", ["sharded", "replicated"])
@pytest.mark.parametrize("behind", [False, True], ids=["running", "waiting"])
def test_reads_of_each_kind_go_on(start, how, placement, behind):
    cluster = start(*PATIENT, workers=3)
    data = Ramp(cluster.fleet, "data", 0.5, placement).run(3).check()
    model = Ramp(cluster.fleet, "model", 0.5, placement).run(4).check()
    fleet = binfleet.connect(cluster.address, patience=0)  # So the coordinator has to go on.
    h, other = fleet["data"]["h"], fleet["model"]["h"]
    cluster.send(2, signal.SIGSTOP)
    if behind:
        data.run(3)
    reads = [
        (h.sum, data.expected.sum()),
        (h.values, data.expected),
        (h[:: hist.rebin(4)].values, data.expected.reshape(-1, 4).sum(axis=1)),
        ((h / other).values, data.expected / model.expected),
        (lambda: h.poisson_nll(other), poisson_nll(data.expected, model.expected)),
    ]
    with ThreadPoolExecutor(len(reads)) as pool:
        running = [pool.submit(read) for read, _ in reads]
        done, _ = wait(running, timeout=0.3)
        cluster.send(2, how)
        cluster.send(2, signal.SIGCONT)
    assert not done
    for read, (_, expected) in zip(running, reads, strict=True):
        np.testing.assert_allclose(read.result(), expected, rtol=1e-10)
    cluster.daemons[2].process.wait(WAIT_SECONDS)
    data.run().check()


@ENDS
@pytest.mark.parametrize("placement", ["sharded", "replicated"])
def test_a_download_keeps_its_cut_while_all_its_shards_move(start, how, placement):
    # With no room to spill, the rest of the download has to come from the new homes.
    cluster = start("--spill-limit=1KiB")
    ramp = Ramp(cluster.fleet, "ramp", 1, placement).run(2)
    expected = ramp.expected
    request = {"book": {"name": "ramp"}, "selections": [{"histogram": "h"}] * 12}
    with grpc.insecure_channel(cluster.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        download = start_call(channel, "Read", [request])
        next(download)
        ramp.run()
        cluster.start(3)
        cluster.stop(1, 2, how=how)
        results = [np.zeros_like(expected)]
        for answer in download:
            if answer.HasField("header"):
                results.append(np.zeros_like(expected))
            run = np.frombuffer(answer.batch.dense.cells)
            results[-1][answer.batch.dense.first :][: len(run)] += run
    assert np.array_equal(results, [expected] * 12)
    ramp.check()


def test_a_new_worker_takes_its_share_of_a_book(start):
    cluster = start(workers=1, memory="8MiB")
    ramp = Ramp(cluster.fleet, "ramp", 4).run()
    cluster.start(2)
    eventually(lambda: cluster.worker(2).memory_used == 2 * MIB)
    ramp.run().check()
    assert cluster.memory_used() == 4 * MIB
    cluster.stop(1)
    ramp.check()


def test_workers_write_nothing(start, programs):
    cluster = start(*QUICK)
    twin = Twin(cluster.fleet).run(3)
    cluster.restart_all(signal.SIGTERM)
    twin.check()
    names = {path.name for path in programs.folder.iterdir() if path.suffix != ".log"}
    assert names == {"coordinator"}
