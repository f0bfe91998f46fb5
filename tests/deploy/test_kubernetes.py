"""The manifests as kustomize builds them, and their pods as processes."""

import re
import shutil
import signal

import pytest
import yaml
from containers import GROUP, USER, Container, ip_of, output_of
from daemons import eventually
from deployed_job import metrics_status, resume_job, run_job

import binfleet

ROLES = {"coordinator": "StatefulSet", "worker": "Deployment"}


def built(variant):
    documents = yaml.safe_load_all(output_of("kustomize", "build", f"deploy/kubernetes/{variant}"))
    return {(each["kind"], each["metadata"]["name"]): each["spec"] for each in documents}


@pytest.fixture
def manifests():
    return built("cpu")


def selects(selector, labels):
    return selector.items() <= labels.items()


@pytest.mark.parametrize("variant", ["cpu", "gpu"])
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
        assert gpus == ((variant, role) == ("gpu", "worker"))


@pytest.mark.parametrize("variant", ["cpu", "gpu"])
def test_workers_have_no_disk_and_time_to_leave(variant):
    pod = built(variant)["Deployment", "binfleet-worker"]["template"]["spec"]
    assert all("secret" in each or each["emptyDir"]["medium"] for each in pod["volumes"])
    assert pod["terminationGracePeriodSeconds"] > 20


def test_network_policies_allow_just_the_fleets_calls(manifests):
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
                for each in rule[peers]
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
    assert allowed == {
        *(("client", "coordinator", port) for port in (7460, 7461)),
        ("worker", "coordinator", 7460),
        ("coordinator", "worker", 7460),
        *(("worker", "worker", port) for port in (7460, 7461, nccl)),
    }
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


class Pod:
    """Starts at a new address, and returns once its startup probe has passed."""

    def __init__(self, engine, manifests, role, ordinal=0, host=None):
        name = f"binfleet-{role}-{ordinal}"
        workload = manifests[ROLES[role], f"binfleet-{role}"]
        pod = workload["template"]["spec"]
        self.engine, (self.spec,) = engine, pod["containers"]
        host = host or engine.add_host()
        fields, environment = {"status.podIP": ip_of(host)}, {}
        for each in self.spec["env"]:
            value = each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
            environment[each["name"]] = re.sub(r"\$\((\w+)\)", lambda m: environment[m[1]], value)
        volumes = {each["name"]: each["secret"]["secretName"] for each in pod["volumes"]}
        for claim in workload.get("volumeClaimTemplates", []):
            volumes[claim["metadata"]["name"]] = f"{claim['metadata']['name']}-{name}"
        mounts = [
            (engine.volume(volumes[each["name"]]), each["mountPath"], each.get("readOnly"))
            for each in self.spec["volumeMounts"]
        ]
        memory = int(self.spec["resources"]["limits"]["memory"].removesuffix("Gi")) << 30
        command = self.spec["command"] + self.spec.get("args", [])
        self.container = Container(name, command, environment, mounts, memory, host)
        engine.start(self.container)
        self.await_probe("startup")

    def passes(self, probe):
        return self.engine.passes(self.container, self.spec[f"{probe}Probe"]["exec"]["command"])

    def await_probe(self, probe):
        eventually(lambda: self.passes(probe))

    def stop(self):
        assert self.engine.stop(self.container) == 0


def test_a_job_runs_across_the_pods_and_outlives_them(engine, manifests, programs, tmp_path):
    keys = tmp_path / "keys"
    programs.cli("secure", keys, "--host", "binfleet")
    for role in ROLES:
        project_secret(keys / role, engine.volume(f"binfleet-{role}"), 1)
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
