/* Helpers for descriptors, and for reading files through small buffers that the caller owns. */
#pragma once

#include "base/base.h"

/* Closes `*fd` if it is open, and sets it to -1. Leaves errno alone. */
void nb_close(int *fd);

/* Opens a regular file for reading, and refuses a pipe or a device before opening it. `flags` may
 * hold O_NOFOLLOW. On failure returns -1 and sets errno, which nb_file_strerror explains. */
int nb_file_open_regular(int folder, const char *path, int flags);
const char *nb_file_strerror(int cause);

/* Calls pread. Returns the number of bytes read; 0 at the end or on an error. */
size_t nb_file_read_at(int fd, uint64_t offset, void *buffer, size_t size);

/* Writes all the bytes to a regular file or a blocking descriptor. Sets errno on failure. */
NB_MUST_CHECK bool nb_file_write(int fd, const void *bytes, size_t size);

/* Reads a text file a line at a time. */
struct nb_lines {
    int fd;
    size_t start, end;
    char buffer[4352]; /* fits PATH_MAX and 256 bytes of columns; a longer line is skipped */
};

/* Sets errno on failure. */
NB_MUST_CHECK NB_PRINTF(2, 3) bool nb_lines_open(struct nb_lines *lines, const char *path_format,
                                                 ...);

/* The next line without its newline, valid until the next call; NULL after the last. */
char *nb_lines_next(struct nb_lines *lines);

void nb_lines_close(struct nb_lines *lines);
