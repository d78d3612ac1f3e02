#!/usr/bin/env bash
# Apache ZooKeeper's zkServer.sh, on Paddock. `paddock start --help` lists the variables that it honours.
set -eu
# shellcheck source=scripts/find-paddock.sh
. "$(dirname "$(readlink -f "$0")")/find-paddock.sh"

if [ $# -gt 1 ] && [ "$1" = --config ]; then
    ZOOCFGDIR=$2
    shift 2
fi
# A link to this script in an old installation's bin folder finds that installation's configuration.
ZOOBINDIR=$(cd "$(dirname "$0")" && pwd)
prefix=$(dirname "$ZOOBINDIR")
if [ -z "${ZOOCFGDIR:-}" ]; then
    ZOOCFGDIR=$prefix/conf
    if [[ $(readlink "$ZOOBINDIR/zkEnv.sh") = /*/environment ]]; then # Debian's
        ZOOCFGDIR=$(dirname "$(readlink "$ZOOBINDIR/zkEnv.sh")")
    elif [ ! -e "$ZOOCFGDIR" ] && [ -d "$prefix/etc/zookeeper" ]; then
        ZOOCFGDIR=$prefix/etc/zookeeper
    elif [ ! -e "$ZOOCFGDIR" ] && [ -d "$(dirname "$(readlink -f "$0")")/../conf" ]; then
        ZOOCFGDIR=$(readlink -f "$(dirname "$(readlink -f "$0")")/../conf")
    fi
fi
export ZOOBINDIR ZOOCFGDIR

command=${1:-}
shift || true
case $command in
start | stop | restart | status | check) exec "$PADDOCK" "$command" "$@" ;;
start-foreground) exec "$PADDOCK" start --foreground "$@" ;;
print-cmd) exec "$PADDOCK" start --print-cmd "$@" ;;
version) exec "$PADDOCK" --version ;;
# The original exits with 0 here too.
*) echo "Usage: $0 [--config <conf-dir>] {start|start-foreground|stop|version|restart|status|print-cmd|check}" >&2 ;;
esac
