paddock_library(state paddock_wire PkgConfig::libxxhash PkgConfig::openssl)
