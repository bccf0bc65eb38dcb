/* Reads a Go program's .gopclntab, which survives stripping, and gives each function's name and the
 * size of its frame. Needs Go 1.16 or later. The table is read through the caller's cursor. */
#pragma once

#include "base/cursor.h"

/* These bits are set in the first four bytes of every version's table. */
#define NB_GO_MAGIC_BITS 0xfffffff0U

struct nb_go_table {
    struct nb_cursor *cursor;
    uint8_t version; /* the first with this layout: 16, 18 or 20 */
    uint8_t word_size, instruction_unit;
    uint64_t count;
    uint64_t origin;                   /* the address that the functions' starts count from */
    uint64_t names, values, functions; /* offsets of the table's parts */
};

struct nb_go_function {
    uint64_t start, end;
    const struct nb_go_table *table;
    uint64_t record; /* the offset of its record, past the first field */
};

/* `cursor` covers the table. `text` is where Go's code starts, for a table that does not say. */
NB_MUST_CHECK bool nb_gopclntab_open(struct nb_go_table *table, struct nb_cursor *cursor,
                                     uint64_t text);

/* Whether the functions' addresses are known. */
static inline bool nb_gopclntab_is_placed(const struct nb_go_table *table)
{
    return table->version == 16 || table->origin != 0;
}

/* Opens the table, and lists its functions in the order of their addresses. */
void nb_gopclntab_each(struct nb_cursor cursor, uint64_t text,
                       void (*visit)(void *context, const struct nb_go_function *function),
                       void *context);

NB_MUST_CHECK bool nb_gopclntab_find(const struct nb_go_table *table, uint64_t address,
                                     struct nb_go_function *function);

/* Returns the offset of the function's null-terminated name, or 0. This is a separate call because
 * it seeks far away, which costs a read. */
uint64_t nb_gopclntab_name(const struct nb_go_function *function);

/* A function's frame at one instruction. */
struct nb_go_frame {
    int32_t size;        /* how far sp is below where it was at the function's entry, in bytes */
    uint64_t start, end; /* the addresses at which that holds */
    bool is_special;     /* the runtime treats the function in a way of its own */
    bool writes_sp; /* it may be on another stack, so that `size` does not lead to its caller */
};

NB_MUST_CHECK bool nb_gopclntab_frame(const struct nb_go_function *function, uint64_t address,
                                      struct nb_go_frame *frame);
