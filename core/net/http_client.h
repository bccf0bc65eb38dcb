/* Makes HTTP/1.1 requests, one at a time, over a connection that stays open. The caller owns the
 * struct and the connection, and closes the connection after a failure. Errors omit the address. */
#pragma once

#include "net/connection.h"

#define NB_HTTP_PROTOCOL "http/1.1" /* for ALPN */
#define NB_HTTP_CHUNKED UINT64_MAX

struct nb_http_request {
    const char *method;
    const char *path;                                /* appended to the endpoint's path */
    const char *const *fields, *const *extra_fields; /* as for nb_http_add_fields, or NULL */
    uint64_t body_size;                              /* or NB_HTTP_CHUNKED */
    bool expects_continue; /* lets the server refuse before any of the body is sent */
    bool is_whole_path;    /* `path` replaces the endpoint's */
};

struct nb_http_client {
    struct nb_connection *connection;
    struct nb_http_reply reply;
    uint64_t continue_ns; /* when to stop waiting for "100 Continue"; 0 if not waiting */
    const uint8_t *piece; /* the part of the body that has yet to go into the buffer */
    size_t piece_size;
    bool has_last_piece;
    bool is_chunked;  /* cleared once the final, empty chunk is in the buffer */
    bool is_sent;     /* all of the request went out before the server answered */
    bool is_flushing; /* TLS requires that a partly sent buffer does not change */
    size_t sent, used;
    uint8_t buffer[5 * NB_KIB];
};

/* Starts a request on an open connection. */
NB_MUST_CHECK bool nb_http_client_start(struct nb_http_client *http,
                                        const struct nb_http_request *request, uint64_t now_ns,
                                        struct nb_error *error);

/* Borrows the next piece of the body. Call it after the start, or when the client needs one. */
void nb_http_client_feed(struct nb_http_client *http, const void *bytes, size_t size, bool is_last);
bool nb_http_client_needs_piece(const struct nb_http_client *http);

/* Done when the reply is complete. Once the server has begun to answer, nothing more is sent. */
enum nb_progress nb_http_client_step(struct nb_http_client *http, uint64_t now_ns,
                                     struct nb_error *error);

/* Call this between requests. Closes the connection if the server has closed it or sent data. */
void nb_http_client_keep_alive(struct nb_http_client *http);
