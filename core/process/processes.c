#include "process/processes.h"

#include "base/text.h"
#include "os/clock.h"
#include "process/perf_map_file.h"
#include "process/script.h"

#include <string.h>

#define EXECUTABLES_PERCENT 52

/* ---- The pools ---- */

static void hold(struct nb_processes *table, uint32_t executable)
{
    if (executable != NB_NONE)
        table->executables.entries[executable].references++;
}

static void release(struct nb_processes *table, uint32_t executable)
{
    if (executable != NB_NONE)
        table->executables.entries[executable].references--;
}

static void unlink_mapping(struct nb_processes *table, uint32_t *link)
{
    uint32_t id = *link;
    struct nb_mapping *mapping = &table->mappings[id];
    release(table, mapping->executable);
    *link = mapping->next;
    mapping->next = table->free_mappings;
    table->free_mappings = id;
    table->mapping_count--;
}

static void remove_process(struct nb_processes *table, struct nb_process *process)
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

/* Removes a process that may still be running. Its children could then not be recognized by their
 * parent, so the table switches to asking /proc. */
static void stop_tracking(struct nb_processes *table, struct nb_process *process)
{
    if (process && process->pid != 0 && !process->exited && table->follow == NB_FOLLOW_CHILDREN)
        table->follow = NB_FOLLOW_MEMBERS;
    remove_process(table, process);
}

static enum nb_membership membership_of(const struct nb_processes *table, uint32_t pid)
{
    return table->follow == NB_FOLLOW_MEMBERS
               ? table->members.membership(table->members.context, pid)
               : NB_MEMBER_IF_KNOWN;
}

static bool is_better_victim(const struct nb_process *a, const struct nb_process *b)
{
    return a->exited != b->exited ? a->exited : a->last_used < b->last_used;
}

/* Removes one process, but never the two last used: a fork works on both a parent and a child. */
static bool evict(struct nb_processes *table, struct nb_gauge *full)
{
    struct nb_process *victim = NULL;
    for (struct nb_process *p = table->entries; p < table->entries + table->gauge.capacity; p++) {
        if (p->pid != 0 && p->last_used + 2 <= table->uses &&
            (!victim || is_better_victim(p, victim)))
            victim = p;
    }
    full->overflows += !victim || !victim->exited;
    stop_tracking(table, victim);
    return victim != NULL;
}

static struct nb_process *entry_of(struct nb_processes *table, uint32_t pid)
{
    for (struct nb_process *p = table->entries; p < table->entries + table->gauge.capacity; p++) {
        if (p->pid == pid)
            return p;
    }
    return NULL;
}

static struct nb_process *add_process(struct nb_processes *table, uint32_t pid)
{
    remove_process(table, entry_of(table, pid));
    if (table->count == table->gauge.capacity)
        evict(table, &table->gauge);
    struct nb_process *process = entry_of(table, 0);
    *process = (struct nb_process){.pid = pid,
                                   .mappings = NB_NONE,
                                   .program = NB_NONE,
                                   .jit_map = NB_NONE,
                                   .groups = NB_NO_GROUPS,
                                   .script = NB_SERVICE_NONE,
                                   .last_used = ++table->uses};
    nb_gauge_note(&table->gauge, ++table->count);
    return process;
}

/* ---- One address space ---- */

