#include "process/process_table.h"

#include <string.h>

#define EXECUTABLES_PERCENT 56
#define PROCESSES_PERCENT 8

uint32_t nb_process_table_file_capacity(size_t size)
{
    return (uint32_t)(nb_percent(size, EXECUTABLES_PERCENT) / sizeof(struct nb_executable));
}

void nb_process_table_init(struct nb_processes *table, struct nb_arena *arena, uint32_t file_limit)
{
    const size_t size = arena->left;
    nb_executables_init(&table->executables, arena, nb_percent(size, EXECUTABLES_PERCENT),
                        file_limit);
    table->gauge.capacity =
        nb_arena_fit(nb_percent(size, PROCESSES_PERCENT), sizeof(*table->entries), 4096);
    table->entries = nb_arena_take(arena, table->gauge.capacity * sizeof(*table->entries));

    uint32_t capacity = nb_arena_fit(arena->left, sizeof(*table->mappings), NB_NONE - 1);
    table->mapping_gauge.capacity = capacity;
    table->mappings = nb_arena_take(arena, capacity * sizeof(*table->mappings));
    table->free_mappings = NB_NONE;
    while (capacity-- > 0) {
        table->mappings[capacity].next = table->free_mappings;
        table->free_mappings = capacity;
    }
}

/* ---- Processes ---- */

static void hold(struct nb_processes *table, uint32_t executable)
{
    if (executable < NB_CLOSED_FILE)
        table->executables.entries[executable].references++;
}

static void release(struct nb_processes *table, uint32_t executable)
{
    if (executable < NB_CLOSED_FILE)
        table->executables.entries[executable].references--;
}

static void unlink_mapping(struct nb_processes *table, uint32_t *link)
{
    uint32_t id = *link;
    struct nb_mapping *mapping = &table->mappings[id];
    release(table, mapping->executable);
    *link = mapping->next;
    *mapping = (struct nb_mapping){.executable = NB_NONE, .next = table->free_mappings};
    table->free_mappings = id;
    table->mapping_count--;
}

void nb_process_table_remove(struct nb_processes *table, struct nb_process *process)
{
    if (!process || process->pid == 0)
        return;
    while (process->mappings != NB_NONE)
        unlink_mapping(table, &process->mappings);
    release(table, process->program);
    release(table, process->jit_map);
    process->pid = 0;
    table->count--;
}

/* The children of a running process could no longer be recognized by their parent, so the table
 * switches to asking /proc. */
void nb_process_table_evict(struct nb_processes *table, struct nb_process *process)
{
    if (process && process->pid != 0 && !process->exited && table->follow == NB_FOLLOW_CHILDREN)
        table->follow = NB_FOLLOW_MEMBERS;
    nb_process_table_remove(table, process);
}

static bool is_better_victim(const struct nb_process *a, const struct nb_process *b)
{
    return a->exited != b->exited ? a->exited : a->last_used < b->last_used;
}

/* Never returns one of the two last used: a fork works on both a parent and a child. */
static struct nb_process *choose_victim(const struct nb_processes *table)
{
    struct nb_process *victim = NULL;
    for (struct nb_process *p = table->entries; p < table->entries + table->gauge.peak; p++) {
        if (p->pid != 0 && p->last_used + 2 <= table->uses &&
            (!victim || is_better_victim(p, victim)))
            victim = p;
    }
    return victim;
}

static bool evict_one(struct nb_processes *table, struct nb_gauge *full)
{
    struct nb_process *victim = choose_victim(table);
    full->overflows += !victim || !victim->exited;
    nb_process_table_evict(table, victim);
    return victim != NULL;
}

struct nb_process *nb_process_table_find(struct nb_processes *table, uint32_t pid)
{
    for (struct nb_process *p = table->entries; p < table->entries + table->gauge.peak; p++) {
        if (p->pid == pid)
            return p;
    }
    return NULL;
}

struct nb_process *nb_process_table_add(struct nb_processes *table, uint32_t pid)
{
    nb_process_table_remove(table, nb_process_table_find(table, pid));
    if (table->count == table->gauge.capacity)
        evict_one(table, &table->gauge);
    nb_gauge_note(&table->gauge, ++table->count);
    struct nb_process *process = nb_process_table_find(table, 0);
    *process = (struct nb_process){.pid = pid,
                                   .mappings = NB_NONE,
                                   .program = NB_NONE,
                                   .jit_map = NB_NONE,
                                   .groups = NB_NO_GROUPS,
                                   .script = NB_SERVICE_NONE,
                                   .last_used = ++table->uses};
    return process;
}

