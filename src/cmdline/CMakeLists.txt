paddock_library(cmdline paddock_client PkgConfig::jansson)
