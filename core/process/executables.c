#include "process/executables.h"

#include "base/text.h"
#include "elf/block_cache.h"
#include "elf/describe.h"

#include <string.h>

/* The least room that a window leaves for the next one's files, while it is being reported. */
#define SPARE_ENTRIES 32

void nb_executable_name(const char *path, char *name, size_t capacity)
{
    static const char deleted[] = " (deleted)";
    const char *base = nb_text_basename(path);
    size_t length = strlen(base) - (nb_text_ends_with(base, deleted) ? strlen(deleted) : 0);
    nb_text_clean(base, length, name, capacity);
}

static void close_entry(struct nb_executables *table, struct nb_executable *entry)
{
    nb_close(&entry->elf.fd);
    entry->serial = 0;
    table->count--;
}

static bool is_idle(const struct nb_executable *entry)
{
    return entry->serial != 0 && entry->references == 0 && entry->pins == 0;
}

static bool is_older(const struct nb_executables *table, uint32_t a, uint32_t b)
{
    return table->uses - table->entries[a].last_used > table->uses - table->entries[b].last_used;
}

/* Skips serials in use: they wrap after 2^30 files, within weeks at a thousand execs a second. */
static uint32_t next_serial(struct nb_executables *table)
{
    for (bool is_taken = true; is_taken;) {
        table->last_serial = (table->last_serial + 1) % NB_SERIAL_LIMIT;
        is_taken = table->last_serial == 0;
        for (uint32_t id = 0; id < table->gauge.peak; id++)
            is_taken |= table->entries[id].serial == table->last_serial;
    }
    return table->last_serial;
}

/* Returns an unused entry, closing the oldest idle entry if need be; or NB_NONE. */
static uint32_t take_free_entry(struct nb_executables *table)
{
    uint32_t oldest = NB_NONE;
    for (uint32_t id = 0; id < table->gauge.capacity; id++) {
        const struct nb_executable *entry = &table->entries[id];
        if (entry->serial == 0)
            return id;
        if (is_idle(entry) && (oldest == NB_NONE || is_older(table, id, oldest)))
            oldest = id;
    }
    if (oldest != NB_NONE)
        close_entry(table, &table->entries[oldest]);
    return oldest;
}

static void fill_entry(struct nb_executables *table, uint32_t id, const struct nb_map *map, int fd)
{
    struct nb_executable *entry = &table->entries[id];
    *entry = (struct nb_executable){
        .device = map->device,
        .inode = map->inode,
        .stamp = nb_file_stamp_of(fd),
        .serial = next_serial(table),
        .elf.fd = fd,
    };
    nb_executable_name(map->path, entry->name, sizeof(entry->name));
    nb_gauge_note(&table->gauge, ++table->count);
}

static void keep_open(struct nb_executables *table, uint32_t id)
{
    table->entries[id].references = 1;
    table->entries[id].stays_open = true;
}

void nb_executables_init(struct nb_executables *table, struct nb_arena *arena, size_t size,
                         uint32_t limit)
{
    uint32_t capacity = nb_arena_fit(size, sizeof(*table->entries), NB_MIN(limit, UINT16_MAX - 1));
    *table = (struct nb_executables){
        .entries = nb_arena_take(arena, capacity * sizeof(*table->entries)),
        .gauge.capacity = capacity,
    };
    table->vdso = take_free_entry(table);
    fill_entry(table, table->vdso, &(struct nb_map){.path = "[vdso]"},
               nb_mapped_file_copy_own_vdso());
    keep_open(table, table->vdso);
    table->vdso32 = sizeof(void *) == 4 ? table->vdso : NB_NONE;
}

void nb_executables_deinit(struct nb_executables *table)
{
    for (uint32_t id = 0; id < table->gauge.peak; id++) {
        if (table->entries[id].serial != 0)
            close_entry(table, &table->entries[id]);
    }
}

bool nb_executable_is_intact(const struct nb_executable *executable)
{
    return executable->elf.fd < 0 || nb_file_stamp_matches(executable->elf.fd, &executable->stamp);
}

static void mark_if_rewritten(struct nb_executables *table, struct nb_executable *entry)
{
    if (entry->stale || nb_executable_is_intact(entry))
        return;
    entry->stale = true;
    table->unusable += entry->pins && entry->state == NB_ELF_USABLE;
}

/* Only an open file matches, because only then can its inode number not have been reused. Hard
 * links get an entry each, since a service is named after its program. */
