/* The two ids by which receivers and symbol servers know an executable. */
#pragma once

#include "base/base.h"

#define NB_HTLHASH_SIZE 16
#define NB_HTLHASH_URL_SIZE 23
#define NB_BUILD_ID_LIMIT 64

/* A hash of a file's head, tail and length. Stripping changes it. */
struct nb_htlhash {
    uint8_t bytes[NB_HTLHASH_SIZE];
};

/* The GNU build id, which the linker wrote into the file. Stripping leaves it alone. */
struct nb_build_id {
    uint8_t size; /* 0 if there is none */
    uint8_t bytes[NB_BUILD_ID_LIMIT];
};

/* Hashes any regular file. Sets errno on failure. */
NB_MUST_CHECK bool nb_htlhash_of(int fd, struct nb_htlhash *hash);

/* These convert a hash to and from unpadded, URL-safe base64. */
void nb_htlhash_for_url(const struct nb_htlhash *hash, char text[NB_HTLHASH_URL_SIZE]);
NB_MUST_CHECK bool nb_htlhash_from_url(const char *text, struct nb_htlhash *hash);

NB_MUST_CHECK bool nb_build_id_from_hex(const char *text, struct nb_build_id *id);

/* Reads the build id of an ELF file of either class and either byte order. */
struct nb_build_id nb_build_id_of(int fd);
