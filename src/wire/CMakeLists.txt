paddock_library(wire paddock_base)
