#include "process/proc_maps.h"

#include "os/clock.h"

#include <string.h>

/* Opening closed files may take a fiftieth of the time, and a second's worth of that at once. */
#define REOPEN_FRACTION 50
#define REOPEN_BURST_NS NB_NS_PER_S

/* ---- A whole process ---- */

struct rewind {
    struct nb_processes *table;
    struct nb_process *process;
    bool possible;
};

/* Undoes a mapping. An exec, or a new process with the same pid, cannot be undone. */
static void rewind_change(void *context, const struct nb_change *change)
{
    struct rewind *rewind = context;
    if (change->pid != rewind->process->pid)
        return;
    if (change->kind == NB_CHANGE_MAP)
        nb_process_table_unmap(rewind->table, rewind->process, change->map.start, change->map.end);
    else if (change->kind != NB_CHANGE_EXIT)
        rewind->possible = false;
}

struct nb_process *nb_proc_maps_read(struct nb_processes *table, uint32_t pid, uint32_t tid)
{
    struct nb_lines lines;
    if (!nb_lines_open(&lines, "/proc/%u/maps", tid))
        return NULL;
    char program[sizeof(lines.buffer)];
    nb_procfs_program(tid, program, sizeof(program));

    struct rewind rewind = {table, NULL, true};
    for (struct nb_map map; nb_procfs_next_map(&lines, &map);) {
        if (!rewind.process)
            rewind.process = nb_process_table_add(table, pid);
        const bool is_program = strcmp(map.path, program) == 0;
        uint32_t executable =
            nb_process_table_map(table, rewind.process, tid, &map, nb_clock_now_ns(), is_program);
        if (is_program)
            nb_process_table_set_program(table, rewind.process, executable);
    }
    nb_lines_close(&lines);

    if (rewind.process && table->unread.each(table->unread.context, rewind_change, &rewind) &&
        rewind.possible)
        return rewind.process;
    nb_process_table_remove(table, rewind.process);
    return NULL;
}

/* ---- Checks against the present ---- */

/* A search among the unread changes for one that touches a range of a process. */
struct search {
    uint32_t pid;
    uint64_t start, end;
    bool is_changed;
};

static void check_change(void *context, const struct nb_change *change)
{
    struct search *search = context;
    search->is_changed |= change->pid == search->pid && change->kind != NB_CHANGE_EXIT &&
                          (change->kind != NB_CHANGE_MAP ||
                           (change->map.start < search->end && change->map.end > search->start));
}

/* A loader first maps all of a library and then remaps its data, so `known` may be the larger. */
static bool is_part_of(const struct nb_processes *table, const struct nb_map *map,
                       const struct nb_mapping *known)
{
    return known && known->executable != NB_NONE && map->end <= known->end &&
           map->offset == known->offset + (map->start - known->start) &&
           (nb_mapping_is_open(known)
                ? table->executables.entries[known->executable].inode == map->inode
                : known->executable == nb_closed_file(map->inode));
}

bool nb_proc_maps_confirm(struct nb_processes *table, struct nb_process *process)
{
    struct nb_lines lines;
    if (!nb_lines_open(&lines, "/proc/%u/maps", process->pid))
        return false;
    struct search search = {process->pid, 0, UINT64_MAX, false};
    uint64_t last_end = 0;
    for (struct nb_map map; !search.is_changed && nb_procfs_next_map(&lines, &map);
         last_end = map.end) {
        if (last_end < map.start)
            nb_process_table_unmap(table, process, last_end, map.start);
        if (map.inode == 0)
            nb_process_table_map(table, process, process->pid, &map, nb_clock_now_ns(), false);
        else
            search.is_changed =
                !is_part_of(table, &map, nb_process_table_locate(table, process, map.start));
    }
    nb_lines_close(&lines);
    nb_process_table_unmap(table, process, last_end, UINT64_MAX);

    /* If more changes have been lost by now, that is another gap, and brings another check. */
    table->unread.each(table->unread.context, check_change, &search);
    return last_end > 0 && !search.is_changed;
}

void nb_proc_maps_reopen(struct nb_processes *table, struct nb_process *process, uint32_t tid,
                         struct nb_mapping closed, uint64_t address)
{
    const uint64_t start_ns = nb_clock_now_ns();
    if (table->reopen_due_ns > start_ns + REOPEN_BURST_NS)
        return;
    struct nb_lines lines;
    struct nb_map map = {closed.start, closed.end, .offset = closed.offset};
    bool is_found = nb_procfs_find_map(&lines, tid, address, &map);
    if (is_found &&
        !is_part_of(table, &map, &closed)) { /* on overlayfs, stat may give another inode */
        map = (struct nb_map){0};
        is_found =
            nb_procfs_find_map(&lines, tid, address, &map) && is_part_of(table, &map, &closed);
    }
    if (is_found) {
        struct search search = {process->pid, map.start, map.end, false};
        if (table->unread.each(table->unread.context, check_change, &search) && !search.is_changed)
            nb_process_table_map(table, process, tid, &map, start_ns, true);
    }
    table->reopen_due_ns =
        NB_MAX(table->reopen_due_ns, start_ns) + (nb_clock_now_ns() - start_ns) * REOPEN_FRACTION;
}
