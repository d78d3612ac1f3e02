paddock_library(auth paddock_config paddock_net paddock_service PkgConfig::libsasl2)
