/* Where symbols are uploaded to, and what may leave the device. The strings are borrowed. */
#pragma once

#include "net/endpoint.h"

enum nb_upload_mode {
    NB_UPLOAD_AUTO,
    NB_UPLOAD_SYMBOLS,
    NB_UPLOAD_BINARY,
    NB_UPLOAD_NONE,
};

/* Reads a secret again from the file that it came from, into the settings that hold it. Returns
 * whether it has changed. Only the reporter's thread may call it. */
struct nb_secret_reader {
    bool (*reread)(void *context); /* NULL if the secret cannot change */
    void *context;
};

static inline bool nb_secret_reread(struct nb_secret_reader reader)
{
    return reader.reread && reader.reread(reader.context);
}

struct nb_upload_config {
    bool is_enabled;
    struct nb_route server;
    enum nb_upload_mode mode;
    const char *authorization; /* the value of the Authorization header, or NULL */
    struct nb_secret_reader token_reader;
};
