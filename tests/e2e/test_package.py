"""The Debian packages, unpacked outside the checkout, and `cmake --install`."""

import glob
import gzip
import os
import re
import shlex
import shutil
import subprocess

import pytest

from harness import Ensemble
from programs import output


@pytest.fixture(scope="module")
def debs(source_dir, build_dir, tmp_path_factory):
    paths = output(source_dir / "packaging/make-deb", build_dir, tmp_path_factory.mktemp("deb")).split()
    return {os.path.basename(path).partition("_")[0]: path for path in paths}


@pytest.fixture(scope="module")
def root(debs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    for deb in debs.values():
        output("dpkg", "-x", deb, folder)
    return folder


@pytest.fixture(scope="module")
def server(root):
    with Ensemble(root / "usr/bin/paddock") as ensemble:
        yield ensemble.servers[0]


def commands(program):
    listing = output(program, "--help").partition("Commands:\n")[2].partition("\n\n")[0]
    return re.findall(r"(?m)^  ([a-z-]+) ", listing)


def test_a_lock_is_taken_on_the_packaged_server(root, server):
    token = output(root / "usr/bin/paddock", "lock", "--server", server.address, "/packaged", "--",
                   "printenv", "PADDOCK_FENCING_TOKEN", cwd=root)
    assert int(token) > 0


def test_the_wrappers_find_the_packaged_program(root, server):
    wrappers = root / "usr/share/paddock/bin"
    assert output(wrappers / "zkServer.sh", "print-cmd", "/z.cfg") == f"'{root}/usr/bin/paddock' server '/z.cfg'\n"
    assert output(wrappers / "zkServer.sh", "status", server.config).endswith("Mode: standalone\n")
    assert output(wrappers / "zkCli.sh", "-server", server.address, "ls", "/zookeeper") == "[config, quota]\n"


@pytest.fixture
def example(source_dir, tmp_path):
    """The README's C example, as a file outside the checkout."""
    path = tmp_path / "example.c"
    path.write_text(re.search(r"(?s)```c\n(.*?)```", (source_dir / "README.md").read_text())[1])
    return path


@pytest.mark.parametrize("compiler", [["cc", "-std=c11"], ["c++", "-x", "c++"]], ids=["c", "c++"])
def test_the_example_builds_with_pkg_config_and_runs(root, server, example, compiler):
    flags = output("pkg-config", "--cflags", "--libs", "paddock", PKG_CONFIG_PATH=root / "usr/lib/pkgconfig")
    output(*compiler, "-Wall", "-Wextra", "-Werror", example, *shlex.split(flags), cwd=example.parent)
    assert "libpaddock.so.0" in output("readelf", "--dynamic", example.parent / "a.out")
    assert output(example.parent / "a.out", server.address, LD_LIBRARY_PATH=root / "usr/lib")


def test_the_example_builds_with_the_cmake_package(root, server, example):
    (example.parent / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.21)
        project(example C)
        find_package(paddock 0.1 REQUIRED)
        add_executable(with_shared example.c)
        target_link_libraries(with_shared paddock::paddock)
        add_executable(with_static example.c)
        target_link_libraries(with_static paddock::static)
    """)
    output("cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={root}/usr", ".", cwd=example.parent)
    output("ninja", cwd=example.parent)
    for program in "with_shared", "with_static":
        assert output(example.parent / program, server.address)


@pytest.mark.parametrize("library, option", [("libpaddock.so.0", "--dynamic"), ("libpaddock.a", "--extern-only")])
def test_the_library_exports_only_its_own_names(root, library, option):
    names = re.findall(r"(?m)^\w+ [B-Z] (\S+)", output("nm", "--defined-only", option, root / "usr/lib" / library))
    assert len(names) > 20 and [name for name in names if not name.startswith("pdk_")] == []


def test_it_shares_no_file_with_debians_zookeeper(root):
    ours = {f"/{path.relative_to(root)}" for path in root.rglob("*") if path.is_symlink() or not path.is_dir()}
    assert {"/etc/paddock/zoo.cfg", "/usr/bin/paddock-sale", "/usr/lib/systemd/system/paddock.service",
            "/usr/lib/systemd/system/paddock-backup.service", "/usr/lib/systemd/system/paddock-backup.timer",
            "/etc/logrotate.d/paddock", "/usr/share/paddock/monitoring/alerts.yml"} < ours
    assert [path for path in ours if "paddock" not in path] == []
    assert not ours & set(output("dpkg", "--listfiles", "zookeeper", "libzookeeper-java").splitlines())


def test_each_package_holds_and_needs_only_its_own(root, debs):
    files = {name: re.findall(r"(?m)^[^d].*? \.(/\S+)", output("dpkg", "-c", deb)) for name, deb in debs.items()}
    assert len(sum(files.values(), [])) == len(set(sum(files.values(), [])))
    assert [path for path in files["paddock"] if "paddock-sale" in path or "libpaddock" in path] == []
    assert [path for path in files["libpaddock0"] if "libpaddock.so.0" not in path] == []
    depends = {name: output("dpkg-deb", "--field", deb, "Depends") for name, deb in debs.items()}
    assert "libuv1" in depends["paddock"] and "libsasl2-modules" in depends["paddock"]
    assert not re.search("raft|sqlite|mariadb|hiredis|curl|-dev", depends["paddock"] + depends["libpaddock0"])
    assert "libmariadb" in depends["paddock-sale"]
    # pkg-config fails unless it finds even the private requirements.
    for module in output("pkg-config", "--print-requires-private", root / "usr/lib/pkgconfig/paddock.pc").split():
        owner = output("dpkg", "--search", f"*/pkgconfig/{module}.pc").partition(":")[0]
        assert owner in depends["libpaddock-dev"].replace(",", " ").split()


def test_the_installed_examples_build_and_the_library_tells_its_version(source_dir, root, tmp_path):
    flags = shlex.split(output("pkg-config", "--cflags", "--libs", root / "usr/lib/pkgconfig/paddock.pc"))
    examples = root / "usr/share/doc/paddock/examples"
    assert {path.name for path in examples.iterdir()} == {
        path.name for path in source_dir.glob("examples/*.*") if path.name != "CMakeLists.txt"}
    for example in examples.glob("*.c"):
        output("cc", example, *flags, cwd=tmp_path)
    (tmp_path / "version.c").write_text("""
        #include <paddock/paddock.h>
        #include <stdio.h>
        #if PDK_VERSION < PDK_VERSION_OF(0, 1, 0)
        #error
        #endif
        int main(void) { puts(pdk_version_text()); return pdk_version() != PDK_VERSION; }
    """)
    output("cc", "version.c", *flags, cwd=tmp_path)
    version = output(tmp_path / "a.out", LD_LIBRARY_PATH=root / "usr/lib").strip()
    assert output(root / "usr/bin/paddock", "--version").split()[1] == version


def test_nothing_calls_for_more_than_glibc_2_34_or_jansson_2_13(root):
    """RHEL 9 has the one, and Ubuntu 22.04 the other. A name with two underscores is the compiler's choice."""
    def symbols(option, *files):
        return re.findall(r"(?m) (\w+)(?:@+(?:GLIBC_2\.(\d+))?\S*)?$", output("nm", "--dynamic", option, *files))

    glibc = [output("cc", f"-print-file-name={name}").strip() for name in ("libc.so.6", "libm.so.6")]
    old_enough = {name for name, minor in symbols("--defined-only", *glibc) if minor and int(minor) <= 34}
    called = symbols("--undefined-only", *root.glob("usr/bin/*"), root / "usr/lib/libpaddock.so.0")
    assert {name for name, minor in called if minor and not name.startswith("__")} - old_enough == set()
    assert [name for name, _ in called if re.match(r"json_object_(getn|setn|deln|iter_key_len)", name)] == []
    assert {"malloc", "json_object_get"} < {name for name, _ in called}


def test_the_man_pages_are_clean_and_hold_every_option(root, tmp_path):
    for path in (root / "usr/share/man").rglob("*.gz"):
        (tmp_path / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    pages = {path.name: path for path in tmp_path.iterdir()}
    assert {"paddock.1", "paddock-sale.1", "libpaddock.3", "paddock-zoo.cfg.5", "paddock-server.8"} < set(pages)
    assert output("mandoc", "-Tlint", "-Wwarning", *pages.values()) == ""
    for program in root / "usr/bin/paddock", root / "usr/bin/paddock-sale":
        assert len(commands(program)) >= 3
        for command in commands(program):
            page = pages[f"{program.name}-{command}.{8 if command == 'server' else 1}"]
            assert ".SH SYNOPSIS" in page.read_text(), command
            shown = re.sub(r".\x08", "", output("mandoc", "-Tascii", "-Owidth=1000", page))
            for option in re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", output(program, command, "--help")):
                assert option in shown, command


@pytest.mark.parametrize("line, expected", [
    ("paddock sta", ["start", "status"]),
    ("paddock status --a", ["--all"]),
    ("paddock --v", ["--version"]),
    ("paddock-sale ru", ["rush"]),
])
def test_bash_completes_commands_and_options(root, line, expected):
    script = """. "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                _paddock "$1" "${!#}"; printf '%s\\n' "${COMPREPLY[@]}" """
    completion = root / "usr/share/bash-completion/completions" / line.split()[0]
    words = output("bash", "-c", script, "bash", completion, *line.split(), PATH=f"{root}/usr/bin:{os.environ['PATH']}")
    assert words.split() == expected


def test_systemd_accepts_the_unit_and_finds_it_hardened(build_dir, tmp_path):
    output("cmake", "--install", build_dir, "--prefix", tmp_path)
    unit = tmp_path / "lib/systemd/system/paddock.service"
    assert f"ExecStart={tmp_path}/bin/paddock server /etc/paddock/zoo.cfg\n" in unit.read_text()
    verified = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    assert verified.returncode == 0 and "paddock.service" not in verified.stderr
    output("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_server_needs_neither_the_sales_libraries_nor_cmocka(source_dir, tmp_path):
    modules = tmp_path / "modules"
    modules.mkdir()
    for folder in output("pkg-config", "--variable=pc_path", "pkg-config").strip().split(":"):
        for path in glob.glob(f"{folder}/*.pc"):
            if not re.search("sqlite|mariadb|hiredis|curl|uuid|cmocka", path):
                shutil.copy(path, modules)
    output("cmake", "-G", "Ninja", "-S", source_dir, "-B", tmp_path / "build", PKG_CONFIG_LIBDIR=modules)
    commands = output("ninja", "-C", tmp_path / "build", "-t", "commands", "all")
    assert " -o paddock " in commands and not re.search("apps/sale|tests/unit/test_|cmocka", commands)
