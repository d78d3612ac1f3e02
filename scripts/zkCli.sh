#!/usr/bin/env bash
# Apache ZooKeeper's zkCli.sh, on `paddock shell`. The Java client's TLS flags become the shell's options, and
# it reads those for SASL itself.
if [ $# -gt 1 ] && [ "$1" = --config ]; then
    ZOOCFGDIR=$2
    shift 2
fi
# The flags are often set in these scripts, which are not written for the shell options below.
if [ -z "${ZOOCFGDIR:-}" ]; then
    ZOOCFGDIR=$(cd "$(dirname "$0")/.." && pwd)/conf
    [ -e "$ZOOCFGDIR" ] || ZOOCFGDIR=$(dirname "$(readlink -f "$0")")/../conf
fi
for script in "$ZOOCFGDIR"/{zookeeper-env.sh,java.env}; do
    if [ -e "$script" ]; then
        # shellcheck source=/dev/null
        . "$script"
    fi
done

set -euf
# shellcheck source=scripts/find-paddock.sh
. "$(dirname "$(readlink -f "$0")")/find-paddock.sh"

secure=false
tls=(--tls)
declare -A password_files=()
for flag in ${CLIENT_JVMFLAGS:-} ${JVMFLAGS:-}; do
    case $flag in
    -Dzookeeper.client.secure=*) secure=${flag#*=} ;;
    -Dzookeeper.ssl.trustStore.location=*) tls+=(--tls-ca "${flag#*=}") ;;
    -Dzookeeper.ssl.keyStore.location=*) tls+=(--tls-cert "${flag#*=}") ;;
    -Dzookeeper.ssl.trustStore.password=*) export PADDOCK_TLS_CA_PASSWORD=${flag#*=} ;;
    -Dzookeeper.ssl.keyStore.password=*) export PADDOCK_TLS_PASSWORD=${flag#*=} ;;
    -Dzookeeper.ssl.trustStore.passwordPath=*) password_files[PADDOCK_TLS_CA_PASSWORD]=${flag#*=} ;;
    -Dzookeeper.ssl.keyStore.passwordPath=*) password_files[PADDOCK_TLS_PASSWORD]=${flag#*=} ;;
    esac
done
if [ "${secure,,}" = true ]; then
    # As in ZooKeeper, a password file wins over a password.
    for variable in "${!password_files[@]}"; do
        if [ -n "${password_files[$variable]}" ]; then
            password=$(LC_ALL=C sed 's/^\xef\xbb\xbf//; s/\r$//; q' -- "${password_files[$variable]}")
            export "$variable=$password"
        fi
    done
    set -- "${tls[@]}" "$@"
fi
export CLIENT_JVMFLAGS JVMFLAGS
exec "$PADDOCK" shell "$@"