void nb_process_table_set_program(struct nb_processes *table, struct nb_process *process,
                                  uint32_t executable)
{
    if (process->program != NB_NONE || executable >= NB_CLOSED_FILE)
        return;
    process->program = executable;
    table->executables.entries[executable].stays_open = true;
    hold(table, executable);
}

/* ---- Files ---- */

/* Takes a file from all its mappings, so that its entry can be reused. False if none can go. */
static bool close_one_file(struct nb_processes *table)
{
    const uint32_t victim = nb_executables_choose_victim(&table->executables);
    if (victim == NB_NONE)
        return false;
    for (uint32_t id = 0; id < table->mapping_gauge.peak; id++) {
        if (table->mappings[id].executable == victim)
            table->mappings[id].executable =
                nb_closed_file(table->executables.entries[victim].inode);
    }
    table->executables.entries[victim].references = 0;
    table->executables.gauge.overflows++;
    return true;
}

static bool make_room_for_file(struct nb_processes *table)
{
    const struct nb_process *victim = choose_victim(table);
    return (!(victim && victim->exited) && close_one_file(table)) ||
           evict_one(table, &table->executables.gauge);
}

/* ---- One address space ---- */

void nb_process_table_insert(struct nb_processes *table, struct nb_process *process,
                             struct nb_mapping mapping)
{
    while (table->free_mappings == NB_NONE) {
        if (!evict_one(table, &table->mapping_gauge)) {
            process->incomplete = true;
            return;
        }
    }
    uint32_t id = table->free_mappings;
    table->free_mappings = table->mappings[id].next;
    hold(table, mapping.executable);
    mapping.next = process->mappings;
    table->mappings[id] = mapping;
    process->mappings = id;
    nb_gauge_note(&table->mapping_gauge, ++table->mapping_count);
}

/* Mappings never overlap, so at most one reaches past the end of the range. */
bool nb_process_table_unmap(struct nb_processes *table, struct nb_process *process, uint64_t start,
                            uint64_t end)
{
    struct nb_mapping tail = {0};
    bool had_file = false;
    for (uint32_t *link = &process->mappings; *link != NB_NONE;) {
        struct nb_mapping *old = &table->mappings[*link];
        bool overlaps = old->start < end && old->end > start;
        had_file |= overlaps && old->executable != NB_NONE;
        if (overlaps && old->end > end)
            tail = (struct nb_mapping){end, old->end, old->offset + (end - old->start),
                                       old->executable, NB_NONE};
        if (overlaps && old->start >= start) {
            unlink_mapping(table, link);
            continue;
        }
        if (overlaps)
            old->end = start;
        link = &old->next;
    }
    if (tail.end != 0)
        nb_process_table_insert(table, process, tail);
    return had_file;
}

uint32_t nb_process_table_map(struct nb_processes *table, struct nb_process *process, uint32_t tid,
                              const struct nb_map *map, uint64_t time_ns, bool may_evict)
{
    struct nb_mapping mapping = {map->start, map->end, map->inode ? map->offset : 0, NB_NONE, 0};
    nb_process_table_unmap(table, process, map->start, map->end);
    if (map->inode == 0 && strcmp(map->path, "[uprobes]") == 0)
        mapping.offset = NB_PROBE_PAGE_OFFSET;
    if (map->inode == 0 && strcmp(map->path, "[vdso]") == 0)
        mapping.executable = nb_executables_acquire(&table->executables, tid, map, time_ns);
    while (mapping.executable == NB_NONE && map->inode != 0) {
        mapping.executable = nb_executables_acquire(&table->executables, tid, map, time_ns);
        if (mapping.executable == NB_NONE && !(may_evict && make_room_for_file(table)))
            mapping.executable = nb_closed_file(map->inode);
    }
    nb_process_table_insert(table, process, mapping);
    release(table, mapping.executable);
    return mapping.executable;
}

const struct nb_mapping *nb_process_table_locate(struct nb_processes *table,
                                                 struct nb_process *process, uint64_t address)
{
    for (uint32_t *link = &process->mappings; *link != NB_NONE;) {
        uint32_t id = *link;
        struct nb_mapping *mapping = &table->mappings[id];
        if (address >= mapping->start && address < mapping->end) {
            *link = mapping->next; /* move to the front: the next frame is likely in it too */
            mapping->next = process->mappings;
            process->mappings = id;
            return mapping;
        }
        link = &mapping->next;
    }
    return NULL;
}
