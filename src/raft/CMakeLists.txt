paddock_library(raft paddock_store PkgConfig::libxxhash PRIVATE raft::raft)
