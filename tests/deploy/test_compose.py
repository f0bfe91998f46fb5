"""The Compose files as Compose reads them, and their services as processes."""

import json
import os
import re
import signal
from functools import partial

import pytest
from containers import DOCKERFILE, ROOT, Container, ip_of, output_of
from daemons import eventually
from deployed_job import large_job, metrics_status, resume_job, run_job

import binfleet

CPU_SERVICES = {"keys", "coordinator", "worker"}
COORDINATORS = "coordinator", "coordinator-2", "coordinator-3"


def configured(*flags, **environment):
    text = output_of("docker-compose", *flags, "config", "--format", "json", **environment)
    return json.loads(text)["services"]


def on_postgres(env_file, *flags, **environment):
    files = "-f", "docker-compose.yml", "-f", "docker-compose.postgres.yml"
    return configured(*files, *flags, STORAGE_ENV=str(env_file), **environment)


@pytest.fixture(params=["embedded", "postgres"])
def any_shape(request):
    return configured if request.param == "embedded" else partial(on_postgres, os.devnull)


@pytest.fixture
def services():
    return configured()


def test_gpu_worker_comes_only_with_its_profile(services):
    assert set(services) == CPU_SERVICES
    with_gpu = configured("--profile", "gpu")
    assert set(with_gpu) == CPU_SERVICES | {"worker-gpu"}
    (device,) = with_gpu["worker-gpu"]["deploy"]["resources"]["reservations"]["devices"]
    assert device["capabilities"] == ["gpu"]


def test_every_service_is_confined_and_can_use_its_volumes(any_shape):
    services = any_shape("--profile", "gpu")
    owned = re.search(r"^RUN install -d .* -m 700 (.*)$", DOCKERFILE, re.M)[1].split()
    built = {each["image"]: each["build"] for each in services.values() if "build" in each}
    for name, service in services.items():
        assert (service["read_only"], service["cap_drop"]) == (True, ["ALL"])
        assert "user" not in service
        assert (ROOT / built[service["image"]]["dockerfile"]).exists()
        assert {volume["target"] for volume in service["volumes"]} <= set(owned)
        if name != "keys":
            keys = [each for each in service["volumes"] if each["source"].endswith("-keys")]
            role = name.partition("-")[0]
            assert [(each["source"], each["read_only"]) for each in keys] == [
                (f"{role}-keys", True)
            ]


def test_only_the_coordinator_has_a_disk():
    for name, service in configured("--profile", "gpu").items():
        if name.startswith("worker"):
            assert [volume["source"] for volume in service["volumes"]] == ["worker-keys"]
            assert int(service["stop_grace_period"].removesuffix("s")) > 20


def test_ports_stay_on_loopback_unless_asked(any_shape):
    def published(services):
        return {port["host_ip"] for each in services.values() for port in each.get("ports", [])}

    assert published(any_shape()) == {"127.0.0.1"}
    assert published(any_shape(PUBLISH_ON="0.0.0.0")) == {"0.0.0.0"}


def test_only_coordinators_get_the_secrets_and_each_has_its_own_ports(tmp_path):
    (tmp_path / "storage.env").write_text("PGPASSWORD=a$b #'c\n")
    services = on_postgres(tmp_path / "storage.env", "--profile", "gpu")
    passwords = {name: environment_of(each).get("PGPASSWORD") for name, each in services.items()}
    assert {name: text for name, text in passwords.items() if text} == dict.fromkeys(
        COORDINATORS, "a$b #'c"
    )
    ports = [port["published"] for name in COORDINATORS for port in services[name]["ports"]]
    assert ports == [str(port) for port in range(7460, 7466)]
    for name in "worker", "worker-gpu":
        listed = environment_of(services[name])["BINFLEET_COORDINATOR"]
        assert listed.split(",") == [f"{name}:7460" for name in COORDINATORS]


def environment_of(service):
    return {name: text.replace("$$", "$") for name, text in service.get("environment", {}).items()}


