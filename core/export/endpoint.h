/* A receiver's address. */
#pragma once

#include "base/error.h"

struct nb_endpoint {
    char host[256]; /* an IPv6 address has no brackets here */
    char port[6];
    char authority[266];
};

/* Reads HOST, HOST:PORT or [IPV6]:PORT, with or without http://. The port defaults to 4317. */
NB_MUST_CHECK bool nb_endpoint_parse(const char *text, struct nb_endpoint *endpoint,
                                     struct nb_error *error);
