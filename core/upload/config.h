/* Where symbols are uploaded to, and what may leave the device. The strings are borrowed. */
#pragma once

#include "net/endpoint.h"

enum nb_upload_mode {
    NB_UPLOAD_AUTO,
    NB_UPLOAD_SYMBOLS,
    NB_UPLOAD_BINARY,
    NB_UPLOAD_NONE,
};

struct nb_upload_config {
    bool is_enabled;
    struct nb_route server;
    enum nb_upload_mode mode;
    const char *authorization; /* the value of the Authorization header, or NULL */
};
