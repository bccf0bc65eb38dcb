#include "process/processes.h"

#include "process/proc_maps.h"
#include "process/script.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum nb_membership nb_processes_membership(const struct nb_processes *table, uint32_t pid)
{
    return table->follow == NB_FOLLOW_MEMBERS
               ? table->members.membership(table->members.context, pid)
               : NB_MEMBER_IF_KNOWN;
}

void nb_processes_init(struct nb_processes *table, struct nb_arena *arena, uint32_t file_limit,
                       enum nb_follow follow, struct nb_members members,
                       struct nb_services services, struct nb_unread_changes unread)
{
    *table = (struct nb_processes){.follow = follow, .members = members, .unread = unread};
    table->services = services;
    if (nb_services_are_read(&services))
        nb_string_set_init(&table->services.names, arena, nb_percent(arena->left, 5),
                           NB_NARROW_LIMIT, 20);
    nb_process_table_init(table, arena, file_limit);
}

void nb_processes_deinit(struct nb_processes *table)
{
    nb_executables_deinit(&table->executables);
}

/* A process that replaces its libraries may have had others in the gap, and the same ones after. */
static bool has_outlasted_gap(struct nb_processes *table, struct nb_process *process)
{
    return !process->has_remapped && !process->in_exec && nb_proc_maps_confirm(table, process);
}

struct nb_process *nb_processes_find(struct nb_processes *table, uint32_t pid)
{
    struct nb_process *process = pid != 0 ? nb_process_table_find(table, pid) : NULL;
    if (!process)
        return NULL;
    process->last_used = ++table->uses;
    if (process->known != NB_BEFORE_GAP)
        return process;
    if (!has_outlasted_gap(table, process)) {
        nb_process_table_evict(table, process);
        return NULL;
    }
    process->known = NB_THROUGH_GAP;
    process->knows_groups = process->knows_script = false;
    return process;
}

struct nb_process *nb_processes_find_in_gap(struct nb_processes *table, uint32_t pid)
{
    struct nb_process *process = nb_processes_find(table, pid);
    return process && process->known == NB_THROUGH_GAP ? process : NULL;
}

struct nb_process *nb_processes_get(struct nb_processes *table, uint32_t pid, uint32_t tid)
{
    struct nb_process *process = nb_processes_find(table, pid);
    if (!process && pid != 0)
        process = nb_proc_maps_read(table, pid, tid);
    if (!process && pid != 0 && tid != pid) /* that thread may have ended since */
        process = nb_proc_maps_read(table, pid, pid);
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
    char name[NB_SERVICE_NAME_SIZE];
    nb_script_read(pid, name, sizeof(name));
    return name[0] ? (uint16_t)nb_string_set_intern(&table->services.names, name) : NB_SERVICE_NONE;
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
    enum nb_membership membership = nb_processes_membership(table, pid);
    if (membership == NB_NON_MEMBER || (membership == NB_MEMBER_IF_KNOWN && !old)) {
        nb_process_table_remove(table, old);
        return;
    }
    struct nb_groups groups = old ? old->groups : NB_NO_GROUPS;
    struct nb_process *process = nb_process_table_add(table, pid);
    process->in_exec = true;
    process->groups = groups;
    nb_processes_groups(table, process);
}

static void apply_fork(struct nb_processes *table, const struct nb_change *change)
{
    nb_process_table_remove(table, nb_process_table_find(table, change->pid));
    if (table->follow == NB_FOLLOW_NONE)
        return;
    struct nb_process *parent = nb_processes_find(table, change->parent);
    if (!parent && nb_processes_membership(table, change->parent) == NB_MEMBER)
        parent = nb_processes_get(table, change->parent, change->parent);
    if (!parent)
        return;

    struct nb_process *child = nb_process_table_add(table, change->pid);
    child->groups = nb_processes_groups(table, parent);
    child->script = parent->script;
    child->knows_script = parent->knows_script;
    child->incomplete = parent->incomplete;
    child->has_remapped = parent->has_remapped;
    nb_process_table_set_program(table, child, parent->program);
    for (uint32_t id = parent->mappings; id != NB_NONE; id = table->mappings[id].next)
        nb_process_table_insert(table, child, table->mappings[id]);
}

static void add_mapping(struct nb_processes *table, struct nb_process *process,
                        const struct nb_change *change)
{
    process->has_remapped |=
        nb_process_table_unmap(table, process, change->map.start, change->map.end);
    uint32_t executable =
        nb_process_table_map(table, process, change->tid, &change->map, change->time_ns, true);
    nb_processes_script(table, process); /* it may be gone by its first sample, or its crash */
    /* An exec maps the program first, and the kernel's own pages last. 32-bit ARM may have no vDSO.
     */
    if (process->in_exec && change->map.inode != 0)
        nb_process_table_set_program(table, process, executable);
    if (strcmp(change->map.path, "[vdso]") == 0 || strcmp(change->map.path, "[sigpage]") == 0)
        process->in_exec = false;
}

