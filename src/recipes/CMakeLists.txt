paddock_library(recipes paddock_client PkgConfig::jansson)
