/* A minimal HTTP/2 client (RFC 9113): one connection, one request at a time. It takes bytes in and
 * gives bytes out. The caller owns the socket and the struct, which holds all of the state. */
#pragma once

#include "net/protocol/hpack.h"

#define NB_H2_HEADER_SIZE 9
#define NB_H2_FRAME_LIMIT 16384 /* bytes, the RFC's minimum; also our limit on a header block */

enum nb_h2_state {
    NB_H2_IDLE,
    NB_H2_WAITING,
    NB_H2_ANSWERED,
    NB_H2_REFUSED, /* the peer guarantees that it did not act on the request */
    NB_H2_RESET,
};

struct nb_h2_request {
    const char *const *fields; /* as for nb_hpack_encode */
    const uint8_t *body;       /* borrowed while the state is NB_H2_WAITING */
    size_t body_size;
    nb_header_handler *on_header; /* for trailers too */
    void (*on_data)(void *context, const uint8_t *bytes, size_t size);
    void *context;
};

struct nb_h2 {
    const char *failure; /* why the connection is unusable, or NULL */
    bool has_settings;   /* the peer's first SETTINGS frame has arrived */
    bool going_away;
    uint32_t peer_error; /* the code of the last RST_STREAM or GOAWAY */
    int64_t send_window;
    int64_t initial_stream_window;
    uint32_t unacknowledged; /* DATA bytes received since our last WINDOW_UPDATE */

    enum nb_h2_state state;
    uint32_t stream;
    int64_t stream_window;
    struct nb_h2_request request;
    size_t body_sent;
    size_t frames_sent; /* DATA frames of this request */

    /* The incoming frame. In `input`, its payload follows any unfinished header block. */
    uint8_t header[NB_H2_HEADER_SIZE];
    size_t received;
    size_t block_size;
    uint32_t block_stream; /* 0 unless a CONTINUATION is due */
    bool block_ends_stream;
    uint8_t input[NB_H2_FRAME_LIMIT];

    size_t output_size;
    uint8_t output[6 * 1024];
    struct nb_hpack hpack;
};

/* Resets the state for a new connection, and puts the client's preface in `output`. */
void nb_h2_init(struct nb_h2 *h2);

bool nb_h2_can_request(const struct nb_h2 *h2);
void nb_h2_request(struct nb_h2 *h2, const struct nb_h2_request *request);

/* nb_h2_pending refills `output` and returns its size. nb_h2_sent removes the bytes sent. */
size_t nb_h2_pending(struct nb_h2 *h2);
void nb_h2_sent(struct nb_h2 *h2, size_t size);

/* Parses bytes from the peer, which may be split anywhere. */
void nb_h2_receive(struct nb_h2 *h2, const uint8_t *bytes, size_t size);
