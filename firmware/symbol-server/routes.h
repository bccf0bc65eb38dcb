/* What each request gets. These are libmicrohttpd's callbacks, with a struct nb_routes for context.
 */
#pragma once

#include "upload.h"

struct nb_routes {
    struct nb_uploads uploads;
    const char *token; /* that uploads must carry; or NULL */
};

enum MHD_Result nb_routes_handle(void *context, struct MHD_Connection *connection, const char *url,
                                 const char *method, const char *version, const char *bytes,
                                 size_t *size, void **request);

void nb_routes_end(void *context, struct MHD_Connection *connection, void **request,
                   enum MHD_RequestTerminationCode why);
