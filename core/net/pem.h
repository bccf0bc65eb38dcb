/* Reads the BEGIN/END sections of a PEM file, one at a time, into the caller's struct. */
#pragma once

#include "os/file.h"

struct nb_pem {
    struct nb_lines lines;
    size_t size;
    uint8_t bytes[4 * NB_KIB]; /* the decoded section; a larger one is skipped */
};

/* Sets errno on failure, for nb_file_strerror. */
NB_MUST_CHECK bool nb_pem_open(struct nb_pem *pem, const char *path);
void nb_pem_close(struct nb_pem *pem);

/* Decodes the next section whose label ends in `kind`. Returns false if there is none. */
NB_MUST_CHECK bool nb_pem_next(struct nb_pem *pem, const char *kind);
