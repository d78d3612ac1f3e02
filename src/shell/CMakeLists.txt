paddock_library(shell paddock_cmdline paddock_recipes PkgConfig::libedit)
