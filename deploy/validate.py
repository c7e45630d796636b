"""Checks of the deployment files that need no Docker engine or cluster: `make validate-deploy`.

They need docker-compose, kustomize, buildah, debootstrap and root, so `make test` omits them.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from confluent_kafka.admin import AdminClient

from stream_detect import config
from tests import servers
from tests.conftest import brokers as brokers

DEPLOY = Path(__file__).parent
DEBIAN = DEPLOY.parent / ".cache" / "debian"
TRUSTED = "/etc/ssl/certs/ca-certificates.crt"


def output_of(name, *arguments):
    command = [servers.program(name, f"{name}, for example from conda-forge"), *arguments]
    return subprocess.run(command, cwd=DEPLOY, check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="module")
def services():
    return json.loads(output_of("docker-compose", "config", "--format=json"))["services"]


def test_compose_publishes_on_loopback_only_and_mounts_files_that_exist(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    volumes = [volume for service in services.values() for volume in service.get("volumes", [])]
    assert volumes
    assert all(Path(volume["source"]).exists() for volume in volumes)


def test_the_manifests_match_the_kubernetes_schemas_and_hold_a_valid_configuration(monkeypatch):
    manifests = list(yaml.safe_load_all(output_of("kustomize", "build", "kubernetes")))
    for manifest in manifests:
        for version in ("1.30", "1.37"):
            kubernetes_validate.validate(manifest, version, strict=True)
    [workers] = [each for each in manifests if each["kind"] == "StatefulSet"]
    for variable in workers["spec"]["template"]["spec"]["containers"][0]["env"]:
        monkeypatch.setenv(variable["name"], variable.get("value", "stream-detect-0"))
    assert config.load(DEPLOY / "kubernetes" / "config.yaml").metrics.listen == "0.0.0.0:9464"


class Image:
    """The Dockerfile, built by buildah in a storage of its own, so that no registry is needed."""

    def __init__(self, folder):
        storage = [f"--root={folder}/root", f"--runroot={folder}/run", "--storage-driver=vfs"]
        self.command = [servers.program("buildah", "buildah"), *storage]
        base = self.buildah("from", "scratch")
        self.buildah("add", base, debian_with_python(), "/")
        self.buildah("add", base, TRUSTED, TRUSTED)  # for a package index behind a proxy
        self.buildah("config", "--env", f"PIP_CERT={TRUSTED}", "--env", "PATH=/usr/bin:/bin", base)
        [name] = set(re.findall(r"(?m)^FROM (\S+)", (DEPLOY / "Dockerfile").read_text()))
        self.buildah("commit", "--rm", base, name)
        options = ["--isolation=chroot", "--pull-never", "--tag=stream-detect"]
        self.buildah("build", *options, "--file", DEPLOY / "Dockerfile", DEPLOY.parent)
        self.container = self.buildah("from", "--pull-never", "stream-detect")
        self.settings = json.loads(self.buildah("inspect", self.container))["OCIv1"]["config"]

    def buildah(self, *arguments):
        return subprocess.check_output([*self.command, *arguments], text=True).strip()

    def run(self, *options):
        return [*self.command, "run", "--isolation=chroot", *options, self.container, "--"]

    def start(self, arguments=None, *options):
        arguments = self.settings["Entrypoint"] + (arguments or self.settings["Cmd"])
        return stopping(*self.run(*options), *arguments)


def debian_with_python():
    """It stands in for the base image."""
    if not DEBIAN.is_dir():
        packages = "--include=python3-venv,python-is-python3,ca-certificates"
        command = [servers.program("debootstrap", "debootstrap"), "--variant=minbase", packages]
        shutil.rmtree(unfinished := DEBIAN.with_suffix(".part"), ignore_errors=True)
        subprocess.run([*command, "bookworm", unfinished], check=True)
        unfinished.rename(DEBIAN)
    return DEBIAN


@contextmanager
def stopping(*command):
    """Yields a function that sends SIGTERM to the container's program, and gives its status."""
    with subprocess.Popen(command) as process:

        def stop():
            pid = process.pid
            while Path(f"/proc/{pid}/comm").read_text() != "stream-detect\n":
                [pid] = " ".join(
                    each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children")
                ).split()
            os.kill(int(pid), signal.SIGTERM)
            return process.wait(60)

        try:
            yield stop
        finally:
            if process.poll() is None:
                stop()


@pytest.fixture(scope="module")
def image():
    if os.geteuid():
        pytest.skip("debootstrap and buildah's chroot need root")
    with tempfile.TemporaryDirectory() as folder:
        yield Image(folder)


def test_the_image_runs_the_services_of_compose_without_compiling(image, services, brokers, capfd):
    [volume] = services["detector"]["volumes"]
    traffic = [brokers if ":" in word else word for word in services["traffic"]["command"]]
    listen = f"127.0.0.1:{servers.free_port()}"
    options = [f"--env=KAFKA_BROKERS={brokers}", f"--env=METRICS_LISTEN={listen}"]
    options.append(f"--volume={volume['source']}:{volume['target']}:ro")

    def has_fired():
        metrics = servers.get(f"http://{listen}/metrics")
        return re.search(r'alerts_total\{.*status="firing"\} [1-9]', metrics)

    with image.start(traffic):
        servers.eventually(lambda: "host-metrics" in topics(brokers))
        with image.start(None, *options) as stop:
            servers.eventually(has_fired, seconds=240)
            assert servers.get(f"http://{listen}/readyz") == "ok\n"
            assert stop() == 0
    logged = capfd.readouterr().err
    assert "Working on" in logged
    assert "Compiling" not in logged


def test_the_image_has_its_extras_and_a_user_who_cannot_change_it(image):
    script = """if True:
        import os, botocore, stream_detect.events.schemas.framing as framing
        framing.warm_up("protobuf", lists=False)
        print(os.getuid(), os.access(os.path.dirname(framing.__file__), os.W_OK))"""
    assert subprocess.check_output([*image.run(), "python", "-c", script]) == b"10001 False\n"


def topics(brokers):
    return AdminClient({"bootstrap.servers": brokers}).list_topics(timeout=10).topics
