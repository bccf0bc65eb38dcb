/* Decompresses an .xz file as a whole, in the caller's memory.
 *
 * liblzma keeps a dictionary of its own beside the output, which doubles the memory. Here the
 * output is the dictionary. Only the LZMA2 filter is known, which is all that xz uses
 * by default. */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"

/* Returns a cursor over the output, which lies in `memory`. The cursor has failed if the input is
 * malformed or does not fit. Beside the output, xz's default settings take 16 KiB. */
struct nb_cursor nb_xz_decompress(struct nb_cursor *input, struct nb_arena memory);
