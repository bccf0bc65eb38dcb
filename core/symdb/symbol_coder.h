/* A partition's strings, mappings, functions, locations and nodes of the stack tree. All are
 * symbols, numbered from 1 in one sequence, and each refers only to earlier ones. */
#pragma once

#include "symdb/record.h"

#define NB_SYMBOL_REFERENCES 3

/*            references                     numbers
 * mapping    name, htlhash, build id        start, size, offset in the file
 * function   name, mapping                  nb_function_kind
 * location   function                       offset from the mapping's start
 * node       caller, location
 * task       thread, executable, container  pid, tid
 *
 * A reference to 0 is to the empty string, no mapping, or no caller. */
struct nb_stored_symbol {
    uint16_t kind; /* an nb_record_kind */
    uint16_t references[NB_SYMBOL_REFERENCES];
    uint64_t numbers[3];
    const char *text; /* of a string */
};

/* What one record's symbols are coded against. It starts as zero, but for `id`. */
struct nb_symbol_coder {
    uint32_t id; /* of the next */
    uint16_t greatest[NB_SYMBOL_REFERENCES];
};

/* It takes at most this. */
#define NB_STORED_SYMBOL_SIZE NB_NAME_SIZE

void nb_symbol_put(struct nb_symbol_coder *coder, const struct nb_stored_symbol *symbol,
                   struct nb_pen *out);

/* Its text lies in the cursor's bytes. */
struct nb_stored_symbol nb_symbol_take(struct nb_symbol_coder *coder, enum nb_record_kind kind,
                                       struct nb_cursor *cursor);
