"""The alerting rules and the dashboard in packaging/monitoring, with Prometheus watching a running ensemble."""

import json
import math
import re
import subprocess
from contextlib import suppress
from urllib.parse import urlencode

import pytest

from admin_port import ADMIN, fetch
from harness import HOST, free_port, wait_until
from harness.certificates import Authority
from harness.wire import OPEN, Client, Mode, Op
from programs import run
from serving import create, set_quota

# The alerts that a test cannot well provoke in a server, and the series that do it.
STAGED = {
    "PaddockLeaderKeepsChanging": {"looking_count": "0+1x20"},
    "PaddockDataDiffers": {"digest_mismatches_count": "1x20"},
    "PaddockSlowDisk": {'paddock_fsync_duration_seconds_bucket{le="0.1"}': "0+1x20",
                        'paddock_fsync_duration_seconds_bucket{le="1"}': "0+9x20",
                        'paddock_fsync_duration_seconds_bucket{le="+Inf"}': "0+9x20"},
    "PaddockDiskFilling": {"paddock_disk_free_bytes": "9x20", "paddock_disk_capacity_bytes": "100x20"},
    "PaddockFewDescriptorsLeft": {"open_file_descriptor_count": "9x20", "max_file_descriptor_count": "10x20"},
    "PaddockSequenceNumbersRunningOut": {"paddock_highest_sequence_number": "1600000000x20"},
    "PaddockLogDropsLines": {"paddock_log_dropped_lines_total": "0+1x20"},
}
# Only a server with a `follow` line has these series. test_following.py checks their names.
WHILE_FOLLOWING = {
    "PaddockLagsBehindApache": {"paddock_follow_lag_ms": "60000x20", "paddock_following": "1x20"},
    "PaddockDiffersFromApache": {"paddock_follow_differences_total": "1x20", "paddock_following": "1x20"},
}
# A busy or a full test machine raises these by itself.
OF_THE_MACHINE = {"PaddockSlowDisk", "PaddockDiskFilling", "PaddockLeaderKeepsChanging"}


@pytest.fixture(scope="module")
def files(source_dir):
    return source_dir / "packaging/monitoring"


class Prometheus:
    def __init__(self, folder, rules, servers):
        self.port = free_port()
        (folder / "prometheus.yml").write_text(json.dumps({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": [str(rules)],
            "scrape_configs": [{"job_name": "zk", "static_configs": [
                {"targets": [f"{HOST}:{server.admin_port}" for server in servers]}]}]}))
        self.process = subprocess.Popen(["prometheus", f"--config.file={folder}/prometheus.yml", "--log.level=warn",
                                         f"--storage.tsdb.path={folder}/tsdb",
                                         f"--web.listen-address={HOST}:{self.port}"])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def get(self, path, **query):
        with suppress(ConnectionError):
            response = fetch(self.port, f"/api/v1/{path}?{urlencode(query)}")
            assert response.status in (200, 503), (query, response.text)
            return json.loads(response.text)["data"] if response.status == 200 else None

    def values(self, expression):
        found = (float(each["value"][1]) for each in (self.get("query", query=expression) or {"result": []})["result"])
        return [value for value in found if not math.isnan(value)]

    def await_alerts(self, names):
        """Those that are pending count too. Each one's text must have been filled in."""
        def alerts():
            found = self.get("alerts")["alerts"]
            assert not re.search("<no value>|<error", str(found))
            return {alert["labels"]["alertname"].removeprefix("Paddock") for alert in found
                    if alert["labels"]["alertname"] not in OF_THE_MACHINE}
        wait_until(lambda: alerts() == names, f"the alerts {names}")


def test_each_expression_has_data_and_real_faults_raise_their_alerts(paddock, files, make_ensemble, tmp_path):
    authority = Authority(tmp_path)
    ensemble = make_ensemble(3, {**ADMIN, "enforceQuota": "true", "sslQuorum": "true",
                                 **authority.settings(authority.issue("server", days_left=5), "ssl.quorum")})
    leader, followers = ensemble.leader(), ensemble.followers()
    with Prometheus(tmp_path, files / "alerts.yml", ensemble.servers) as prometheus, Client(leader.port) as client:
        create(client, "/app")
        set_quota(client, "/app", "count=-1,bytes=-1=;byteHardLimit=9;countHardLimit=1")
        wait_until(lambda: len(prometheus.values("paddock_info")) == 3)
        prometheus.await_alerts({"CertificateExpiring", "BackupOverdue"})
        assert run(paddock, "backup", "--config", leader.config, tmp_path / "backup").returncode == 0

        def has_data(expression):
            client.pipeline([(Op.setData, "/app", b"1", -1), (Op.getData, "/app", False),
                             (Op.create, "/app/over", b"", OPEN, Mode.persistent)])
            return prometheus.values(expression)

        dashboard = json.loads((files / "dashboard.json").read_text())
        expressions = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
        expressions += re.findall(r"label_values\((.*?), \w+\)", " ".join(
            variable["query"] for variable in dashboard["templating"]["list"]))
        rules = {rule["name"]: rule["query"] for rule in prometheus.get("rules")["groups"][0]["rules"]}
        expressions += [re.sub(r" [<>] [\d.e+]+", " >= 0", rules.pop(name)) for name in STAGED]
        for expression in expressions:
            filled = expression.replace("$job", "zk").replace("$instance", ".*").replace("$__rate_interval", "1m")
            wait_until(lambda: has_data(filled), filled)

        standing = {"CertificateExpiring", "QuotaRefusesWrites"}
        prometheus.await_alerts(standing)
        followers[0].kill()
        prometheus.await_alerts(standing | {"ServerDown", "VoterMissing"})
        followers[1].kill()
        prometheus.await_alerts(standing | {"ServerDown", "NoQuorum"})
        client.drop()
    assert {name.removeprefix("Paddock") for name in rules.keys() - WHILE_FOLLOWING} == standing | {
        "BackupOverdue", "ServerDown", "VoterMissing", "NoQuorum"}


def test_the_other_alerts_fire_on_staged_series(files, tmp_path):
    (tmp_path / "staged.yml").write_text(json.dumps({"rule_files": [str(files / "alerts.yml")], "tests": [{
        "interval": "1m",
        "input_series": [{"series": name, "values": values}
                         for name, values in {**series, "paddock_info": "1x20"}.items()],
        "promql_expr_test": [{"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "19m",
                              "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}]}],
    } for alert, series in (STAGED | WHILE_FOLLOWING).items()]}))
    result = run("promtool", "test", "rules", tmp_path / "staged.yml")
    assert result.returncode == 0, result.stdout + result.stderr
