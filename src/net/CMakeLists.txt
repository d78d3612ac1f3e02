paddock_library(net paddock_base PkgConfig::libuv PkgConfig::openssl Threads::Threads)
