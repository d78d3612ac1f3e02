paddock_library(fsm paddock_apache paddock_state paddock_raft PkgConfig::libxxhash)
