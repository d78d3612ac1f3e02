"""Paddock beside the real thing: Apache ZooKeeper's answers, and its Java client with Curator."""

import subprocess
from contextlib import ExitStack

import pytest

import differential
from harness import APACHE

JARS = ("zookeeper", "zookeeper-jute", "curator-client", "curator-framework", "curator-recipes",
        "curator-x-discovery", "slf4j-nop")
SHORT_LIVED_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
SCENARIO_COUNT = 14


@pytest.fixture(scope="module")
def transcripts(make_module_ensemble):
    apache = make_module_ensemble(kind=APACHE)
    models = {seed: differential.Model() for seed in range(1, 7)}
    return [differential.record(apache, model, differential.Generator(seed, model).steps(), 300)
            for seed, model in models.items()]


@pytest.mark.asan
@pytest.mark.parametrize("size", [1, 3])
def test_random_requests_get_apaches_answers(transcripts, make_ensemble, size):
    ensemble = make_ensemble(size)
    for transcript in transcripts:
        found = differential.compare(ensemble, transcript)
        assert found is None, f"{found.transcript[-1][0]}: {found.transcript[-1][1].text} != {found.answer.text}"


def test_curator_scenarios(make_ensemble, source_dir, tmp_path):
    classpath = ":".join([str(tmp_path), *(f"/usr/share/java/{name}.jar" for name in JARS)])
    subprocess.run(["javac", *(f"-J{flag}" for flag in SHORT_LIVED_JVM), "-proc:none", "-encoding", "UTF-8", "-cp",
                    classpath, "-d", tmp_path, source_dir / "tests/e2e/CuratorScenarios.java"], check=True)
    ensemble, verdicts = make_ensemble(3), []
    with ExitStack() as stack:
        java = stack.enter_context(subprocess.Popen(
            ["timeout", "300", "java", *SHORT_LIVED_JVM, "-cp", classpath, "CuratorScenarios", ensemble.connect_string],
            text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        stack.callback(java.terminate)
        for line in java.stdout:
            if line == "done\n":
                break
            if line in ("kill-leader\n", "restart\n"):
                ensemble.leader().kill() if line == "kill-leader\n" else ensemble.start()
                print(file=java.stdin, flush=True)
            else:
                verdicts.append(line)
    assert [verdict for verdict in verdicts if not verdict.startswith("ok ")] == []
    assert len(verdicts) == SCENARIO_COUNT
