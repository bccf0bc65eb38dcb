/* Answers to a request. Each returns what libmicrohttpd wants its handler to. */
#pragma once

#include "base/base.h"

#include <jansson.h>
#include <microhttpd.h>

/* Takes over `body`. */
enum MHD_Result nb_reply_json(struct MHD_Connection *connection, json_t *body);

/* One line of plain text; users' bytes may be passed as they are. */
enum MHD_Result nb_reply_text(struct MHD_Connection *connection, unsigned status, const char *text);

/* 404 if there is no such file. */
enum MHD_Result nb_reply_file(struct MHD_Connection *connection, const char *path,
                              const char *type);
