paddock_library(server paddock_admin paddock_apache paddock_config paddock_net paddock_service PkgConfig::libsasl2 Threads::Threads)
