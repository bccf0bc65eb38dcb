/* Writes and parses the payload of a record of symbols, in the caller's buffers. A partition's
 * strings, mappings, functions, locations, nodes and tasks are all called symbols. They are
 * numbered from 1 in one sequence, and each symbol refers only to earlier symbols. */
#pragma once

#include "symdb/format/record.h"

#define NB_SYMBOL_REFERENCES 4
#define NB_SYMBOL_NUMBERS 3

/*            references                               numbers
 * mapping    name, htlhash, build id                  start, size, offset in the file
 * function   name, mapping, source file               nb_function_kind
 * location   function                                 offset from the mapping's start, line
 * node       caller, location
 * task       script, thread, executable, container    pid, tid
 *
 * A reference to 0 is to the empty string, no mapping, or no caller. A record may leave out the
 * last fields of its symbols, which then read as 0. */
struct nb_stored_symbol {
    uint64_t numbers[NB_SYMBOL_NUMBERS];
    uint16_t references[NB_SYMBOL_REFERENCES];
    uint16_t kind;    /* an nb_record_kind */
    const char *text; /* only for a string */
};

/* The state that a record's next symbol is coded against. Start it zeroed, except for `id`. */
struct nb_symbol_coder {
    uint32_t id; /* the next symbol's id */
    uint16_t greatest[NB_SYMBOL_REFERENCES];
};

/* The most bytes that one symbol takes. */
#define NB_STORED_SYMBOL_SIZE NB_NAME_SIZE

void nb_symbol_put(struct nb_symbol_coder *coder, const struct nb_record *record,
                   const struct nb_stored_symbol *symbol, struct nb_writer *out);

/* The `text` of a string points into the cursor's bytes. */
struct nb_stored_symbol nb_symbol_parse(struct nb_symbol_coder *coder,
                                        const struct nb_record *record, struct nb_cursor *cursor);
