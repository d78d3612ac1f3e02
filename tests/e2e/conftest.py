"""Fixtures of the end-to-end tests. PADDOCK_BUILD names the build folder under test (default: build).

Shared servers last for the whole run: work under `unique_path` on them, and do not stop them.
A test that stops or configures servers makes its own with `make_ensemble`.
"""

import os
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import APACHE, QUICK_JVM, Ensemble


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """In CI a skip is a failure, so that a machine without root or some program cannot hide a test."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI runs every test. {report.longrepr[2]}"


# The same for a whole file that is skipped as it is imported.
@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    yield from pytest_runtest_makereport()


@pytest.fixture(scope="session")
def source_dir():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def build_dir(source_dir):
    return (source_dir / os.environ.get("PADDOCK_BUILD", "build")).resolve()


@pytest.fixture(scope="session")
def binary(build_dir):
    """binary("paddock-sale") is the path of that program in the build folder."""
    def find(name):
        path = build_dir / name
        assert path.is_file(), f"{path} is not built"
        return path
    return find


@pytest.fixture(scope="session")
def paddock(binary):
    return binary("paddock")


@pytest.fixture(scope="session", params=["paddock", pytest.param(APACHE, marks=pytest.mark.apache)])
def kind(request):
    """Runs a test once for each kind of server. Pass it to make_ensemble, or take `any_server`."""
    return request.param


def ensemble_factory(binary):
    with ExitStack() as stack:
        def make(size=1, settings=None, *, kind="paddock", jvm_flags=(), start=True):
            if kind == APACHE:
                made = Ensemble(APACHE, size, settings, [*QUICK_JVM, *jvm_flags])
            else:
                made = Ensemble(binary(kind), size, settings, jvm_flags)
            stack.callback(made.close)
            stack.callback(lambda: print(made.log_tails()))  # pytest shows this if the test failed
            if start:
                made.start()
            return made
        yield make


@pytest.fixture
def make_ensemble(binary):
    """make_ensemble(size=1, settings=None, *, kind="paddock", jvm_flags=(), start=True), closed after the test."""
    yield from ensemble_factory(binary)


@pytest.fixture(scope="module")
def make_module_ensemble(binary):
    """The same, for a fixture that a file's tests share."""
    yield from ensemble_factory(binary)


@pytest.fixture(scope="session")
def make_session_ensemble(binary):
    yield from ensemble_factory(binary)


@pytest.fixture(scope="session")
def paddock_server(make_session_ensemble):
    return make_session_ensemble().servers[0]


@pytest.fixture(scope="session")
def apache_server(make_session_ensemble):
    return make_session_ensemble(kind=APACHE).servers[0]


@pytest.fixture(scope="session")
def any_server(kind, request):
    """The shared standalone server of each kind in turn; `-k apache` or `-k "not apache"` picks one."""
    return request.getfixturevalue(f"{kind}_server")


@pytest.fixture(scope="session")
def paddock_trio(make_session_ensemble):
    """A shared ensemble of three, whose leader a busy machine does not move."""
    return make_session_ensemble(3, {"electionTimeoutMs": 5000})


@pytest.fixture
def unique_path():
    """A node path that no other test uses. The node does not exist yet."""
    return f"/test-{uuid.uuid4().hex[:12]}"


def fail_on_reports(folder):
    reports = [(path, path.read_text(errors="replace")) for path in folder.iterdir()]
    for path, _ in reports:
        path.unlink()
    if reports:
        pytest.fail("\n".join(text for _, text in reports), pytrace=False)


@pytest.fixture(scope="session", autouse=True)
def sanitizer_reports(tmp_path_factory):
    """Every program that a test starts writes its sanitizer reports here, whatever becomes of its stderr."""
    folder = tmp_path_factory.mktemp("sanitizer")
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        os.environ[name] = f"{os.environ.get(name, '')}:log_path={folder}/report:print_stacktrace=1"
    yield folder
    fail_on_reports(folder)


@pytest.fixture(autouse=True)
def no_sanitizer_report(sanitizer_reports):
    yield
    fail_on_reports(sanitizer_reports)
