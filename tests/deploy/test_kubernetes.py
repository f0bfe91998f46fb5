"""The manifests as kustomize builds them, and their pods as processes."""

import re
import shutil
import signal
from functools import partial

import pytest
import yaml
from containers import GROUP, USER, Container, ip_of, output_of
from daemons import eventually
from deployed_job import large_job, metrics_status, resume_job, run_job
from fault_network import SUBNET
from relays import TcpRelay

import binfleet

ROLES = {"coordinator": "StatefulSet", "worker": "Deployment"}
VARIANTS = "cpu", "gpu", "cpu-postgres", "gpu-postgres"


def built(variant):
    documents = yaml.safe_load_all(output_of("kustomize", "build", f"deploy/kubernetes/{variant}"))
    return {(each["kind"], each["metadata"]["name"]): each["spec"] for each in documents}


@pytest.fixture
def manifests():
    return built("cpu")


def selects(selector, labels):
    return selector.items() <= labels.items()


@pytest.mark.parametrize("variant", VARIANTS)
def test_pods_are_confined(variant):
    manifests = built(variant)
    for role in ROLES:
        pod = manifests[ROLES[role], f"binfleet-{role}"]["template"]["spec"]
        (container,) = pod["containers"]
        context = pod["securityContext"] | container["securityContext"]
        assert (context["runAsUser"], context["fsGroup"]) == (int(USER), int(GROUP))
        assert context["readOnlyRootFilesystem"]
        assert context["capabilities"] == {"drop": ["ALL"]}
        assert pod["enableServiceLinks"] is pod["automountServiceAccountToken"] is False
        # The files belong to root, so the daemon reads them as one of their group.
        secrets = [volume["secret"] for volume in pod["volumes"] if "secret" in volume]
        assert secrets == [{"secretName": f"binfleet-{role}", "defaultMode": 0o440}]
        gpus = container["resources"]["limits"].get("nvidia.com/gpu", 0)
        assert gpus == (variant.startswith("gpu") and role == "worker")
        assert ("envFrom" in container) == (variant.endswith("postgres") and role == "coordinator")


@pytest.mark.parametrize("variant", VARIANTS)
def test_workers_have_no_disk_and_time_to_leave(variant):
    pod = built(variant)["Deployment", "binfleet-worker"]["template"]["spec"]
    assert all("secret" in each or each["emptyDir"]["medium"] for each in pod["volumes"])
    assert pod["terminationGracePeriodSeconds"] > 20


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_budget_never_blocks_a_drain_and_spilling_evicts_no_pod(variant):
    manifests = built(variant)
    for role, kind in ROLES.items():
        workload = manifests[kind, f"binfleet-{role}"]
        budget = manifests.get(("PodDisruptionBudget", f"binfleet-{role}"))
        assert bool(budget) == (workload["replicas"] > 1)
        assert not budget or budget["selector"] == workload["selector"]
    if variant.endswith("postgres"):
        workload = manifests["StatefulSet", "binfleet-coordinator"]
        assert "volumeClaimTemplates" not in workload
        pod = workload["template"]["spec"]
        variables = {each["name"]: each.get("value") for each in pod["containers"][0]["env"]}
        (size,) = (each["emptyDir"]["sizeLimit"] for each in pod["volumes"] if "emptyDir" in each)
        limit = variables["BINFLEET_SPILL_LIMIT"]
        assert int(size.removesuffix("Gi")) > 2 * int(limit.removesuffix("GiB"))


