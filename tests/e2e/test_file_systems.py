"""File systems that lack calls which others have."""

import errno

import pytest

from serving import children, fill, logged, refusal

pytestmark = pytest.mark.asan


@pytest.mark.parametrize("call, code", [("FOLDER_SYNC", "EINVAL"), ("FOLDER_SYNC", "ENOTSUP"), ("RESERVE", "EINVAL"),
                                        ("RESERVE", "ENOSYS"), ("RESERVE", "ENOTSUP")])
def test_a_server_does_without_a_call_that_the_file_system_lacks(make_ensemble, binary, call, code):
    ensemble = make_ensemble(1, {"snapCount": 100}, start=False)
    server = ensemble.servers[0]
    server.environment = {"LD_PRELOAD": str(binary("preload/plain_fs.so")), f"{call}_ERRNO": str(getattr(errno, code))}
    ensemble.start()
    fill(server, "/kept", 200)
    logged(server, "took a snapshot")
    server.kill()
    ensemble.start()
    assert len(children(server, "/kept")) == 200


def test_a_folder_sync_that_really_fails_stops_the_server(make_ensemble, binary):
    server = make_ensemble(start=False).servers[0]
    server.environment = {"LD_PRELOAD": str(binary("preload/plain_fs.so")), "FOLDER_SYNC_ERRNO": str(errno.EIO)}
    status, said = refusal(server)
    assert status == 3 and "Input/output error" in said