/* The kernel does not report munmap, so stale mappings may use up the room. The process is then
 * read again at once, since it may have exited by the time that its next sample is read. If it
 * really needs most of the room, it is left to that sample, so that /proc is not read for each
 * change. */
static void apply_map(struct nb_processes *table, struct nb_process *process,
                      const struct nb_change *change)
{
    add_mapping(table, process, change);
    if (!process->incomplete)
        return;
    nb_process_table_evict(table, process);
    process = nb_proc_maps_read(table, change->pid, change->tid);
    if (table->mapping_count > table->mapping_gauge.capacity / 4 * 3)
        nb_process_table_evict(table, process);
    else if (process)
        add_mapping(table, process, change); /* the read has undone it, as an unread change */
}

bool nb_processes_apply(struct nb_processes *table, const struct nb_change *change)
{
    const uint64_t uses = table->uses;
    if (change->pid == 0) /* outside our pid namespace */
        return false;
    struct nb_process *process =
        change->kind == NB_CHANGE_FORK ? NULL : nb_processes_find(table, change->pid);
    if (change->kind == NB_CHANGE_FORK)
        apply_fork(table, change);
    else if (change->kind == NB_CHANGE_EXEC)
        apply_exec(table, process, change->pid);
    else if (change->kind == NB_CHANGE_MAP && process)
        apply_map(table, process, change);
    else if (change->kind == NB_CHANGE_EXIT && process)
        process->exited = true; /* its last samples are still to come */
    return table->uses != uses;
}

const struct nb_mapping *nb_processes_locate(struct nb_processes *table, struct nb_process *process,
                                             uint32_t tid, uint64_t address)
{
    const struct nb_mapping *mapping = nb_process_table_locate(table, process, address);
    if (mapping && nb_mapping_is_closed(mapping)) {
        nb_proc_maps_reopen(table, process, tid, *mapping, address);
        mapping = nb_process_table_locate(table, process, address);
    }
    return mapping && !nb_mapping_is_closed(mapping) ? mapping : NULL;
}

/* The reporter may be reading the entry, so the map takes over the empty file's descriptor. */
static void look_for_jit_map(struct nb_processes *table, struct nb_process *process)
{
    if (process->jit_map == NB_NONE || process->has_jit_map)
        return;
    int fd = nb_jit_map_open(process->pid, &process->jit_owner);
    process->has_jit_map =
        fd >= 0 && dup3(fd, table->executables.entries[process->jit_map].elf.fd, O_CLOEXEC) >= 0;
    nb_close(&fd);
}

uint32_t nb_processes_jit_map(struct nb_processes *table, struct nb_process *process,
                              uint64_t now_ns)
{
    const uint32_t now_s = (uint32_t)(now_ns / NB_NS_PER_S);
    if (now_s < process->jit_retry_s)
        return process->jit_map;
    process->jit_retry_s = now_s + 1;
    if (process->jit_map == NB_NONE)
        process->jit_map = nb_executables_adopt(&table->executables,
                                                open("/dev/null", O_RDONLY | O_CLOEXEC), "[jit]");
    look_for_jit_map(table, process);
    return process->jit_map;
}

void nb_processes_find_jit_maps(struct nb_processes *table)
{
    for (struct nb_process *p = table->entries; p < table->entries + table->gauge.peak; p++) {
        if (p->pid != 0)
            look_for_jit_map(table, p);
    }
}

static bool maps_stale_file(const struct nb_processes *table, const struct nb_process *process)
{
    for (uint32_t id = process->mappings; id != NB_NONE; id = table->mappings[id].next) {
        const struct nb_mapping *mapping = &table->mappings[id];
        if (nb_mapping_is_open(mapping) && table->executables.entries[mapping->executable].stale)
            return true;
    }
    return false;
}

void nb_processes_sweep(struct nb_processes *table, uint8_t pins)
{
    struct nb_string_set *services = &table->services.names;
    bool clears_names = services->count > services->capacity / 4 * 3 ||
                        services->used_bytes > services->gauge.capacity / 4 * 3;
    for (struct nb_process *p = table->entries; p < table->entries + table->gauge.peak; p++) {
        /* A process may have exited in a gap, and its files must not stay open for ever. */
        if (p->known == NB_BEFORE_GAP)
            nb_processes_find(table, p->pid);
        if (p->pid != 0 && (p->exited || p->incomplete || maps_stale_file(table, p) ||
                            nb_processes_membership(table, p->pid) == NB_NON_MEMBER))
            nb_process_table_evict(table, p);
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

/* Forks may have been missed, so children can no longer be recognized by their parent alone. */
void nb_processes_note_gap(struct nb_processes *table)
{
    table->follow = table->follow == NB_FOLLOW_CHILDREN ? NB_FOLLOW_MEMBERS : table->follow;
    for (uint32_t i = 0; i < table->gauge.peak; i++)
        table->entries[i].known = NB_BEFORE_GAP;
}
