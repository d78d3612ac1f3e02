paddock_library(cluster paddock_state paddock_store PkgConfig::libxxhash PRIVATE raft::raft)
