from datetime import datetime, timedelta

from tests import servers
from tests.forward.commands import alert, invoke
from tests.forward.conftest import AlertTopic

DEFAULT_GROUP_INTERVAL = timedelta(minutes=5)


def test_by_default_a_brief_incident_outlasts_alertmanagers_group_interval(brokers, tmp_path):
    topic = AlertTopic(brokers, tmp_path).create()
    topic.write(alert("brief"), alert("brief", "resolved"))
    with servers.alertmanager(tmp_path) as url:
        assert invoke("forward", topic, "--alertmanager", url).exit_code == 0
        [held] = servers.get_json(f"{url}/api/v2/alerts")
    start, end = (datetime.fromisoformat(held[name]) for name in ("startsAt", "endsAt"))
    assert end - start > DEFAULT_GROUP_INTERVAL
