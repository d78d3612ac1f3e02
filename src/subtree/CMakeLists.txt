paddock_library(subtree paddock_wire PkgConfig::openssl)
