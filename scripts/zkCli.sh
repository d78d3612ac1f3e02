#!/usr/bin/env bash
# Apache ZooKeeper's zkCli.sh, on `paddock shell`. The Java client's TLS flags become the shell's options.
set -euf
# shellcheck source=scripts/find-paddock.sh
. "$(dirname "$(readlink -f "$0")")/find-paddock.sh"

if [ $# -gt 1 ] && [ "$1" = --config ]; then
    shift 2
fi

secure=false
tls=(--tls)
for flag in ${CLIENT_JVMFLAGS:-} ${JVMFLAGS:-}; do
    case $flag in
    -Dzookeeper.client.secure=*) secure=${flag#*=} ;;
    -Dzookeeper.ssl.trustStore.location=*) tls+=(--tls-ca "${flag#*=}") ;;
    -Dzookeeper.ssl.keyStore.location=*) tls+=(--tls-cert "${flag#*=}") ;;
    -Dzookeeper.ssl.trustStore.password=*) export PADDOCK_TLS_CA_PASSWORD=${flag#*=} ;;
    -Dzookeeper.ssl.keyStore.password=*) export PADDOCK_TLS_PASSWORD=${flag#*=} ;;
    esac
done
if [ "${secure,,}" = true ]; then
    set -- "${tls[@]}" "$@"
fi
exec "$PADDOCK" shell "$@"
