/* An output file that the user asked for. It is replaced atomically, so a reader sees the old file
 * or all of the new file. The first error is kept, so only the commit needs checking. */
#pragma once

#include "base/error.h"
#include "base/writer.h"

#include <limits.h>

struct nb_output_file {
    struct nb_writer writer;
    int fd;
    int cause;        /* errno of the first failure */
    const char *name; /* as the user gave it */
    char buffer[4096];
    char target[PATH_MAX];
    char temporary[PATH_MAX + 32]; /* empty when writing in place */
};

/* Each returns the file's writer. A symbolic link is followed. A device or a pipe, such as
 * /dev/stdout, is written in place. */
struct nb_writer *nb_output_file_open(struct nb_output_file *file, const char *path);
struct nb_writer *nb_output_file_open_stdout(struct nb_output_file *file);
struct nb_writer *nb_output_file_open_stderr(struct nb_output_file *file);

/* On failure the old file is left as it was. */
NB_MUST_CHECK bool nb_output_file_commit(struct nb_output_file *file, struct nb_error *error);

/* Commits the file, and logs a failure if `logs` is set. */
bool nb_output_file_commit_or_log(struct nb_output_file *file, bool logs);

/* Whether `path` could be written now. Changes nothing. */
NB_MUST_CHECK bool nb_output_file_check(struct nb_output_file *file, const char *path,
                                        struct nb_error *error);
