paddock_library(admin paddock_service paddock_config PkgConfig::libuv)
