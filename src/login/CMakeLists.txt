paddock_library(login paddock_net PkgConfig::libsasl2 PkgConfig::krb5-gssapi PkgConfig::krb5 Threads::Threads)
