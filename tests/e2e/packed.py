"""The archive, made once for all the processes of a test run."""

import fcntl

import pytest

from programs import output


@pytest.fixture(scope="session")
def archive(source_dir, build_dir, tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    folder = own if worker_id == "master" else own.parent
    with open(folder / "archive.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not list(folder.glob("paddock-*.tar.gz")):
            output(source_dir / "packaging/make-archive", build_dir, folder)
    [path] = folder.glob("paddock-*.tar.gz")
    return path
