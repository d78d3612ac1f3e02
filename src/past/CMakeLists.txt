paddock_library(past paddock_fsm paddock_store)
