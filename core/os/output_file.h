/* Buffered output that replaces a file atomically: a reader sees the old file or the whole new one.
 * The first error is kept, so only nb_writer_commit needs checking. */
#pragma once

#include "base/error.h"

#include <limits.h>

/* Takes all of the bytes, or sets errno. */
typedef bool nb_send_function(void *context, const void *bytes, size_t size);

struct nb_writer {
    int fd;
    nb_send_function *send; /* in place of the descriptor; or NULL */
    void *context;
    int cause;        /* errno of the first failure */
    const char *name; /* as the user gave it */
    size_t used;
    char buffer[4096];
    char target[PATH_MAX];
    char temporary[PATH_MAX + 32]; /* empty when writing in place */
};

/* A symbolic link is followed. A device or a pipe, such as /dev/stdout, is written in place. */
void nb_writer_open(struct nb_writer *writer, const char *path);
void nb_writer_open_stdout(struct nb_writer *writer);
void nb_writer_open_stderr(struct nb_writer *writer);
void nb_writer_open_sender(struct nb_writer *writer, nb_send_function *send, void *context);

void nb_writer_put(struct nb_writer *writer, const void *bytes, size_t size);
void nb_writer_text(struct nb_writer *writer, const char *text);

/* For at most 255 bytes at a time. */
NB_PRINTF(2, 3) void nb_writer_format(struct nb_writer *writer, const char *format, ...);

/* On failure the old file is left as it was. */
NB_MUST_CHECK bool nb_writer_commit(struct nb_writer *writer, struct nb_error *error);

/* The same, and logs a failure if it `is_news`. */
bool nb_writer_commit_or_log(struct nb_writer *writer, bool is_news);

/* Whether `path` could be written now. Changes nothing. */
NB_MUST_CHECK bool nb_writer_check(struct nb_writer *writer, const char *path,
                                   struct nb_error *error);
