#include "symdb/dedup.h"

#include "base/hash_index.h"

#include <assert.h>

#define LOAD_LIMIT_PERCENT 85

void nb_dedup_init(struct nb_dedup *dedup, struct nb_arena *arena, uint64_t seed)
{
    uint32_t slots =
        nb_arena_fit(arena->left, sizeof(*dedup->fingerprints) + sizeof(*dedup->ids), NB_NONE);
    *dedup = (struct nb_dedup){.slot_count = slots, .seed = seed};
    dedup->fingerprints = nb_arena_take(arena, slots * sizeof(*dedup->fingerprints));
    dedup->ids = nb_arena_take(arena, slots * sizeof(*dedup->ids));
    dedup->gauge.capacity = (uint32_t)nb_percent(slots, LOAD_LIMIT_PERCENT);
}

void nb_dedup_clear(struct nb_dedup *dedup)
{
    memset(dedup->fingerprints, 0, dedup->slot_count * sizeof(*dedup->fingerprints));
    dedup->count = 0;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ hash >> 29;
}

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t))
        hash = mix(hash,
                   nb_little_endian((const uint8_t *)bytes + at, NB_MIN(sizeof(hash), size - at)));
    return hash;
}

uint64_t nb_dedup_hash_text(const struct nb_dedup *dedup, const char *text)
{
    return hash_bytes(dedup->seed, text, strlen(text));
}

static uint32_t slot_for(const struct nb_dedup *dedup, uint64_t fingerprint)
{
    uint32_t slot = nb_hash_pick((uint32_t)(fingerprint >> 32), dedup->slot_count);
    while (dedup->fingerprints[slot] != 0 && dedup->fingerprints[slot] != fingerprint)
        slot = slot + 1 == dedup->slot_count ? 0 : slot + 1;
    return slot;
}

static uint64_t fingerprint_of(const struct nb_dedup *dedup, uint32_t partition,
                               const struct nb_stored_symbol *symbol)
{
    uint64_t hash = mix(dedup->seed, partition << 1 | (symbol->text != NULL));
    hash = symbol->text
               ? hash_bytes(hash, symbol->text, strlen(symbol->text))
               : hash_bytes(hash, symbol,
                            offsetof(struct nb_stored_symbol, kind) + sizeof(symbol->kind));
    return (hash & ~UINT64_C(0xff)) | (partition + 1);
}

uint16_t nb_dedup_find(const struct nb_dedup *dedup, uint32_t partition,
                       const struct nb_stored_symbol *symbol)
{
    uint32_t slot = slot_for(dedup, fingerprint_of(dedup, partition, symbol));
    return dedup->fingerprints[slot] ? dedup->ids[slot] : 0;
}

void nb_dedup_add(struct nb_dedup *dedup, uint32_t partition, const struct nb_stored_symbol *symbol,
                  uint16_t id)
{
    uint64_t fingerprint = fingerprint_of(dedup, partition, symbol);
    uint32_t slot = slot_for(dedup, fingerprint);
    assert(dedup->fingerprints[slot] == 0 && dedup->count < dedup->gauge.capacity);
    nb_gauge_note(&dedup->gauge, ++dedup->count);
    dedup->fingerprints[slot] = fingerprint;
    dedup->ids[slot] = id;
}

/* Starting at a free slot, removes every entry, and inserts those of other partitions again. */
void nb_dedup_remove_partition(struct nb_dedup *dedup, uint32_t partition)
{
    uint32_t slot = 0;
    while (dedup->fingerprints[slot] != 0)
        slot++;
    for (uint32_t left = dedup->slot_count; left > 0; left--) {
        slot = slot + 1 == dedup->slot_count ? 0 : slot + 1;
        uint64_t fingerprint = dedup->fingerprints[slot];
        dedup->fingerprints[slot] = 0;
        if ((fingerprint & 0xff) == partition + 1) {
            dedup->count--;
        } else if (fingerprint != 0) {
            uint32_t home = slot_for(dedup, fingerprint);
            dedup->fingerprints[home] = fingerprint;
            dedup->ids[home] = dedup->ids[slot];
        }
    }
}