@pytest.mark.parametrize("variant", ["cpu", "cpu-postgres"])
def test_network_policies_allow_just_the_fleets_calls(variant):
    manifests = built(variant)
    pods = {
        role: manifests[ROLES[role], f"binfleet-{role}"]["template"]["metadata"]["labels"]
        for role in ROLES
    } | {"client": {"binfleet-client": "true"}, "other": {}}
    policies = [spec for (kind, _), spec in manifests.items() if kind == "NetworkPolicy"]

    def lets(pod, direction, peers, peer, port):
        own = [each for each in policies if selects(each["podSelector"]["matchLabels"], pods[pod])]
        rules = [rule for policy in own for rule in policy[direction]]
        return not own or any(
            port in [each["port"] for each in rule.get("ports", [{"port": port}])]
            and any(
                selects(each["podSelector"]["matchLabels"], pods[peer])
                for each in rule.get(peers, [{"podSelector": {"matchLabels": {}}}])
                if "podSelector" in each
            )
            for rule in rules
        )

    nccl = 40123
    allowed = {
        (source, target, port)
        for source in pods
        for target in pods
        for port in (7460, 7461, nccl)
        if {source, target} & set(ROLES)
        and lets(source, "egress", "to", target, port)
        and lets(target, "ingress", "from", source, port)
    }
    between_coordinators = {("coordinator", "coordinator", 7460)}
    assert allowed - between_coordinators == {
        *(("client", "coordinator", port) for port in (7460, 7461)),
        ("worker", "coordinator", 7460),
        ("coordinator", "worker", 7460),
        *(("worker", "worker", port) for port in (7460, 7461, nccl)),
    }
    several = variant.endswith("postgres")
    assert (between_coordinators <= allowed) == several
    for port in 5432, 443, 53:
        assert lets("coordinator", "egress", "to", "other", port) == several
        assert lets("worker", "egress", "to", "other", port) == (port == 53)
    assert [
        role for role in pods if selects(manifests["Service", "binfleet"]["selector"], pods[role])
    ] == ["coordinator"]


def project_secret(source, volume, version):
    """As the kubelet does: each file is a link through `..data`, which it swaps."""
    shutil.copytree(source, volume / f"..{version}")
    (volume / "..new").symlink_to(f"..{version}")
    (volume / "..new").replace(volume / "..data")
    for file in source.iterdir():
        if not (volume / file.name).is_symlink():
            (volume / file.name).symlink_to(f"..data/{file.name}")


def container_of(engine, name, workload, host, secrets=None):
    """`secrets` has the variables of those that `envFrom` may name."""
    pod = workload["template"]["spec"]
    (spec,) = pod["containers"]
    fields, environment = {"status.podIP": ip_of(host)}, {}
    for each in spec.get("envFrom", []):
        environment |= secrets[each["secretRef"]["name"]]
    for each in spec["env"]:
        value = each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
        environment[each["name"]] = re.sub(r"\$\((\w+)\)", lambda m: environment[m[1]], value)
    volumes = {}
    for each in pod["volumes"]:
        secret = each.get("secret", {}).get("secretName")
        claim = each.get("persistentVolumeClaim", {}).get("claimName")
        volumes[each["name"]] = secret or claim or f"empty-{ip_of(host)}"
    for claim in workload.get("volumeClaimTemplates", []):
        volumes[claim["metadata"]["name"]] = f"{claim['metadata']['name']}-{name}"
    mounts = [
        (engine.volume(volumes[each["name"]]), each["mountPath"], each.get("readOnly"))
        for each in spec["volumeMounts"]
    ]
    limits = spec["resources"].get("limits")
    memory = limits and int(limits["memory"].removesuffix("Gi")) << 30
    command = spec["command"] + spec.get("args", [])
    return Container(name, command, environment, mounts, memory, host)


class Pod:
    """Starts at a new address, and returns once its startup probe has passed."""

    def __init__(self, engine, manifests, role, ordinal=0, host=None, secrets=None):
        workload = manifests[ROLES[role], f"binfleet-{role}"]
        self.engine, (self.spec,) = engine, workload["template"]["spec"]["containers"]
        host = host or engine.add_host()
        self.container = container_of(engine, f"binfleet-{role}-{ordinal}", workload, host, secrets)
        engine.start(self.container)
        self.await_probe("startup")

    def passes(self, probe):
        return self.engine.passes(self.container, self.spec[f"{probe}Probe"]["exec"]["command"])

    def await_probe(self, probe):
        eventually(lambda: self.passes(probe))

    def stop(self):
        assert self.engine.stop(self.container) == 0


def make_secrets(engine, programs):
    keys = programs.folder / "keys"
    programs.cli("secure", keys, "--host", "binfleet")
    for role in ROLES:
        project_secret(keys / role, engine.volume(f"binfleet-{role}"), 1)
    return keys


