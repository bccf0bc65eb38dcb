/* A TLS 1.2 or 1.3 client through Mbed TLS. The caller moves the bytes, and nothing here waits.
 * A session lives on the calling thread's heap, and reads its files anew, so they can be renewed.
 * Errors hold the cause and the remedy, but not the address. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct nb_tls_files {
    const char *ca;                /* NULL for the system's bundle */
    const char *certificate, *key; /* both NULL, or neither */
};

/* Each returns the bytes moved, 0 if it would have to wait, or -1 if the connection is over. */
struct nb_tls_io {
    ssize_t (*send)(int fd, const uint8_t *bytes, size_t size);
    ssize_t (*receive)(int fd, uint8_t *bytes, size_t capacity);
    int fd;
};

enum nb_handshake {
    NB_HANDSHAKE_DONE,
    NB_HANDSHAKE_WANT_READ,
    NB_HANDSHAKE_WANT_WRITE,
    NB_HANDSHAKE_BROKEN,    /* by the link */
    NB_HANDSHAKE_REFUSED,   /* by either side */
    NB_HANDSHAKE_RETRY_1_2, /* also refused, but a session that offers only that may do */
};

struct nb_tls;

/* The heap that this many sessions need, if only one at a time is in its handshake. */
size_t nb_tls_heap_size(size_t sessions);

/* Whether the files can be used. */
NB_MUST_CHECK bool nb_tls_check(const struct nb_tls_files *files, struct nb_error *error);

struct nb_tls_offer {
    const char *host;
    const char *protocol; /* for ALPN */
    bool only_1_2;
};

/* Borrows the files and the strings. NULL on failure. */
struct nb_tls *nb_tls_new(const struct nb_tls_files *files, struct nb_tls_offer offer,
                          struct nb_tls_io io, struct nb_error *error);
void nb_tls_free(struct nb_tls *tls);

enum nb_handshake nb_tls_handshake(struct nb_tls *tls, struct nb_error *error);

/* As in nb_tls_io. After a 0, the next send must start with the same bytes. */
ssize_t nb_tls_send(struct nb_tls *tls, const uint8_t *bytes, size_t size);
ssize_t nb_tls_receive(struct nb_tls *tls, uint8_t *bytes, size_t capacity);

/* Whether a receive can go on with no more from the link. */
bool nb_tls_has_input(struct nb_tls *tls);

/* After a -1: whether that was the peer's refusal, which TLS 1.3 tells after the handshake. */
bool nb_tls_was_refused(const struct nb_tls *tls, struct nb_error *error);
