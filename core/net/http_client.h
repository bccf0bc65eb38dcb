/* HTTP/1.1 requests over a connection that is kept open, one request at a time. Errors hold the
 * cause and the remedy, but not the server's address. After a failure, the owner closes the
 * connection. */
#pragma once

#include "net/connection.h"

#define NB_HTTP_PROTOCOL "http/1.1" /* for ALPN */
#define NB_HTTP_CHUNKED UINT64_MAX

struct nb_http_request {
    const char *method;
    const char *path; /* after the endpoint's own */
    const char *const *fields,
        *const *extra_fields; /* as for nb_http_add_fields; either may be NULL */
    uint64_t body_size;       /* or NB_HTTP_CHUNKED */
    bool asks_first; /* the server gets a moment to refuse, before any of the body is sent */
};

struct nb_http_client {
    struct nb_connection *connection;
    struct nb_http_reply reply;
    uint64_t continue_ns; /* until when the body waits for the server's "100 Continue"; or 0 */
    const uint8_t *piece; /* the part of the body that has yet to go into the buffer */
    size_t piece_size;
    bool has_last_piece;
    bool is_chunked;  /* and its last chunk has yet to go into the buffer */
    bool is_sent;     /* all of the request went out before the server answered */
    bool is_flushing; /* the buffer must not change until all of it has gone, as TLS demands */
    size_t sent, used;
    uint8_t buffer[5 * NB_KIB];
};

/* Starts a request on an open connection. */
NB_MUST_CHECK bool nb_http_client_start(struct nb_http_client *http,
                                        const struct nb_http_request *request, uint64_t now_ns,
                                        struct nb_error *error);

/* Lends the client the next piece of the body: after the start, or whenever it needs one. */
void nb_http_client_give(struct nb_http_client *http, const void *bytes, size_t size, bool is_last);
bool nb_http_client_needs_piece(const struct nb_http_client *http);

/* Done when the reply is complete. Once the server has begun to answer, nothing more is sent. */
enum nb_progress nb_http_client_step(struct nb_http_client *http, uint64_t now_ns,
                                     struct nb_error *error);

/* Between requests: closes a connection that is over. */
void nb_http_client_keep_alive(struct nb_http_client *http);
