/* Decodes HPACK's Huffman code (RFC 7541, appendix B) into the caller's buffer. */
#pragma once

#include "base/base.h"

/* Stores what fits in `capacity`, and the full length in `*length`. False on malformed input. */
NB_MUST_CHECK bool nb_huffman_decode(const uint8_t *bytes, size_t size, char *text, size_t capacity,
                                     size_t *length);
