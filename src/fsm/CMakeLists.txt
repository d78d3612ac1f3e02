paddock_library(fsm paddock_state paddock_raft)
