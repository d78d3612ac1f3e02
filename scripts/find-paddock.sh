# shellcheck shell=bash
# Sets PADDOCK, unless it is set: the program of this archive, checkout or installation, or else the one on the PATH.
for candidate in "${BASH_SOURCE[0]%/*}"/{.,../build,../../../bin}/paddock; do
    if [ -z "${PADDOCK:-}" ] && [ -x "$candidate" ]; then
        PADDOCK=$candidate
    fi
done
PADDOCK=${PADDOCK:-paddock}
