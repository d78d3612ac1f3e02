#!/bin/bash
# Writes zoo.cfg and myid from the variables, unless they exist, and runs the command.
set -euf

declare -A variable_for=(
    [4lw.commands.whitelist]=ZOO_4LW_COMMANDS_WHITELIST
    [admin.enableServer]=ZOO_ADMINSERVER_ENABLED
    [autopurge.purgeInterval]=ZOO_AUTOPURGE_PURGEINTERVAL
    [autopurge.snapRetainCount]=ZOO_AUTOPURGE_SNAPRETAINCOUNT
    [dataDir]=ZOO_DATA_DIR
    [dataLogDir]=ZOO_DATA_LOG_DIR
    [initLimit]=ZOO_INIT_LIMIT
    [maxClientCnxns]=ZOO_MAX_CLIENT_CNXNS
    [standaloneEnabled]=ZOO_STANDALONE_ENABLED
    [syncLimit]=ZOO_SYNC_LIMIT
    [tickTime]=ZOO_TICK_TIME
)

settings() {
    local key variable
    for key in "${!variable_for[@]}"; do
        variable=${variable_for[$key]}
        [ -z "${!variable:-}" ] || printf '%s=%s\n' "$key" "${!variable}"
    done | sort
    # shellcheck disable=SC2086 # each word is a line
    printf '%s\n' ${ZOO_SERVERS:-'server.1=localhost:2888:3888;2181'} ${ZOO_CFG_EXTRA:-}
}

# usage: write_once FILE COMMAND...
# Half a file would pass for a whole one at the next start.
write_once() {
    local file=$1
    shift
    if [ ! -e "$file" ]; then
        "$@" >"$file.new"
        mv "$file.new" "$file"
    fi
}

# Root is needed only for volumes that the engine has just made, or that another user filled.
if [[ $UID = 0 && ${1##*/} =~ ^(zkServer\.sh|paddock)$ ]]; then
    mkdir -p "$ZOO_DATA_DIR" "$ZOO_DATA_LOG_DIR" "$ZOO_LOG_DIR"
    find "$ZOO_DATA_DIR/" "$ZOO_DATA_LOG_DIR/" "$ZOO_LOG_DIR/" ! -user zookeeper -exec chown -h zookeeper {} +
    [ -e "$ZOO_CONF_DIR/zoo.cfg" ] || chown zookeeper "$ZOO_CONF_DIR"
    HOME=/tmp exec setpriv --reuid=zookeeper --regid=zookeeper --init-groups "$0" "$@"
fi

write_once "$ZOO_CONF_DIR/zoo.cfg" settings
write_once "$ZOO_DATA_DIR/myid" echo "${ZOO_MY_ID:-1}"

# A published port does not reach loopback. Any other flag, and zoo.cfg, wins over this one.
export JAVA_TOOL_OPTIONS="-Dzookeeper.admin.serverAddress=0.0.0.0 ${JAVA_TOOL_OPTIONS:-}"
exec "$@"
