/* The reply to one request. Its body streams through a writer, and the connection ends with it.
 * A client that does not take it in time is cut off. */
#pragma once

#include "base/error.h"
#include "base/writer.h"
#include "web/request.h"

struct nb_response {
    const struct nb_request *request;
    int fd;
    int stop_fd;           /* readable when the server is to end */
    uint64_t wait_left_ns; /* that is left for waiting on the client */
    uint16_t status;
    struct nb_writer writer; /* it fails once the client is lost */
    uint8_t buffer[4 * NB_KIB];
};

void nb_response_init(struct nb_response *response, const struct nb_request *request, int fd,
                      int stop_fd);

/* Sends the head. `fields` are further lines of it, or "". Returns whether a body is wanted. */
bool nb_response_begin(struct nb_response *response, uint16_t status, const char *media_type,
                       const char *fields);

/* A whole reply, with a line of text. */
void nb_response_refuse(struct nb_response *response, uint16_t status, const char *reason);

/* For long work: whether anybody still waits for it. */
bool nb_response_has_client(struct nb_response *response);

/* False if the client did not get it all. */
bool nb_response_end(struct nb_response *response);
