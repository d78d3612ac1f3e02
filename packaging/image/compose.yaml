# An ensemble of three on one machine: docker compose up -d
# Clients connect to localhost:2181,localhost:2182,localhost:2183.
name: paddock

x-server: &server
  image: paddock
  pull_policy: never
  restart: unless-stopped
  healthcheck:
    test: [CMD, zkServer.sh, status]
    interval: 5s
    start_period: 1m

x-settings: &settings
  ZOO_SERVERS: server.1=zoo1:2888:3888;2181 server.2=zoo2:2888:3888;2181 server.3=zoo3:2888:3888;2181
  ZOO_4LW_COMMANDS_WHITELIST: ruok,mntr,conf
  # All clients on this machine come from the engine's one address.
  ZOO_MAX_CLIENT_CNXNS: "0"

services:
  zoo1:
    <<: *server
    hostname: zoo1
    environment: {<<: *settings, ZOO_MY_ID: "1"}
    ports: ["127.0.0.1:2181:2181"]
    volumes: ["data1:/data", "datalog1:/datalog"]
  zoo2:
    <<: *server
    hostname: zoo2
    environment: {<<: *settings, ZOO_MY_ID: "2"}
    ports: ["127.0.0.1:2182:2181"]
    volumes: ["data2:/data", "datalog2:/datalog"]
  zoo3:
    <<: *server
    hostname: zoo3
    environment: {<<: *settings, ZOO_MY_ID: "3"}
    ports: ["127.0.0.1:2183:2181"]
    volumes: ["data3:/data", "datalog3:/datalog"]

volumes:
  data1:
  data2:
  data3:
  datalog1:
  datalog2:
  datalog3:
