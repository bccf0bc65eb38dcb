/* The blocks of a PEM file, one at a time. Text between them is passed over. */
#pragma once

#include "os/file.h"

struct nb_pem {
    struct nb_lines lines;
    size_t size;
    uint8_t bytes[4 * NB_KIB]; /* a larger block is passed over */
};

/* Sets errno on failure, for nb_file_strerror. */
NB_MUST_CHECK bool nb_pem_open(struct nb_pem *pem, const char *path);
void nb_pem_close(struct nb_pem *pem);

/* Decodes the next block whose label ends in `kind`. False if there is none. */
NB_MUST_CHECK bool nb_pem_next(struct nb_pem *pem, const char *kind);
