paddock_library(cmdline paddock_client paddock_config PkgConfig::jansson)
