"""Checks of the deployment files that need no Docker engine or cluster: `make validate-deploy`.

They need docker-compose and kustomize, and install the product afresh, so `make test` omits them.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from confluent_kafka.admin import AdminClient

from stream_detect import config
from tests import servers
from tests.conftest import brokers as brokers

DEPLOY = Path(__file__).parent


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
    """The Dockerfile's own instructions, carried out under a folder that stands for its root."""

    def __init__(self, root):
        self.root = root
        self.environment = {"PATH": "/usr/bin:/bin"}
        self.settings = {}
        lines = (DEPLOY / "Dockerfile").read_text().splitlines()
        for instruction, rest in (line.split(" ", 1) for line in lines if line[:1].isupper()):
            self._carry_out(instruction, self.inside(rest))

    def inside(self, text):
        return re.sub(r"(?<![\w.])/(src|opt|tmp|etc)\b", rf"{self.root}/\1", text)

    def _carry_out(self, instruction, rest):
        words = shlex.split(rest)
        if instruction == "COPY" and not rest.startswith("--from"):
            Path(words[-1]).parent.mkdir(exist_ok=True)
            for source in (DEPLOY.parent / word for word in words[:-1]):
                if source.is_dir():
                    shutil.copytree(source, words[-1], ignore=shutil.ignore_patterns("__pycache__"))
                else:
                    Path(words[-1]).mkdir(exist_ok=True)
                    shutil.copy(source, words[-1])
        elif instruction == "RUN":
            subprocess.run([sys.executable if w == "python" else w for w in words], check=True)
        elif instruction == "ENV":
            for name, value in (word.split("=", 1) for word in words):
                self.environment[name] = value.replace("$PATH", self.environment["PATH"])
        else:
            self.settings[instruction] = rest

    def start(self, arguments=None, **environment):
        command = json.loads(self.settings["ENTRYPOINT"])
        command += arguments or json.loads(self.settings["CMD"])
        return servers.running(*command, env=self.environment | environment, cwd=self.root)


@pytest.fixture
def image():
    with tempfile.TemporaryDirectory() as root:
        image = Image(Path(root))
        shutil.rmtree(image.root / "src")  # the final stage does not have it
        yield image


def test_the_image_installs_and_runs_the_services_of_compose(image, services, brokers):
    [volume] = services["detector"]["volumes"]
    target = Path(image.inside(volume["target"]))
    target.parent.mkdir(parents=True)
    shutil.copy(volume["source"], target)
    traffic = [brokers if ":" in word else word for word in services["traffic"]["command"]]
    listen = f"127.0.0.1:{servers.free_port()}"
    installed = set((image.root / "opt").rglob("*"))

    def has_fired():
        metrics = servers.get(f"http://{listen}/metrics")
        return re.search(r'alerts_total\{.*status="firing"\} [1-9]', metrics)

    with image.start(traffic):
        servers.eventually(lambda: "host-metrics" in topics(brokers))
        with image.start(KAFKA_BROKERS=brokers, METRICS_LISTEN=listen) as detector:
            servers.eventually(has_fired, seconds=240)
            assert servers.get(f"http://{listen}/readyz") == "ok\n"
            detector.terminate()
            assert detector.wait(60) == 0
    assert set((image.root / "opt").rglob("*")) == installed, "a read-only root would refuse this"
    assert not image.settings["USER"].startswith(("0", "root"))


def topics(brokers):
    return AdminClient({"bootstrap.servers": brokers}).list_topics(timeout=10).topics
