#include "serve/listener.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The caller frees the result. */
static struct addrinfo *resolve(const char *address, struct problem *problem)
{
    const char *colon = strrchr(address, ':');
    int64_t port;
    if (!colon || !parse_number(colon + 1, 0, UINT16_MAX, &port)) {
        problem_set(problem, "--listen must be HOST:PORT, such as 127.0.0.1:8080");
        return NULL;
    }
    size_t length = (size_t)(colon - address);
    size_t bracket = length >= 2 && address[0] == '[' && colon[-1] == ']' ? 1 : 0;
    char *host = must(strndup(address + bracket, length - 2 * bracket));
    struct addrinfo *found = NULL;
    int code = getaddrinfo(*host ? host : "0.0.0.0", colon + 1,
                           &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    free(host);
    if (code != 0) {
        problem_set(problem, "listen on %s: %s", address, gai_strerror(code));
    }
    return found;
}

static bool describe(struct listener *listener)
{
    struct sockaddr_storage bound = {0};
    socklen_t length = sizeof bound;
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];
    if (getsockname(listener->fd, (struct sockaddr *)&bound, &length) != 0 ||
        getnameinfo((struct sockaddr *)&bound, length, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
        return false;
    }
    (void)snprintf(listener->url, sizeof listener->url,
                   bound.ss_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
    return true;
}

bool listener_open(struct listener *listener, const char *address, struct problem *problem)
{
    struct addrinfo *found = resolve(address, problem);
    if (!found) {
        return false;
    }
    int fd = listener->fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool listening = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                     bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0 &&
                     describe(listener);
    if (!listening) {
        problem_set(problem, "listen on %s: %s", address, strerror(errno));
        (void)close(fd);
    }
    freeaddrinfo(found);
    return listening;
}
