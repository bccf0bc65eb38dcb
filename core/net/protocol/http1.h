/* The client's side of HTTP/1.1 (RFC 9112), as bytes in and bytes out. All that a peer can make it
 * hold has a fixed size here. */
#pragma once

#include "base/base.h"

#define NB_HTTP_BODY_LIMIT 4096
#define NB_HTTP_NO_DELAY UINT32_MAX

struct nb_http_reply {
    const char *failure; /* why it cannot be read, or NULL */
    bool is_complete;
    bool said_continue;
    bool is_tunnel; /* set it after the init if the request was a CONNECT */

    uint32_t status;        /* 0 until a final one has come */
    uint32_t retry_after_s; /* or NB_HTTP_NO_DELAY */
    bool closes;            /* the connection cannot take another request */
    bool is_gzipped;
    bool is_protobuf;
    size_t body_size; /* of what was kept; the rest is not read */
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
    uint64_t left; /* of the body or the chunk */
    uint64_t received;
    int64_t date_s, retry_date_s;
    size_t line_size;
    char line[128]; /* the start of one; we need no more of any */
};

/* `fields` is names and values in turn, ending in NULL; one with a NULL value is left out. Appends
 * them to the head in `text`. False if they do not fit. */
NB_MUST_CHECK bool nb_http_add_fields(char *text, size_t capacity, const char *const *fields);

void nb_http_reply_init(struct nb_http_reply *reply);

/* Takes the peer's bytes, cut anywhere; and the end of the connection. */
void nb_http_receive(struct nb_http_reply *reply, const uint8_t *bytes, size_t size);
void nb_http_receive_end(struct nb_http_reply *reply);

/* Whether another try may fare better. A redirect is taken for a captive portal's. */
bool nb_http_is_passing(uint32_t status);

/* Whether the body is a web page, which none of our servers would send with a success. */
bool nb_http_is_page(const struct nb_http_reply *reply);
