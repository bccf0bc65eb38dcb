#include "net/resolver.h"

#include "os/file.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>

struct lookup {
    const char *host, *port;
    int done_fd;
    int result;
    struct addrinfo *addresses;
};

static int look_up(struct lookup *lookup, int flags)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    return getaddrinfo(lookup->host, lookup->port, &hints, &lookup->addresses);
}

static void *run_lookup(void *context)
{
    struct lookup *lookup = context;
    lookup->result = look_up(lookup, 0);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    nb_flag_raise(lookup->done_fd);
    return NULL;
}

/* getaddrinfo has no deadline, and only cancelling its thread can stop it. So it gets a thread on a
 * piece of our stack while we wait, which adds no memory.
 * Returns 0, or the errno with which the wait ended. */
static int look_up_stoppably(struct lookup *lookup, const struct nb_wait *wait)
{
    _Alignas(64) uint8_t stack[NB_RESOLVER_STACK_SIZE];
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (lookup->done_fd < 0 || pthread_attr_setstack(&attributes, stack, sizeof(stack)) != 0 ||
        pthread_create(&thread, &attributes, run_lookup, lookup) != 0) {
        lookup->result = look_up(lookup, 0);
        return 0;
    }

    int cause = nb_socket_wait(lookup->done_fd, POLLIN, wait) ? 0 : errno;
    void *outcome;
    if (cause)
        pthread_cancel(thread);
    pthread_join(thread, &outcome);
    return outcome == PTHREAD_CANCELED ? cause : 0;
}

bool nb_host_is_address(const char *host)
{
    return strchr(host, ':') || inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
}

bool nb_resolve(const char *host, const char *port, const struct nb_wait *wait,
                struct addrinfo **addresses, struct nb_error *error)
{
    struct lookup lookup = {.host = host, .port = port};
    int cause = 0;
    if (look_up(&lookup, AI_NUMERICHOST) != 0) {
        lookup.done_fd = nb_flag_open();
        cause = look_up_stoppably(&lookup, wait);
        nb_close(&lookup.done_fd);
    }
    *addresses = lookup.addresses;
    if (cause || lookup.result == EAI_AGAIN)
        return NB_FAIL(error, "no name server answered; check /etc/resolv.conf and the link");
    return lookup.result == 0 ||
           NB_FAIL(error, "%s; check the host name", gai_strerror(lookup.result));
}
