/* HTTP/1.1 requests over a link that is kept open, one at a time.
 * Errors hold the cause and the remedy, but not the address; the link is left for the caller to
 * close. */
#pragma once

#include "net/connection.h"
#include "net/http1.h"

#define NB_HTTP_CHUNKED UINT64_MAX

struct nb_http_request {
    const char *method;
    const char *path;                        /* after the endpoint's own */
    const char *const *fields, *const *more; /* as for nb_http_add_fields; either may be NULL */
    uint64_t body_size;                      /* or NB_HTTP_CHUNKED */
    bool asks_first; /* the server gets a moment to refuse, before any of the body is sent */
};

struct nb_http_client {
    struct nb_connection *connection;
    struct nb_http_reply reply;
    bool is_chunked;
    bool is_sent; /* all of the request */
    size_t used;
    uint8_t buffer[5 * NB_KIB];
};

/* Connects, unless there is a connection that can take a request. */
NB_MUST_CHECK bool nb_http_open(struct nb_http_client *http, const struct nb_wait *wait,
                                struct nb_error *error);

/* A request on an open link is a begin, writes of its body, an end, and then the reply. Once the
 * server has answered early, which `reply.status` shows, nothing more is sent. */
NB_MUST_CHECK bool nb_http_begin(struct nb_http_client *http, const struct nb_http_request *request,
                                 const struct nb_wait *wait, struct nb_error *error);
NB_MUST_CHECK bool nb_http_write(struct nb_http_client *http, const void *bytes, size_t size,
                                 const struct nb_wait *wait, struct nb_error *error);
NB_MUST_CHECK bool nb_http_end(struct nb_http_client *http, const struct nb_wait *wait,
                               struct nb_error *error);
NB_MUST_CHECK bool nb_http_read_reply(struct nb_http_client *http, const struct nb_wait *wait,
                                      struct nb_error *error);

/* Between requests, when the link is readable: lets go of a connection that is over. */
void nb_http_tend(struct nb_http_client *http);
