paddock_library(service paddock_cluster paddock_past PkgConfig::openssl)
