paddock_library(subtree paddock_wire PkgConfig::libxxhash PkgConfig::openssl)
