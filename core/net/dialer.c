#include "net/dialer.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#define LOOKUP_BYTES 600 /* an estimate of two DNS queries and their answers on the wire */
#define STACK_ALIGN 64

static const struct nb_endpoint *first_hop(const struct nb_route *route)
{
    return route->proxy ? &route->proxy->endpoint : &route->endpoint;
}

static size_t stack_size(const struct nb_route *first, const struct nb_route *second)
{
    const bool has_names = !nb_host_is_address(first_hop(first)->host) ||
                           (second && !nb_host_is_address(first_hop(second)->host));
    return has_names ? NB_RESOLVER_STACK_SIZE + STACK_ALIGN : 0;
}

size_t nb_dialer_size(const struct nb_route *first, const struct nb_route *second)
{
    return nb_round_up(sizeof(struct nb_dialer), NB_ARENA_ALIGN) + stack_size(first, second);
}

struct nb_dialer *nb_dialer_new(struct nb_arena *arena, const struct nb_route *first,
                                const struct nb_route *second)
{
    const size_t size = stack_size(first, second);
    uint8_t *stack = nb_arena_take(arena, size);
    struct nb_dialer *dialer = nb_arena_take(arena, sizeof(*dialer));
    dialer->resolver.stack = size > 0 ? stack + -(uintptr_t)stack % STACK_ALIGN : NULL;
    return dialer;
}

void nb_dialer_start(struct nb_dialer *dialer, const struct nb_route *route)
{
    const struct nb_endpoint *hop = first_hop(route);
    *dialer = (struct nb_dialer){route, NB_DIALER_RESOLVING,
                                 .resolver.stack = dialer->resolver.stack, .fd = -1};
    dialer->wire_bytes = nb_host_is_address(hop->host) ? 0 : LOOKUP_BYTES;
    nb_resolver_start(&dialer->resolver, hop->host, hop->port);
}

void nb_dialer_stop(struct nb_dialer *dialer)
{
    nb_resolver_stop(&dialer->resolver);
    dialer->wire_bytes += nb_socket_close(&dialer->fd);
}

static enum nb_progress try_addresses(struct nb_dialer *dialer, uint64_t now_ns,
                                      uint64_t deadline_ns, struct nb_await *await,
                                      struct nb_error *error)
{
    int cause = EADDRNOTAVAIL;
    for (; dialer->address; dialer->address = dialer->address->ai_next) {
        /* Each address but the last gets half of the time left, in case it never answers. */
        if (dialer->address_deadline_ns == 0)
            dialer->address_deadline_ns =
                dialer->address->ai_next ? now_ns / 2 + deadline_ns / 2 : deadline_ns;
        const enum nb_progress progress = nb_socket_connect(dialer->address, &dialer->fd);
        *await = (struct nb_await){dialer->fd, POLLOUT,
                                   NB_MIN(dialer->address_deadline_ns, deadline_ns)};
        if (progress == NB_DONE || (progress == NB_PENDING && now_ns < await->due_ns))
            return progress;
        cause = progress == NB_PENDING ? ETIMEDOUT : errno;
        dialer->wire_bytes += nb_socket_close(&dialer->fd);
        dialer->address_deadline_ns = 0;
    }
    nb_error_set(error, "%s; check the address, and that the server is running", strerror(cause));
    return NB_FAILED;
}

static void request_tunnel(struct nb_dialer *dialer)
{
    const char *authority = dialer->route->endpoint.authority;
    const char *credentials = dialer->route->proxy->credentials;
    char head[1024];
    snprintf(head, sizeof(head), "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s%s%s\r\n", authority,
             authority, *credentials ? "Proxy-Authorization: " : "", credentials,
             *credentials ? "\r\n" : "");
    /* The head always fits in the send buffer of a new socket. */
    nb_socket_send(dialer->fd, (const uint8_t *)head, strlen(head));
    nb_http_reply_init(&dialer->reply);
    dialer->reply.is_tunnel = true;
}

/* Reads one byte at a time, because whatever follows the proxy's reply comes from the server. */
static enum nb_progress read_tunnel_reply(struct nb_dialer *dialer, bool is_past_deadline,
                                          struct nb_error *error)
{
    struct nb_http_reply *reply = &dialer->reply;
    uint8_t byte;
    ssize_t got = 1;
    while (!reply->is_complete && !reply->failure &&
           (got = nb_socket_receive(dialer->fd, &byte, 1)) > 0)
        nb_http_receive(reply, &byte, 1);
    dialer->was_refused = reply->is_complete && reply->status / 100 == 4;
    if (got == 0 && !is_past_deadline)
        return NB_PENDING;
    if (got <= 0)
        nb_error_set(error, "%s",
                     got == 0 ? NB_TIMEOUT_MESSAGE : "it closed the connection; see its log");
    else if (reply->failure)
        nb_error_set(error, "%s; check https_proxy", reply->failure);
    else if (reply->status / 100 != 2)
        nb_error_set(error, "it answered HTTP %u; %s", reply->status,
                     reply->status == 407 ? "check the user and the password in https_proxy"
                                          : "see its log, or add the server to no_proxy");
    else
        return NB_DONE;
    return NB_FAILED;
}

static enum nb_progress step_stages(struct nb_dialer *dialer, uint64_t now_ns, uint64_t deadline_ns,
                                    struct nb_await *await, struct nb_error *error)
{
    enum nb_progress progress;
    if (dialer->stage == NB_DIALER_RESOLVING) {
        *await = (struct nb_await){dialer->resolver.done_fd, POLLIN, deadline_ns};
        if ((progress = nb_resolver_step(&dialer->resolver, now_ns >= deadline_ns, error)) !=
            NB_DONE)
            return progress;
        dialer->address = dialer->resolver.addresses;
        dialer->stage = NB_DIALER_CONNECTING;
    }
    if (dialer->stage == NB_DIALER_CONNECTING) {
        progress = try_addresses(dialer, now_ns, deadline_ns, await, error);
        if (progress != NB_DONE || !dialer->route->proxy)
            return progress;
        request_tunnel(dialer);
        dialer->stage = NB_DIALER_TUNNELING;
    }
    *await = (struct nb_await){dialer->fd, POLLIN, deadline_ns};
    return read_tunnel_reply(dialer, now_ns >= deadline_ns, error);
}

enum nb_progress nb_dialer_step(struct nb_dialer *dialer, uint64_t now_ns, uint64_t deadline_ns,
                                struct nb_await *await, struct nb_error *error)
{
    const enum nb_progress progress = step_stages(dialer, now_ns, deadline_ns, await, error);
    if (progress == NB_FAILED && dialer->route->proxy) {
        const struct nb_error cause = *error;
        nb_error_set(error, "the proxy %s: %s", first_hop(dialer->route)->authority, cause.message);
    }
    return progress;
}
