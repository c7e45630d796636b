"""The pages about the engine say what it does."""

import json
import re
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest

from stream_detect import config
from stream_detect.config.kafka import Kafka
from stream_detect.engine import Engine

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE = (DOCS / "configuration.md").read_text()


@pytest.mark.parametrize("settings", [config.Config, config.Monitor, Kafka])
def test_every_setting_is_in_the_reference(settings):
    listed = set(re.findall(r"^\| `(\w+)", REFERENCE, re.MULTILINE))
    assert set(settings.__struct_fields__) <= listed


def test_the_example_configurations_load(tmp_path):
    examples = re.findall(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "example.yaml").write_text(example)
        Engine(config.load(tmp_path / "example.yaml").monitors)


def test_the_example_alert_fits_the_schema():
    (example,) = re.findall(r"```json\n(.*?)```", (DOCS / "alerts.md").read_text(), re.DOTALL)
    schema = json.loads(files("stream_detect").joinpath("alert.schema.json").read_text())
    jsonschema.validate(json.loads(example), schema)
