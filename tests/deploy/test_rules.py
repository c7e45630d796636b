import subprocess
from pathlib import Path

import yaml

from tests.servers import program

PROMETHEUS = Path(__file__).parents[2] / "deploy" / "prometheus"


def promtool(*arguments):
    command = [program("promtool", "prometheus"), *arguments]
    result = subprocess.run(command, cwd=PROMETHEUS, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_configuration_is_valid_and_the_rules_pass_their_unit_tests():
    promtool("check", "config", "prometheus.yaml")
    promtool("test", "rules", "rules.test.yaml")


def test_every_rule_has_a_unit_test():
    [group] = yaml.safe_load((PROMETHEUS / "rules.yaml").read_text())["groups"]
    tests = yaml.safe_load((PROMETHEUS / "rules.test.yaml").read_text())["tests"]
    tested = {case["alertname"] for test in tests for case in test["alert_rule_test"]}
    assert tested == {rule["alert"] for rule in group["rules"]}
