#include "net/resolver.h"

#include "os/file.h"
#include "os/thread.h"

#include <arpa/inet.h>
#include <string.h>

bool nb_host_is_address(const char *host)
{
    return strchr(host, ':') || inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
}

static int look_up(struct nb_resolver *resolver, int flags)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    return getaddrinfo(resolver->host, resolver->port, &hints, &resolver->addresses);
}

static void *run_lookup(void *context)
{
    struct nb_resolver *resolver = context;
    resolver->result = look_up(resolver, 0);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    nb_flag_raise(resolver->done_fd);
    return NULL;
}

void nb_resolver_start(struct nb_resolver *resolver, const char *host, const char *port)
{
    *resolver = (struct nb_resolver){resolver->stack, host, port, .done_fd = -1};
    resolver->result = look_up(resolver, AI_NUMERICHOST);
    if (resolver->result == 0 || !resolver->stack)
        return;

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    resolver->result = EAI_MEMORY;
    resolver->done_fd = nb_flag_open();
    if (resolver->done_fd < 0 ||
        nb_thread_set_stack(&attributes, resolver->stack, NB_RESOLVER_STACK_SIZE) != 0 ||
        pthread_create(&resolver->thread, &attributes, run_lookup, resolver) != 0)
        nb_close(&resolver->done_fd);
}

static void join(struct nb_resolver *resolver, bool cancels)
{
    void *outcome;
    if (cancels)
        pthread_cancel(resolver->thread);
    pthread_join(resolver->thread, &outcome);
    resolver->result = outcome == PTHREAD_CANCELED ? EAI_AGAIN : resolver->result;
    nb_close(&resolver->done_fd);
}

enum nb_progress nb_resolver_step(struct nb_resolver *resolver, bool is_past_deadline,
                                  struct nb_error *error)
{
    if (resolver->done_fd >= 0) {
        const bool has_ended = nb_flag_take(resolver->done_fd);
        if (!has_ended && !is_past_deadline)
            return NB_PENDING;
        join(resolver, !has_ended);
    }
    if (resolver->result == EAI_AGAIN)
        nb_error_set(error, "no name server answered; check /etc/resolv.conf and the link");
    else if (resolver->result != 0)
        nb_error_set(error, "%s; check the host name", gai_strerror(resolver->result));
    return resolver->result == 0 ? NB_DONE : NB_FAILED;
}

void nb_resolver_stop(struct nb_resolver *resolver)
{
    if (resolver->done_fd >= 0)
        join(resolver, true);
    if (resolver->addresses)
        freeaddrinfo(resolver->addresses);
    resolver->addresses = NULL;
}