def container_of(engine, name, service):
    mounts = [(None, target, False) for target in service.get("tmpfs", [])]
    for volume in service["volumes"]:
        mounts.append((engine.volume(volume["source"]), volume["target"], volume.get("read_only")))
    host = None if service.get("network_mode") == "none" else engine.add_host(name)
    environment = environment_of(service) | {"HOSTNAME": name}
    command = [word.replace("$$", "$") for word in service["command"]]
    return Container(name, command, environment, mounts, service.get("mem_limit"), host)


def up(engine, services):
    """Like `docker compose up --wait` after `down`: all have new addresses."""
    worker, containers = services["worker"], {}
    services = {name: service for name, service in services.items() if service is not worker}
    services |= {f"worker-{n + 1}": worker for n in range(worker["deploy"]["replicas"])}
    while len(containers) < len(services):
        for name, service in services.items():
            if name in containers or not set(service.get("depends_on", [])) <= set(containers):
                continue
            container = containers[name] = container_of(engine, name, service)
            if "healthcheck" in service:
                engine.start(container)
                probe = service["healthcheck"]["test"][1:]
                eventually(lambda: engine.passes(container, probe))  # noqa: B023
            else:
                done = engine.run(container)
                assert done.returncode == 0, done.stderr
    return containers


def test_a_job_runs_across_the_services_and_outlives_them(engine, services, tmp_path):
    grpc_port, http_port = (port["target"] for port in services["coordinator"]["ports"])
    containers = up(engine, services)

    def from_keys(*command):
        done = engine.run(containers["keys"], command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def connect(token):
        address = f"{ip_of(containers['coordinator'].host)}:{grpc_port}"
        return binfleet.connect(address, tls_ca=ca, token=token)

    ca = tmp_path / "ca.crt"
    ca.write_text(from_keys("cat", "/keys/ca.crt"))
    token = from_keys("cat", "/keys/fill.token").strip()
    fleet = connect(token)
    run_job(fleet, 3)
    workers = fleet.status().workers
    assert {worker.address for worker in workers} == {"worker-1:7460", "worker-2:7460"}
    assert all(worker.memory_used > 0 for worker in workers)
    with pytest.raises(binfleet.Error, match="token is not known"):
        connect("wrong").status()
    page = f"{ip_of(containers['coordinator'].host)}:{http_port}"
    assert fleet.status().http_url == f"https://{page}/"
    assert (metrics_status(page, ca), metrics_status(page, ca, token)) == (401, 200)

    from_keys("binfleet", "token", "/keys", "top", "--right", "read")
    assert len(connect(from_keys("cat", "/keys/top.token").strip())["job"].tasks()) == 3
    seen = engine.run(containers["worker-1"], ["find", "/keys", "-type", "f"]).stdout.split()
    assert {path.rpartition("/")[0] for path in seen} == {"/keys/worker"}

    assert engine.stop(containers["worker-1"]) == 0
    resume_job(fleet, 3)
    engine.stop(containers["worker-2"], signal.SIGKILL)
    assert engine.stop(containers["coordinator"]) == 0
    containers = up(engine, services)
    resume_job(connect(token), 4)


def test_books_move_to_postgres_and_outlive_any_coordinator(engine, services, storage):
    def connect(*names):
        keys = engine.volume("client-keys")
        addresses = [f"{ip_of(containers[name].host)}:7460" for name in names]
        return binfleet.connect(addresses, tls_ca=keys / "ca.crt", token_file=keys / "fill.token")

    containers = up(engine, services)
    run_job(connect("coordinator"), 2)
    for name in "worker-1", "worker-2", "coordinator":
        assert engine.stop(containers[name]) == 0
    services = on_postgres(storage.env_file)
    move = "binfleetd", "move", "--data-dir", "/data/coordinator"
    done = engine.run(container_of(engine, "move", services["coordinator"]), move)
    assert done.stdout.startswith("moved 1 book "), done.stderr

    containers = up(engine, services)
    fleet = connect(*COORDINATORS)
    resume_job(fleet, 2)
    lead, *followers = (one.address.removesuffix(":7460") for one in fleet.status().coordinators)
    assert {lead, *followers} == set(COORDINATORS)
    large_job(connect(followers[0]), "through a follower")
    engine.stop(containers[lead], signal.SIGKILL)
    assert engine.stop(containers[followers[0]]) == 0
    resume_job(fleet, 3)
