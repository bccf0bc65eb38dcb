/* Parses the head of an HTTP/1 request into the caller's struct, and checks its Host and token.
 * Only GET and HEAD are allowed, so there is never a body to read. */
#pragma once

#include "base/base.h"

#define NB_REQUEST_HEAD_LIMIT (16 * NB_KIB)
#define NB_REQUEST_LINE_SIZE (2 * NB_KIB)

#define NB_HOST_LIMIT 8

/* The Host header must be in `hosts`, to stop DNS rebinding. An IP address or localhost is always
 * allowed, since a page on another site can only reach us under a name that it controls. */
struct nb_access_rules {
    const char *token;                    /* or NULL */
    const char *hosts[NB_HOST_LIMIT + 2]; /* ends in NULL; NAME also allows NAME.local */
};

struct nb_request {
    const struct nb_access_rules *access_rules;
    uint16_t status;    /* 0 while parsing; 200 if the request is accepted */
    const char *reason; /* why the request is refused */
    bool is_head, is_http10, accepts_gzip;
    char target[NB_REQUEST_LINE_SIZE];

    bool has_host, has_token;
    uint32_t head_size, line_size;
    char line[NB_REQUEST_LINE_SIZE];
};

void nb_request_init(struct nb_request *request, const struct nb_access_rules *access_rules);
void nb_request_feed(struct nb_request *request, const char *bytes, size_t size);

/* The length of the target, without its query. */
size_t nb_request_path_size(const struct nb_request *request);
bool nb_request_is_for(const struct nb_request *request, const char *path);

/* Decodes a query parameter. If it is absent or empty, stores "" and returns false. */
bool nb_request_parameter(const struct nb_request *request, const char *name, char *value,
                          size_t capacity);
