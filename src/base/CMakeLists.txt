paddock_library(base PkgConfig::libxxhash)
