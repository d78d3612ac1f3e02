paddock_library(cluster paddock_state paddock_store raft::raft PkgConfig::libxxhash)
