/* A minimal HTTP/2 client (RFC 9113): one connection, one request at a time.
 * It takes bytes in and gives bytes out; the socket is the caller's. All that a peer can make it
 * hold has a fixed size here. */
#pragma once

#include "net/protocol/hpack.h"

#define NB_H2_HEADER_SIZE 9
#define NB_H2_FRAME_LIMIT 16384 /* the protocol's least; also our limit on a block of headers */

enum nb_h2_state {
    NB_H2_IDLE,
    NB_H2_WAITING,
    NB_H2_ANSWERED,
    NB_H2_REFUSED, /* the peer vouches that it did not act on the request */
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
    bool has_settings;   /* the peer's SETTINGS have come */
    bool going_away;
    uint32_t peer_error; /* from its last RST_STREAM or GOAWAY */
    int64_t send_window;
    int64_t initial_stream_window;
    uint32_t unacknowledged; /* DATA bytes that we have not yet opened the windows for again */

    enum nb_h2_state state;
    uint32_t stream;
    int64_t stream_window;
    struct nb_h2_request request;
    size_t body_sent;
    size_t frames_sent; /* of the body */

    /* The frame that is coming in. Its payload lies behind any unfinished block of headers. */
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

/* Starts a connection: its preface is then waiting in `output`. */
void nb_h2_init(struct nb_h2 *h2);

bool nb_h2_can_request(const struct nb_h2 *h2);
void nb_h2_request(struct nb_h2 *h2, const struct nb_h2_request *request);

/* How many bytes at `output` are to be sent, and how many of them were. */
size_t nb_h2_pending(struct nb_h2 *h2);
void nb_h2_sent(struct nb_h2 *h2, size_t size);

/* Takes the peer's bytes, cut anywhere. */
void nb_h2_receive(struct nb_h2 *h2, const uint8_t *bytes, size_t size);
