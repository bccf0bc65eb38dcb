/* The client's side of HTTP/1.1 (RFC 9112), as bytes in and bytes out. The caller owns the reply's
 * struct, which holds all of the state, so a peer cannot make it grow. */
#pragma once

#include "base/base.h"

#define NB_HTTP_BODY_LIMIT 4096
#define NB_HTTP_NO_DELAY UINT32_MAX

struct nb_http_reply {
    const char *failure; /* why the reply cannot be parsed, or NULL */
    bool is_complete;
    bool got_continue;
    bool is_tunnel; /* the caller sets this after the init if the request was a CONNECT */

    uint32_t status;        /* 0 until a final status (not 1xx) has arrived */
    uint32_t retry_after_s; /* or NB_HTTP_NO_DELAY */
    bool must_close;        /* the connection cannot take another request */
    bool is_gzipped;
    bool is_protobuf;
    size_t body_size; /* a longer body is cut at the limit */
    uint8_t body[NB_HTTP_BODY_LIMIT];

    enum {
        NB_HTTP_STATUS,
        NB_HTTP_HEADER,
        NB_HTTP_BODY,
        NB_HTTP_CHUNK_SIZE,
        NB_HTTP_CHUNK_END,
        NB_HTTP_TRAILER,
    } expected;
    bool is_chunked, has_length;
    uint64_t left; /* bytes of the body or of the current chunk */
    uint64_t received;
    int64_t date_s, retry_date_s;
    size_t line_size;
    char line[128]; /* the start of the current line; the rest is not needed */
};

/* Appends header lines to the request head in `text`, and returns whether they fit. `fields`
 * alternates names and values, and ends in a NULL name. A field with a NULL value is left out. */
NB_MUST_CHECK bool nb_http_add_fields(char *text, size_t capacity, const char *const *fields);

void nb_http_reply_init(struct nb_http_reply *reply);

/* The first parses the peer's bytes, split anywhere. The second reports that the peer closed. */
void nb_http_receive(struct nb_http_reply *reply, const uint8_t *bytes, size_t size);
void nb_http_receive_end(struct nb_http_reply *reply);

/* Whether a retry may succeed. A redirect is assumed to come from a captive portal. */
bool nb_http_is_retryable(uint32_t status);

/* Whether the body looks like HTML, which no receiver or symbol server sends with a success. */
bool nb_http_is_html(const struct nb_http_reply *reply);