def test_a_job_runs_across_the_pods_and_outlives_them(engine, manifests, programs):
    keys = make_secrets(engine, programs)
    service = engine.add_host("binfleet")
    ports = {port["name"]: port["port"] for port in manifests["Service", "binfleet"]["ports"]}
    address, ca = f"{ip_of(service)}:{ports['grpc']}", keys / "ca.crt"
    replicas = range(manifests["Deployment", "binfleet-worker"]["replicas"])

    # Workers that wait for their coordinator must not be restarted for it.
    workers = [Pod(engine, manifests, "worker", ordinal) for ordinal in replicas]
    assert (workers[0].passes("liveness"), workers[0].passes("readiness")) == (True, False)
    coordinator = Pod(engine, manifests, "coordinator", host=service)
    for pod in coordinator, *workers:
        pod.await_probe("readiness")

    programs.cli("token", keys, "top", "--right", "fill")
    project_secret(keys / "coordinator", engine.volume("binfleet-coordinator"), 2)
    token = (keys / "top.token").read_text().strip()
    fleet = binfleet.connect(address, tls_ca=ca, token=token)
    run_job(fleet, 3)
    assert metrics_status(f"{ip_of(service)}:{ports['https']}", ca, token, "binfleet") == 200

    coordinator.stop()
    assert workers[0].passes("liveness")
    for worker in workers:
        worker.stop()
    coordinator = Pod(engine, manifests, "coordinator", host=service)
    workers = [Pod(engine, manifests, "worker", ordinal) for ordinal in replicas]
    resume_job(fleet, 3)
    assert coordinator.passes("liveness")

    # One pod is scaled away, the other's node is lost, and a new pod takes over.
    workers[0].stop()
    resume_job(fleet, 4)
    engine.stop(workers[1].container, signal.SIGKILL)
    Pod(engine, manifests, "worker", len(workers))
    resume_job(fleet, 5)


def test_books_move_to_postgres_and_outlive_any_coordinator(engine, manifests, programs, storage):
    keys, secrets = make_secrets(engine, programs), {"binfleet-storage": storage.variables}
    connect = partial(binfleet.connect, tls_ca=keys / "ca.crt", token_file=keys / "fill.token")
    host = engine.add_host("binfleet")
    embedded = Pod(engine, manifests, "coordinator", host=host), Pod(engine, manifests, "worker")
    embedded[1].await_probe("readiness")
    run_job(connect(host.address), 2)
    for pod in reversed(embedded):
        pod.stop()
    job = built("move")["Job", "binfleet-move"]
    done = engine.run(container_of(engine, "move", job, engine.add_host(), secrets))
    assert done.stdout.startswith("moved 1 book "), done.stderr

    manifests, ready = built("cpu-postgres"), {}
    workload = manifests["StatefulSet", "binfleet-coordinator"]
    assert manifests["Service", workload["serviceName"]]["clusterIP"] == "None"

    def start_coordinator(ordinal):
        pod = Pod(engine, manifests, "coordinator", ordinal, secrets=secrets)
        pod.await_probe("readiness")
        host = pod.container.host
        engine.names[f"{pod.container.name}.{workload['serviceName']}"] = ip_of(host)
        engine.publish_names()
        ready[host.address] = pod

    # The first name of its list does not resolve yet, and the others do not at its start.
    worker = Pod(engine, manifests, "worker")
    for ordinal in range(1, workload["replicas"]):
        start_coordinator(ordinal)
    worker.await_probe("readiness")
    start_coordinator(0)
    with TcpRelay(lambda _: [*ready][-1], host=f"{SUBNET}.1") as service:
        fleet = connect(service.address)
        resume_job(fleet, 2)
        large_job(fleet, "through a follower")
        lead, *followers = (one.address for one in fleet.status().coordinators)
        assert {lead, *followers} == set(ready)

        # The lead's node is lost, and the pod that serves this client is evicted.
        engine.stop(ready.pop(lead).container, signal.SIGKILL)
        ready.popitem()[1].stop()
        resume_job(fleet, 3)
    (last,) = ready.values()
    assert (last.passes("liveness"), last.passes("readiness")) == (True, True)
