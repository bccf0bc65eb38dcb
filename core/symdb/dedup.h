/* A hash table of the symbols that have been written to the open segment, for all its partitions.
 * It lives in an arena, and keeps only a 56-bit fingerprint of each symbol: with 30,000 entries, a
 * new symbol is mistaken for another once in two trillion. */
#pragma once

#include "base/arena.h"
#include "symdb/format/symbol_coder.h"

struct nb_dedup {
    uint64_t *fingerprints; /* the low byte is the partition's index plus one; 0 in a free slot */
    uint16_t *ids;
    uint32_t slot_count, count;
    uint64_t seed;
    struct nb_gauge gauge;
};

/* Takes all of the arena. */
void nb_dedup_init(struct nb_dedup *dedup, struct nb_arena *arena, uint64_t seed);
void nb_dedup_clear(struct nb_dedup *dedup);

/* Returns a hash that can stand for the text in a symbol's numbers. */
uint64_t nb_dedup_hash_text(const struct nb_dedup *dedup, const char *text);

/* Returns the symbol's id, or 0 if the table lacks the symbol. */
uint16_t nb_dedup_find(const struct nb_dedup *dedup, uint32_t partition,
                       const struct nb_stored_symbol *symbol);

/* The symbol must be new, and the table must have room. */
void nb_dedup_add(struct nb_dedup *dedup, uint32_t partition, const struct nb_stored_symbol *symbol,
                  uint16_t id);

void nb_dedup_remove_partition(struct nb_dedup *dedup, uint32_t partition);
