/* The symbol server's HTTP routes. The functions are libmicrohttpd's callbacks, and their context
 * is a struct nb_routes that the caller owns. */
#pragma once

#include "upload.h"

struct nb_routes {
    struct nb_uploads uploads;
    const char *token; /* the bearer token that uploads must carry; or NULL */
};

enum MHD_Result nb_routes_handle(void *context, struct MHD_Connection *connection, const char *url,
                                 const char *method, const char *version, const char *bytes,
                                 size_t *size, void **request);

void nb_routes_end(void *context, struct MHD_Connection *connection, void **request,
                   enum MHD_RequestTerminationCode why);
