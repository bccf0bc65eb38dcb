/* A small cache of blocks of ELF files, kept in an arena, for a cursor that searches a table. */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "elf/elf.h"

#define NB_BLOCK_SIZE 1024

struct nb_block {
    uint32_t serial; /* the file's; 0 while the block is empty */
    uint32_t size;
    uint64_t number;
    uint8_t bytes[NB_BLOCK_SIZE];
};

/* A direct-mapped cache, for use by one thread. */
struct nb_block_cache {
    struct nb_block *blocks;
    uint32_t count;
};

/* A file's serial is below this. The serials from here on stand for bytes that are in no file. */
#define NB_SERIAL_LIMIT (UINT32_C(1) << 30)

struct nb_cached_file {
    const struct nb_block_cache *blocks;
    const struct nb_elf *elf;
    uint32_t serial; /* identifies the file's contents: never 0, never reused */
};

void nb_block_cache_init(struct nb_block_cache *blocks, struct nb_arena *arena, size_t size);

/* The source keeps a pointer to its argument. */
struct nb_source nb_cached_source(const struct nb_cached_file *file);
