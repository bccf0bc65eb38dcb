/* A non-blocking TLS 1.2 or 1.3 client on Mbed TLS. The caller supplies the I/O functions. A
 * session lives on the calling thread's heap. Each session reads the certificate files again, so
 * they can be renewed during a run. Errors do not name the server. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct nb_tls_files {
    const char *ca;                /* NULL for the system's bundle */
    const char *certificate, *key; /* both NULL, or neither */
};

/* Each returns the number of bytes moved, 0 if it would have to wait, or -1 if disconnected. */
struct nb_tls_io {
    ssize_t (*send)(int fd, const uint8_t *bytes, size_t size);
    ssize_t (*receive)(int fd, uint8_t *bytes, size_t capacity);
    int fd;
};

enum nb_handshake {
    NB_HANDSHAKE_DONE,
    NB_HANDSHAKE_WANT_READ,
    NB_HANDSHAKE_WANT_WRITE,
    NB_HANDSHAKE_BROKEN,    /* the connection was lost */
    NB_HANDSHAKE_REFUSED,   /* by either side */
    NB_HANDSHAKE_RETRY_1_2, /* also refused, but offering only TLS 1.2 may work */
};

struct nb_tls;

/* Returns the heap bytes for this many sessions, if only one at a time is in its handshake. */
size_t nb_tls_heap_size(size_t sessions);

/* Checks that the files can be read and parsed, and that the key matches the certificate. */
NB_MUST_CHECK bool nb_tls_check(const struct nb_tls_files *files, struct nb_error *error);

struct nb_tls_offer {
    const char *host;
    const char *protocol; /* for ALPN */
    bool only_1_2;
};

/* Borrows the files and the strings. Returns NULL on failure. */
struct nb_tls *nb_tls_new(const struct nb_tls_files *files, struct nb_tls_offer offer,
                          struct nb_tls_io io, struct nb_error *error);
void nb_tls_free(struct nb_tls *tls);

enum nb_handshake nb_tls_handshake(struct nb_tls *tls, struct nb_error *error);

/* The results are as in nb_tls_io. After a 0, the next send must start with the same bytes. */
ssize_t nb_tls_send(struct nb_tls *tls, const uint8_t *bytes, size_t size);
ssize_t nb_tls_receive(struct nb_tls *tls, uint8_t *bytes, size_t capacity);

/* Whether the session holds unread input, which polling the socket would not show. */
bool nb_tls_has_input(struct nb_tls *tls);

/* After a receive has returned -1, tells whether the peer sent a fatal alert, and explains the
 * alert in `error`. In TLS 1.3, a server refuses a client certificate only after the handshake. */
bool nb_tls_was_refused(const struct nb_tls *tls, struct nb_error *error);
