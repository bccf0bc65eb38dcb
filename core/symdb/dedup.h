/* The symbols that the open segment has, for all its partitions together, in fixed memory.
 * Only a 56-bit fingerprint of each is kept: in a table of 30,000, a new symbol is mistaken for
 * another once in two trillion. */
#pragma once

#include "base/arena.h"
#include "symdb/format/symbol_coder.h"

struct nb_dedup {
    uint64_t *fingerprints; /* with the partition, plus one, in the low byte; 0 if free */
    uint16_t *ids;
    uint32_t slot_count, count;
    uint64_t seed;
    struct nb_gauge gauge;
};

/* Takes all of the arena. */
void nb_dedup_init(struct nb_dedup *dedup, struct nb_arena *arena, uint64_t seed);
void nb_dedup_clear(struct nb_dedup *dedup);

/* The symbol's id, or 0. */
uint16_t nb_dedup_find(const struct nb_dedup *dedup, uint32_t partition,
                       const struct nb_stored_symbol *symbol);

/* The symbol must be new, and the table must have room. */
void nb_dedup_add(struct nb_dedup *dedup, uint32_t partition, const struct nb_stored_symbol *symbol,
                  uint16_t id);

void nb_dedup_remove_partition(struct nb_dedup *dedup, uint32_t partition);
