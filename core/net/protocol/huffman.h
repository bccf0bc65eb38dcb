/* HPACK's Huffman code (RFC 7541, appendix B). */
#pragma once

#include "base/base.h"

/* Stores what fits in `capacity`, and counts all of it in `*length`. False if it is malformed. */
NB_MUST_CHECK bool nb_huffman_decode(const uint8_t *bytes, size_t size, char *text, size_t capacity,
                                     size_t *length);
