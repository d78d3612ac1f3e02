paddock_library(service paddock_cluster PkgConfig::openssl)
