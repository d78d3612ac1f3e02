/* The archive's bin/paddock. A program names its loader by an absolute path, and the archive may be unpacked
 * anywhere. So this one is linked statically, and runs the archive's loader on the real program. It needs
 * neither a shell nor /proc. */
#include "base/archive.h"

#include <err.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

enum { EXIT_CANNOT_RUN = 126 };

static char *joined(const char *first, const char *second, const char *third)
{
    char *text;
    if (asprintf(&text, "%s%s%s", first, second, third) < 0) {
        err(EXIT_CANNOT_RUN, NULL);
    }
    return text;
}

/* Both end with NULL. */
static char **concatenated(char *const *first, char *const *second)
{
    size_t first_count = 0;
    size_t second_count = 0;
    while (first[first_count]) {
        first_count++;
    }
    while (second[second_count]) {
        second_count++;
    }
    char **all = calloc(first_count + second_count + 1, sizeof *all);
    if (all == NULL) {
        err(EXIT_CANNOT_RUN, NULL);
    }
    memcpy(mempcpy(all, first, first_count * sizeof *all), second, second_count * sizeof *all);
    return all;
}

/* Our OpenSSL knows only where Debian keeps the system's authorities. */
static const char *system_authorities(void)
{
    static const char *const elsewhere[] = {"/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                            "/etc/ssl/cert.pem"};
    const char *chosen = getenv("SSL_CERT_FILE");
    for (size_t i = 0; !chosen && i < sizeof elsewhere / sizeof *elsewhere; i++) {
        chosen = access(elsewhere[i], R_OK) == 0 ? elsewhere[i] : NULL;
    }
    return chosen ? chosen : "/etc/ssl/certs/ca-certificates.crt";
}

int main(int argc, char **argv)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel hands over the path */
    char *launcher = realpath((const char *)getauxval(AT_EXECFN), NULL);
    if (launcher == NULL) {
        err(EXIT_CANNOT_RUN, "find the archive's folder");
    }
    const char *home = dirname(dirname(joined(launcher, "", "")));
    if (strchr(home, ':')) {
        errx(EXIT_CANNOT_RUN, "%s: a search path cannot hold a folder with a colon; rename it", home);
    }
    char *variables[ARCHIVE_VARIABLE_COUNT + 1] = {
        joined(ARCHIVE_LAUNCHER_PREFIX, launcher, ""),
        joined("SASL_PATH=", home, "/lib/sasl2"),
        joined("OPENSSL_MODULES=", home, "/lib/ossl-modules"),
        joined("SSL_CERT_FILE=", system_authorities(), ""),
    };
    char *command[] = {"ld.so", "--library-path", "$ORIGIN/../lib", joined(home, "/libexec/paddock", ""),
                       NULL};
    /* The process takes its name from the loader's file. */
    char *loader = joined(home, "/lib/loader/paddock", "");
    (void)execve(loader, concatenated(command, argv + (argc > 0)),
                 concatenated(variables, archive_users_environment()));
    err(EXIT_CANNOT_RUN, "run %s", loader);
}
