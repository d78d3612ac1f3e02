paddock_library(store paddock_base PkgConfig::libxxhash)
