/* Sends the response to one request. The body streams through a writer, and the connection then
 * ends. Sending waits for the client, and cuts off a slow one. The caller owns the struct. */
#pragma once

#include "base/error.h"
#include "base/writer.h"
#include "web/request.h"

struct nb_response {
    const struct nb_request *request;
    int fd;
    int stop_fd;           /* readable when the server must stop */
    uint64_t wait_left_ns; /* how much longer we will wait for the client in all */
    uint16_t status;
    struct nb_writer writer; /* fails once the client is gone */
    uint8_t buffer[4 * NB_KIB];
};

void nb_response_init(struct nb_response *response, const struct nb_request *request, int fd,
                      int stop_fd);

/* Sends the head. `fields` is extra header lines, or "". Returns whether to write a body. */
bool nb_response_begin(struct nb_response *response, uint16_t status, const char *media_type,
                       const char *fields);

/* Sends an error response, with `reason` as its one line of text. */
void nb_response_refuse(struct nb_response *response, uint16_t status, const char *reason);

/* Returns false once the client has gone or the server must stop. Long work should check this. */
bool nb_response_has_client(struct nb_response *response);

/* Finishes the response. Returns false if any of it could not be sent. */
bool nb_response_end(struct nb_response *response);
