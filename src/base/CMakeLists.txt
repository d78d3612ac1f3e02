paddock_library(base PkgConfig::libxxhash PkgConfig::openssl)
