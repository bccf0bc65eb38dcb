/* Lists a folder, like readdir but without the heap. */
#pragma once

#include "base/base.h"

struct nb_directory {
    _Alignas(8) char buffer[NB_KIB];
    size_t next, end;
    int fd;
    bool is_folder; /* the latest entry is a folder, or the file system does not give its type */
};

/* `path` is relative to `folder`, which may be AT_FDCWD. Sets errno on failure. */
NB_MUST_CHECK bool nb_directory_open(struct nb_directory *entries, int folder, const char *path);

/* Returns a name that is valid until the next call, or NULL at the end. Skips "." and "..". */
const char *nb_directory_next(struct nb_directory *entries);

void nb_directory_close(struct nb_directory *entries);
