/* The control socket, through which a running agent is asked and told things. Only its owner and
 * root are served.
 *
 * A request is one line. The reply is a line with 0 or 1, as an exit status, and then text until
 * the socket is closed. The agent's side never waits. The caller owns the struct. */
#pragma once

#include "base/error.h"
#include "base/writer.h"

#define NB_SERVICE_CONTROL_PATH "/run/nanobee/control"
#define NB_REQUEST_SIZE 272
#define NB_CONTROL_FILES 32 /* descriptors, with those of the clients that wait for a reply */

struct nb_control {
    const char *path; /* borrowed; NULL unless the socket is ours to remove */
    int poll_fd;      /* readable when nb_control_next has something to do; -1 without a socket */
    int listener;
    uint32_t accepted; /* it wraps */
    int clients[8];    /* whose requests have not yet arrived; the oldest gives way to a new one */
};

#define NB_NO_CONTROL                                                                              \
    {                                                                                              \
        .poll_fd = -1, .listener = -1                                                              \
    }

/* Replaces a socket that nobody listens on. Needs nb_control_deinit even if it fails. */
NB_MUST_CHECK bool nb_control_init(struct nb_control *control, const char *path,
                                   struct nb_error *error);
void nb_control_deinit(struct nb_control *control);

/* Stores a request without its newline, and returns its client; or -1 if there is none for now. */
int nb_control_next(struct nb_control *control, char request[NB_REQUEST_SIZE]);

struct nb_reply {
    int fd;
    struct nb_writer writer;
    char buffer[NB_KIB];
};

/* Any thread may reply. The end closes the client. */
struct nb_writer *nb_reply_begin(struct nb_reply *reply, int client, bool has_succeeded);
void nb_reply_end(struct nb_reply *reply);

/* A whole reply of one line. It does nothing if `client` is -1. */
NB_PRINTF(3, 4) void nb_reply_line(int client, bool has_succeeded, const char *format, ...);

/* The client's side. Sends a request, and waits for the reply's text. If the agent says that it has
 * failed, that text is the error. */
NB_MUST_CHECK bool nb_control_ask(const char *path, const char *request, char *text,
                                  size_t capacity, struct nb_error *error);