static void insert(struct nb_processes *table, struct nb_process *process,
                   struct nb_mapping mapping)
{
    while (table->free_mappings == NB_NONE) {
        if (!evict(table, &table->mapping_gauge)) {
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
static void unmap(struct nb_processes *table, struct nb_process *process, uint64_t start,
                  uint64_t end)
{
    struct nb_mapping tail = {0};
    for (uint32_t *link = &process->mappings; *link != NB_NONE;) {
        struct nb_mapping *old = &table->mappings[*link];
        bool overlaps = old->start < end && old->end > start;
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
        insert(table, process, tail);
}

/* Returns the mapped executable, or NB_NONE. */
static uint32_t add_map(struct nb_processes *table, struct nb_process *process, uint32_t tid,
                        const struct nb_map *map, uint64_t time_ns)
{
    struct nb_mapping mapping = {map->start, map->end, map->inode ? map->offset : 0, NB_NONE, 0};
    unmap(table, process, map->start, map->end);
    if (map->inode == 0 && strcmp(map->path, "[vdso]") == 0)
        mapping.executable = nb_executables_acquire(&table->executables, tid, map, time_ns);
    while (mapping.executable == NB_NONE && map->inode != 0) {
        mapping.executable = nb_executables_acquire(&table->executables, tid, map, time_ns);
        if (mapping.executable == NB_NONE && !evict(table, &table->executables.gauge)) {
            process->incomplete = true;
            return NB_NONE;
        }
    }
    insert(table, process, mapping);
    release(table, mapping.executable);
    return mapping.executable;
}

static void set_program(struct nb_processes *table, struct nb_process *process, uint32_t executable)
{
    if (process->program == NB_NONE) {
        process->program = executable;
        hold(table, executable);
    }
}

/* ---- Reading a process from /proc ---- */

struct rewind {
    struct nb_processes *table;
    struct nb_process *process;
    bool possible;
};

/* /proc shows the present, but samples lie a little in the past, so this undoes the mappings made
 * in between. An exec, or a new process with the same pid, cannot be undone. */
static void rewind_change(void *context, const struct nb_change *change)
{
    struct rewind *rewind = context;
    if (change->pid != rewind->process->pid)
        return;
    if (change->kind == NB_CHANGE_MAP)
        unmap(rewind->table, rewind->process, change->map.start, change->map.end);
    else if (change->kind != NB_CHANGE_EXIT)
        rewind->possible = false;
}

static struct nb_process *read_from_proc(struct nb_processes *table, uint32_t pid, uint32_t tid)
{
    struct nb_lines lines;
    if (!nb_lines_open(&lines, "/proc/%u/maps", tid))
        return NULL;
    char program[sizeof(lines.buffer)];
    nb_procfs_program(tid, program, sizeof(program));

    struct rewind rewind = {table, NULL, true};
    for (struct nb_map map; nb_procfs_next_map(&lines, &map);) {
        if (!rewind.process)
            rewind.process = add_process(table, pid);
        uint32_t executable = add_map(table, rewind.process, tid, &map, nb_clock_now_ns());
        if (strcmp(map.path, program) == 0)
            set_program(table, rewind.process, executable);
    }
    nb_lines_close(&lines);

    if (rewind.process && table->unread.each(table->unread.context, rewind_change, &rewind) &&
        rewind.possible)
        return rewind.process;
    remove_process(table, rewind.process);
    return NULL;
}

/* ---- The table ---- */

uint32_t nb_processes_file_capacity(size_t size)
{
    return (uint32_t)(nb_percent(size, EXECUTABLES_PERCENT) / sizeof(struct nb_executable));
}

void nb_processes_init(struct nb_processes *table, struct nb_arena *arena, uint32_t file_limit,
                       enum nb_follow follow, struct nb_members members,
                       struct nb_services services, struct nb_unread_changes unread)
{
    *table = (struct nb_processes){
        .follow = follow, .members = members, .unread = unread, .free_mappings = NB_NONE};
    table->services = services;
    if (nb_services_are_read(&services))
        nb_string_set_init(&table->services.names, arena, nb_percent(arena->left, 5),
                           NB_NARROW_LIMIT, 20);
    size_t size = arena->left;
    nb_executables_init(&table->executables, arena, nb_percent(size, EXECUTABLES_PERCENT),
                        file_limit);

    table->gauge.capacity = nb_arena_fit(nb_percent(size, 5), sizeof(*table->entries), 4096);
    table->entries = nb_arena_take(arena, table->gauge.capacity * sizeof(*table->entries));

    uint32_t capacity = nb_arena_fit(arena->left, sizeof(*table->mappings), NB_NONE - 1);
    table->mapping_gauge.capacity = capacity;
    table->mappings = nb_arena_take(arena, capacity * sizeof(*table->mappings));
    while (capacity-- > 0) {
        table->mappings[capacity].next = table->free_mappings;
        table->free_mappings = capacity;
    }
}

void nb_processes_deinit(struct nb_processes *table)
{
    nb_executables_deinit(&table->executables);
}

struct nb_process *nb_processes_find(struct nb_processes *table, uint32_t pid)
{
    struct nb_process *process = pid != 0 ? entry_of(table, pid) : NULL;
    if (process)
        process->last_used = ++table->uses;
    return process;
}

struct nb_process *nb_processes_get(struct nb_processes *table, uint32_t pid, uint32_t tid)
{
    struct nb_process *process = nb_processes_find(table, pid);
    if (!process && pid != 0)
        process = read_from_proc(table, pid, tid);
    if (!process && pid != 0 && tid != pid) /* that thread may have ended since */
        process = read_from_proc(table, pid, pid);
    return process;
}

struct nb_groups nb_processes_groups(struct nb_processes *table, struct nb_process *process)
{
    if (!process->knows_groups)
        process->knows_groups = nb_services_read(&table->services, process->pid, &process->groups);
    return process->groups;
}

static uint16_t read_script(struct nb_processes *table, uint32_t pid)
{
    char words[512];
    char name[80];
    const size_t size = nb_procfs_command_line(pid, words, sizeof(words));
    const char *script = size > 0 ? nb_script_in(words, size) : NULL;
    if (!script)
        return NB_SERVICE_NONE;
    nb_text_clean(script, strlen(script), name, sizeof(name));
    return (uint16_t)nb_string_set_intern(&table->services.names, name);
}

const char *nb_processes_script(struct nb_processes *table, struct nb_process *process)
{
    if (table->services.reads_scripts && !process->knows_script && !process->in_exec &&
        process->program != NB_NONE) {
        process->knows_script = true;
        if (nb_may_run_script(table->executables.entries[process->program].name))
            process->script = read_script(table, process->pid);
    }
    return nb_services_name(&table->services, process->script);
}

/* A service manager moves a process to its cgroup between the fork and the exec. The process may be
 * gone by its first sample, so its service is read now. */
static void apply_exec(struct nb_processes *table, struct nb_process *old, uint32_t pid)
{
    enum nb_membership membership = membership_of(table, pid);
    if (membership == NB_NON_MEMBER || (membership == NB_MEMBER_IF_KNOWN && !old)) {
        remove_process(table, old);
        return;
    }
    struct nb_groups groups = old ? old->groups : NB_NO_GROUPS;
    struct nb_process *process = add_process(table, pid);
    process->in_exec = true;
    process->groups = groups;
    nb_processes_groups(table, process);
}

static void apply_fork(struct nb_processes *table, const struct nb_change *change)
{
    remove_process(table, entry_of(table, change->pid));
    if (table->follow == NB_FOLLOW_NONE)
        return;
    struct nb_process *parent = nb_processes_find(table, change->parent);
    if (!parent && membership_of(table, change->parent) == NB_MEMBER)
        parent = nb_processes_get(table, change->parent, change->parent);
    if (!parent)
        return;

    struct nb_process *child = add_process(table, change->pid);
    child->groups = nb_processes_groups(table, parent);
    child->script = parent->script;
    child->knows_script = parent->knows_script;
    child->incomplete = parent->incomplete;
    set_program(table, child, parent->program);
    for (uint32_t id = parent->mappings; id != NB_NONE; id = table->mappings[id].next)
        insert(table, child, table->mappings[id]);
}

static void apply_map(struct nb_processes *table, struct nb_process *process,
                      const struct nb_change *change)
{
    uint32_t executable = add_map(table, process, change->tid, &change->map, change->time_ns);
    /* An exec maps the program first, and the vDSO last. */
    if (process->in_exec && change->map.inode != 0)
        set_program(table, process, executable);
    if (strcmp(change->map.path, "[vdso]") == 0)
        process->in_exec = false;
    /* The kernel does not report munmap, so stale mappings have probably used up the room. */
    if (process->incomplete)
        stop_tracking(table, process);
}

void nb_processes_apply(struct nb_processes *table, const struct nb_change *change)
{
    if (change->pid == 0) /* outside our pid namespace */
        return;
    if (change->kind == NB_CHANGE_FORK) {
        apply_fork(table, change);
        return;
    }

    struct nb_process *process = nb_processes_find(table, change->pid);
    if (change->kind == NB_CHANGE_EXEC)
        apply_exec(table, process, change->pid);
    else if (change->kind == NB_CHANGE_MAP && process)
        apply_map(table, process, change);
    else if (change->kind == NB_CHANGE_EXIT && process)
        process->exited = true; /* its last samples are still to come */
}

const struct nb_mapping *nb_processes_locate(struct nb_processes *table, struct nb_process *process,
                                             uint64_t address)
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

uint32_t nb_processes_jit_map(struct nb_processes *table, struct nb_process *process,
                              uint64_t now_ns)
{
    uint32_t now_s = (uint32_t)(now_ns / NB_NS_PER_S);
    if (process->jit_map == NB_NONE && now_s >= process->jit_retry_s) {
        int fd = nb_jit_map_open(process->pid);
        if (fd >= 0)
            process->jit_map = nb_executables_adopt(&table->executables, fd, "[jit]");
        process->jit_retry_s = now_s + 1;
    }
    return process->jit_map;
}

static bool maps_stale_file(const struct nb_processes *table, const struct nb_process *process)
{
    for (uint32_t id = process->mappings; id != NB_NONE; id = table->mappings[id].next) {
        uint32_t executable = table->mappings[id].executable;
        if (executable != NB_NONE && table->executables.entries[executable].stale)
            return true;
    }
    return false;
}

void nb_processes_sweep(struct nb_processes *table, uint8_t pins)
{
    struct nb_string_set *services = &table->services.names;
    bool clears_names = services->count > services->capacity / 4 * 3 ||
                        services->used_bytes > services->gauge.capacity / 4 * 3;
    for (struct nb_process *p = table->entries; p < table->entries + table->gauge.capacity; p++) {
        if (p->pid != 0 && (p->exited || p->incomplete || maps_stale_file(table, p) ||
                            membership_of(table, p->pid) == NB_NON_MEMBER))
            stop_tracking(table, p);
        p->knows_groups = false; /* a process can be moved to another cgroup at any time */
        if (clears_names) {
            p->groups = NB_NO_GROUPS;
            p->script = NB_SERVICE_NONE;
            p->knows_script = false;
        }
    }
    if (clears_names)
        nb_string_set_clear(services);
    nb_executables_unpin(&table->executables, pins);
}

void nb_processes_forget_all(struct nb_processes *table)
{
    for (uint32_t i = 0; i < table->gauge.capacity; i++)
        stop_tracking(table, &table->entries[i]);
}
