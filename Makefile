# The short ways in. CMake does the building; docs/development.md describes each target.
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 300
SUITE ?= trixie
URL ?= $(CURDIR)
# Debian's Python packages belong to Debian's interpreter, which need not be the first on the PATH.
PYTHON ?= /usr/bin/python3

CTEST = ctest --output-on-failure --no-tests=error --timeout 600 -j $(JOBS) --test-dir
# End-to-end tests spend most of their time waiting, so two share a core.
PYTEST = $(PYTHON) -m pytest -q -n $$((2 * $(JOBS))) --maxprocesses 8 --dist loadfile

.PHONY: all server run test test-release test-asan test-tsan lint format soak fuzz bench demo install deb dist image
.PHONY: test-cutovers test-debian test-arm64 test-systemd clean
.NOTPARALLEL:

all: setup-sale configure-release
	cmake --build build --target products

server: configure-release
	cmake --build build --target paddock

run: server
	build/paddock server

# Together they run an end-to-end test on the release build only if AddressSanitizer's does not run it.
test: RELEASE_MARKS = apache or not asan
test: test-release test-asan test-tsan

test-release: setup-test build-release
	$(CTEST) build
	PADDOCK_BUILD=build $(PYTEST) -m '$(RELEASE_MARKS)'

test-asan: setup-test build-asan
	$(CTEST) build/asan
	PADDOCK_BUILD=build/asan $(PYTEST) -m 'asan and not apache'

test-tsan: setup-test configure-tsan
	cmake --build build/tsan --target end-to-end threaded-tests
	$(CTEST) build/tsan -L threads
	IO_THREADS=2 PADDOCK_BUILD=build/tsan $(PYTEST) -m 'tsan and not apache'

lint: setup-lint build-dev
	PYTHON=$(PYTHON) JOBS=$(JOBS) scripts/lint

format: setup-lint
	git ls-files -z '*.[ch]' | xargs -0 clang-format -i

soak: configure-release
	cmake --build build --target paddock-sim
	build/paddock-sim --seeds 1-20000

fuzz: setup-fuzz configure-fuzz
	cmake --build build/fuzz --target fuzzers
	basename -s .c tests/fuzz/fuzz_*.c | \
		xargs -t -P $(JOBS) -I{} scripts/fuzz build/fuzz/tests/fuzz/{} -max_total_time=$(FUZZ_SECONDS)

bench: setup-bench configure-release
	cmake --build build --target products benchmarks
	PYTHONPATH=tests $(PYTHON) bench/compare.py build

demo: setup-demo all
	$(PYTHON) apps/sale/demo.py build

install: setup-package all
	DESTDIR='$(DESTDIR)' cmake --install build --prefix '$(PREFIX)'

deb: setup-package all
	packaging/make-deb build build

dist: setup-package server
	packaging/make-archive build build

image: setup-image server
	archive=$$(packaging/make-archive build build) && packaging/make-image "$$archive" build

# On the system's Apache ZooKeeper, and on Debian 13's 3.9.
CUTOVERS = PYTHONPATH=tests $(PYTHON) tests/e2e/cutovers.py build/paddock
NEWER_JARS = $(or $(PADDOCK_DEPS),.deps)/zookeeper-3.9/usr/share/java
test-cutovers: setup-cutovers server
	$(CUTOVERS) --rounds 50
	$(CUTOVERS) --rounds 50 --seed 51 --jars $(NEWER_JARS)
	$(CUTOVERS) --rounds 5 --nodes 1000000
	$(CUTOVERS) --rounds 5 --nodes 1000000 --seed 6 --jars $(NEWER_JARS)

test-debian: setup-chroot
	tests/platforms/debian '$(SUITE)' 'build/$(SUITE)' '$(URL)'

test-arm64: setup-arm64 configure-arm64
	PYTHON=$(PYTHON) JOBS=$(JOBS) tests/platforms/arm64

test-systemd: setup-systemd all
	tests/platforms/systemd build

clean:
	rm -rf build

setup-%:
	@scripts/setup $*

configure-%: setup-build
	@cmake --preset $* --log-level WARNING >/dev/null

build-%: configure-%
	cmake --build $(patsubst %/release,%,build/$*)
