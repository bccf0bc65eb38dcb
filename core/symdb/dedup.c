#include "symdb/dedup.h"

#include "base/hash_index.h"

#include <assert.h>

#define FULLEST_PERCENT 85

void nb_seen_init(struct nb_seen *seen, struct nb_arena *arena, uint64_t seed)
{
    uint32_t slots = nb_arena_fit(arena->left, sizeof(*seen->prints) + sizeof(*seen->ids), NB_NONE);
    *seen = (struct nb_seen){.slot_count = slots, .seed = seed};
    seen->prints = nb_arena_take(arena, slots * sizeof(*seen->prints));
    seen->ids = nb_arena_take(arena, slots * sizeof(*seen->ids));
    seen->gauge.capacity = (uint32_t)nb_percent(slots, FULLEST_PERCENT);
}

void nb_seen_clear(struct nb_seen *seen)
{
    memset(seen->prints, 0, seen->slot_count * sizeof(*seen->prints));
    seen->count = 0;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ hash >> 29;
}

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const uint8_t *)bytes + at, NB_MIN(sizeof(word), size - at));
        hash = mix(hash, word);
    }
    return hash;
}

static uint32_t slot_for(const struct nb_seen *seen, uint64_t print)
{
    uint32_t slot = nb_hash_pick((uint32_t)(print >> 32), seen->slot_count);
    while (seen->prints[slot] != 0 && seen->prints[slot] != print)
        slot = slot + 1 == seen->slot_count ? 0 : slot + 1;
    return slot;
}

static uint64_t print_of(const struct nb_seen *seen, uint32_t partition,
                         const struct nb_stored_symbol *symbol)
{
    uint64_t hash = mix(seen->seed, partition << 1 | (symbol->text != NULL));
    hash = symbol->text ? hash_bytes(hash, symbol->text, strlen(symbol->text))
                        : hash_bytes(hash, symbol, offsetof(struct nb_stored_symbol, text));
    return (hash & ~UINT64_C(0xff)) | (partition + 1);
}

uint16_t nb_seen_find(const struct nb_seen *seen, uint32_t partition,
                      const struct nb_stored_symbol *symbol)
{
    uint32_t slot = slot_for(seen, print_of(seen, partition, symbol));
    return seen->prints[slot] ? seen->ids[slot] : 0;
}

uint16_t *nb_seen_intern(struct nb_seen *seen, uint32_t partition,
                         const struct nb_stored_symbol *symbol)
{
    uint64_t print = print_of(seen, partition, symbol);
    uint32_t slot = slot_for(seen, print);
    if (seen->prints[slot] == 0) {
        assert(seen->count < seen->gauge.capacity);
        nb_gauge_note(&seen->gauge, ++seen->count);
        seen->prints[slot] = print;
        seen->ids[slot] = 0;
    }
    return &seen->ids[slot];
}

/* From a free slot on, each entry is taken out, and put back if it is another's. */
void nb_seen_forget(struct nb_seen *seen, uint32_t partition)
{
    uint32_t slot = 0;
    while (seen->prints[slot] != 0)
        slot++;
    for (uint32_t left = seen->slot_count; left > 0; left--) {
        slot = slot + 1 == seen->slot_count ? 0 : slot + 1;
        uint64_t print = seen->prints[slot];
        seen->prints[slot] = 0;
        if ((print & 0xff) == partition + 1) {
            seen->count--;
        } else if (print != 0) {
            uint32_t home = slot_for(seen, print);
            seen->prints[home] = print;
            seen->ids[home] = seen->ids[slot];
        }
    }
}
