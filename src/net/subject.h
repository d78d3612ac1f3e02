/* Internal: a certificate's subject as ZooKeeper's x509 ACLs spell it. */
#pragma once

#include <openssl/types.h>

/* What Java's X500Principal.getName() returns. Release with free(). NULL for want of memory. */
char *subject_as_java_prints(const X509_NAME *name);
