/* HPACK (RFC 7541): a full decoder in the caller's struct, and an encoder that keeps no state. */
#pragma once

#include "base/base.h"

/* The dynamic table's size in bytes. This is the protocol's default, which we never change. */
#define NB_HPACK_TABLE_SIZE 4096

/* The strings have no terminator. A field that is larger than the table is truncated. */
struct nb_header {
    const char *name;
    size_t name_size;
    const char *value;
    size_t value_size;
};

typedef void nb_header_handler(void *context, const struct nb_header *header);

struct nb_hpack {
    uint32_t limit; /* the table's size, as the peer last set it */
    uint32_t count;
    uint32_t used; /* bytes of `text` */
    struct {
        uint16_t name_size, value_size;
    } entries[NB_HPACK_TABLE_SIZE / 32]; /* newest first, as in `text` */
    char text[NB_HPACK_TABLE_SIZE];
    char field[NB_HPACK_TABLE_SIZE]; /* the field that is being decoded */
};

void nb_hpack_init(struct nb_hpack *hpack);

/* Decodes one header block. `handle` may be NULL. After a failure, the connection must close. */
NB_MUST_CHECK bool nb_hpack_decode(struct nb_hpack *hpack, const uint8_t *block, size_t size,
                                   nb_header_handler *handle, void *context);

/* `fields` alternates names and values, and ends in NULL. Returns the size, or 0 if too large. */
size_t nb_hpack_encode(const char *const *fields, uint8_t *block, size_t capacity);

bool nb_header_is(const struct nb_header *header, const char *name);
