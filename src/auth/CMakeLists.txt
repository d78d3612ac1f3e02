paddock_library(auth paddock_config paddock_login paddock_net paddock_service paddock_subtree PkgConfig::libpcre2-8)
