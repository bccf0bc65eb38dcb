/* Queues HTTP responses, which libmicrohttpd then owns. Each returns the result for its handler. */
#pragma once

#include "base/base.h"

#include <jansson.h>
#include <microhttpd.h>

/* Replies with status 200, and frees `body`. */
enum MHD_Result nb_reply_json(struct MHD_Connection *connection, json_t *body);

/* Replies with one line of plain text. `text` is cleaned, so it may hold a user's raw bytes. */
enum MHD_Result nb_reply_text(struct MHD_Connection *connection, unsigned status, const char *text);

/* Replies with a file's contents, or with 404 if there is no such file. */
enum MHD_Result nb_reply_file(struct MHD_Connection *connection, const char *path,
                              const char *type);
