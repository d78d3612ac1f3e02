paddock_library(apache paddock_state paddock_store PkgConfig::zlib PkgConfig::snappy)