static uint32_t find(struct nb_executables *table, const struct nb_map *map)
{
    char name[sizeof(table->entries->name)];
    nb_executable_name(map->path, name, sizeof(name));
    for (uint32_t id = 0; id < table->gauge.peak; id++) {
        struct nb_executable *entry = &table->entries[id];
        if (entry->inode != map->inode || entry->device != map->device || entry->serial == 0 ||
            entry->elf.fd < 0 || entry->stale || strcmp(entry->name, name) != 0)
            continue;
        mark_if_rewritten(table, entry);
        if (!entry->stale)
            return id;
    }
    return NB_NONE;
}

static uint32_t find_vdso(struct nb_executables *table, uint32_t tid, const struct nb_map *map)
{
    if (map->start > UINT32_MAX)
        return sizeof(void *) == 8 ? table->vdso : NB_NONE;
    if (table->vdso32 != NB_NONE)
        return table->vdso32;
    uint32_t id = take_free_entry(table);
    int fd = id == NB_NONE ? -1 : nb_mapped_file_copy_vdso32(tid, map);
    if (fd >= 0) {
        fill_entry(table, id, map, fd);
        keep_open(table, id);
        table->vdso32 = id;
    }
    return table->vdso32;
}

uint32_t nb_executables_acquire(struct nb_executables *table, uint32_t tid,
                                const struct nb_map *map, uint64_t mapped_ns)
{
    uint32_t id = map->inode == 0 ? find_vdso(table, tid, map) : find(table, map);
    if (id == NB_NONE && map->inode != 0 && (id = take_free_entry(table)) != NB_NONE)
        fill_entry(table, id, map, nb_mapped_file_open(tid, map, mapped_ns));
    if (id != NB_NONE) {
        table->entries[id].references++;
        table->entries[id].last_used = ++table->uses;
    }
    return id;
}

uint32_t nb_executables_adopt(struct nb_executables *table, int fd, const char *name)
{
    uint32_t id = take_free_entry(table);
    if (id == NB_NONE) {
        table->gauge.overflows++;
        nb_close(&fd);
        return NB_NONE;
    }
    fill_entry(table, id, &(struct nb_map){.path = name}, fd);
    keep_open(table, id);
    table->entries[id].state = NB_ELF_UNUSABLE;
    table->entries[id].was_sampled = true;
    return id;
}

bool nb_executable_read(struct nb_executable *entry)
{
    if (entry->state == NB_ELF_UNREAD)
        entry->state = entry->elf.fd >= 0 && nb_elf_read(entry->elf.fd, &entry->elf)
                           ? NB_ELF_USABLE
                           : NB_ELF_UNUSABLE;
    return entry->state == NB_ELF_USABLE;
}

const struct nb_executable *nb_executables_use(struct nb_executables *table, uint32_t id,
                                               uint8_t pin)
{
    struct nb_executable *entry = &table->entries[id];
    if (!entry->was_sampled)
        table->unusable += !nb_executable_read(entry);
    entry->was_sampled = true;
    if (!(entry->pins & pin)) {
        table->pinned++;
        entry->last_used = ++table->uses;
    }
    entry->pins |= pin;
    return entry;
}

uint32_t nb_executables_choose_victim(const struct nb_executables *table)
{
    uint32_t victim = NB_NONE;
    for (uint32_t id = 0; id < table->gauge.peak; id++) {
        const struct nb_executable *entry = &table->entries[id];
        if (entry->serial == 0 || entry->pins || entry->stays_open)
            continue;
        if (victim == NB_NONE || is_older(table, id, victim))
            victim = id;
    }
    return victim;
}

bool nb_executables_are_filling(const struct nb_executables *table)
{
    const uint32_t capacity = table->gauge.capacity;
    return table->pinned > capacity - NB_MIN(capacity / 2, NB_MAX(capacity / 8, SPARE_ENTRIES));
}

void nb_executables_check(struct nb_executables *table)
{
    for (uint32_t id = 0; id < table->gauge.peak; id++) {
        if (table->entries[id].pins)
            mark_if_rewritten(table, &table->entries[id]);
    }
}

void nb_executables_unpin(struct nb_executables *table, uint8_t pins)
{
    for (uint32_t id = 0; id < table->gauge.peak; id++) {
        table->entries[id].pins &= (uint8_t)~pins;
        if (is_idle(&table->entries[id]))
            close_entry(table, &table->entries[id]);
    }
}
