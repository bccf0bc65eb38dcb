#include "process/archived_mappings.h"

#include "base/text.h"
#include "os/clock.h"

#include <inttypes.h>
#include <stdio.h>

#define UNIT (4 * NB_KIB) /* every page's size is a multiple of this */
#define SIZE_BITS 20
#define MAPPINGS_PERCENT 58
#define MAPPING_LIMIT INT16_MAX
#define FILE_LIMIT 4096
#define FILE_TEXT_SIZE 320

struct __attribute__((packed)) nb_archived_mapping {
    uint64_t start : 40, size : SIZE_BITS, offset : SIZE_BITS; /* in units */
    uint16_t file;
};

void nb_archived_mappings_init(struct nb_archived_mappings *archive, struct nb_arena *arena,
                               struct nb_file_visitor visitor)
{
    *archive = (struct nb_archived_mappings){.visitor = visitor};
    archive->gauge.capacity = nb_arena_fit(nb_percent(arena->left, MAPPINGS_PERCENT),
                                           sizeof(*archive->entries), MAPPING_LIMIT);
    archive->entries = nb_arena_take(arena, archive->gauge.capacity * sizeof(*archive->entries));
    nb_string_set_init(&archive->files, arena, arena->left, FILE_LIMIT, 48);
}

static bool add_mapping(struct nb_archived_mappings *archive, const struct nb_map *map)
{
    char text[FILE_TEXT_SIZE];
    const int length = snprintf(text, sizeof(text), "%" PRIx64 " %" PRIx64 " %s", map->device,
                                map->inode, map->path);
    const bool fits = archive->count < archive->gauge.capacity && (size_t)length < sizeof(text) &&
                      ((map->end - map->start) | map->offset) / UNIT >> SIZE_BITS == 0;
    const uint32_t file = fits ? nb_string_set_intern(&archive->files, text) : NB_NONE;
    if (file == NB_NONE)
        return false;
    archive->entries[archive->count++] = (struct nb_archived_mapping){
        map->start / UNIT, (map->end - map->start) / UNIT, map->offset / UNIT, (uint16_t)file};
    nb_gauge_note(&archive->gauge, archive->count);
    return true;
}

struct nb_mapping_run nb_archived_mappings_add(struct nb_archived_mappings *archive, uint32_t pid)
{
    const uint32_t first = archive->count;
    struct nb_lines lines;
    if (!archive->visitor.visit || !nb_lines_open(&lines, "/proc/%u/maps", pid))
        return (struct nb_mapping_run){0};
    for (struct nb_map map; nb_procfs_next_map(&lines, &map);) {
        if (map.inode == 0 && strcmp(map.path, "[vdso]") != 0)
            continue;
        archive->gauge.overflows += !add_mapping(archive, &map);
        archive->visitor.visit(archive->visitor.context, pid, map.path);
    }
    nb_lines_close(&lines);
    return (struct nb_mapping_run){(uint32_t)(nb_clock_now_ns() / NB_NS_PER_S + 1), (uint16_t)first,
                                   (uint16_t)(archive->count - first), false};
}

void nb_archived_mappings_remove(struct nb_archived_mappings *archive, struct nb_mapping_run run)
{
    archive->count -= run.count;
    memmove(archive->entries + run.first, archive->entries + run.first + run.count,
            (archive->count - run.first) * sizeof(*archive->entries));
}

void nb_archived_mappings_compact(struct nb_archived_mappings *archive)
{
    uint32_t ids[FILE_LIMIT];
    if (archive->files.count == 0)
        return;
    memset(ids, -1, archive->files.count * sizeof(*ids));
    for (uint32_t i = 0; i < archive->count; i++)
        ids[archive->entries[i].file] = 0;
    nb_string_set_compact(&archive->files, ids);
    for (uint32_t i = 0; i < archive->count; i++)
        archive->entries[i].file = (uint16_t)ids[archive->entries[i].file];
}

static uint64_t take_number(const char **text)
{
    uint64_t number = 0;
    if (nb_text_number(text, 16, &number))
        ++*text; /* the space */
    return number;
}

static struct nb_map unpack(const struct nb_archived_mappings *archive,
                            struct nb_archived_mapping entry)
{
    const uint64_t start = (uint64_t)entry.start * UNIT;
    struct nb_map map = {start, start + (uint64_t)entry.size * UNIT, (uint64_t)entry.offset * UNIT,
                         .path = nb_string_set_at(&archive->files, entry.file)};
    map.device = take_number(&map.path);
    map.inode = take_number(&map.path);
    return map;
}

/* A stale copy is only good for the paths of files that the table knows to be there. */
void nb_archived_mappings_restore(const struct nb_archived_mappings *archive,
                                  struct nb_mapping_run run, struct nb_processes *table,
                                  uint32_t pid)
{
    struct nb_process *process = nb_processes_find(table, pid);
    if (!process && run.count > 0 && !run.is_stale)
        process = nb_process_table_add(table, pid);
    for (uint32_t i = run.first; process && i < (uint32_t)run.first + run.count; i++) {
        const struct nb_map map = unpack(archive, archive->entries[i]);
        const struct nb_mapping *known = nb_process_table_locate(table, process, map.start);
        if (known ? known->executable == nb_closed_file(map.inode) &&
                        known->start - known->offset == map.start - map.offset
                  : !run.is_stale)
            nb_process_table_map(table, process, pid, &map, run.read_s * NB_NS_PER_S, true);
    }
}
