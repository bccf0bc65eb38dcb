#include "process/inventory.h"

#include "base/text.h"
#include "os/clock.h"
#include "os/directory.h"
#include "process/script.h"

#include <fcntl.h>
#include <limits.h>

#define LISTING_NS (300 * NB_NS_PER_S)
#define LEAST_CHANGE_FRACTION 128

/* Parts of the arena, when the archive has the rest. */
#define ENTRIES_PERCENT 22
#define NAMES_PERCENT 12

#define TIME_UNIT_LOG2 27 /* of nanoseconds, for `listed_at` */

#define PROCESS_LIMIT 8192
#define NAME_LIMIT 4096

void nb_inventory_init(struct nb_inventory *inventory, struct nb_arena *arena,
                       struct nb_processes *processes, const char *service,
                       struct nb_file_visitor visitor)
{
    const size_t size =
        visitor.visit ? arena->left : arena->left / (ENTRIES_PERCENT + NAMES_PERCENT) * 99;
    *inventory = (struct nb_inventory){processes, service,
                                       .proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    inventory->gauge.capacity =
        nb_arena_fit(nb_percent(size, ENTRIES_PERCENT), sizeof(*inventory->entries), PROCESS_LIMIT);
    inventory->entries =
        nb_arena_take(arena, inventory->gauge.capacity * sizeof(*inventory->entries));
    nb_string_set_init(&inventory->names, arena, nb_percent(size, NAMES_PERCENT), NAME_LIMIT, 14);
    if (visitor.visit)
        nb_archived_mappings_init(&inventory->archive, arena, visitor);
}

void nb_inventory_deinit(struct nb_inventory *inventory)
{
    nb_close(&inventory->proc);
}

struct nb_listed_process *nb_inventory_find(const struct nb_inventory *inventory, uint32_t pid)
{
    for (uint32_t i = inventory->count; i > 0; i--) {
        if (inventory->entries[i - 1].pid == pid)
            return &inventory->entries[i - 1];
    }
    return NULL;
}

/* ---- Changes ---- */

/* A size that was read just before an exec may be the parent's, and one read after it is the next
 * program's. A change may wait in its ring for two seconds. */
static bool was_just_listed(const struct nb_listed_process *entry, uint64_t exec_ns)
{
    const int16_t age = (int16_t)(uint16_t)((exec_ns >> TIME_UNIT_LOG2) - entry->listed_at);
    return age >= -16 && age <= 1;
}

void nb_inventory_apply(struct nb_inventory *inventory, const struct nb_change *change)
{
    struct nb_listed_process *entry = nb_inventory_find(inventory, change->pid);
    if (!entry)
        return;
    entry->mappings.is_stale |=
        change->kind == NB_CHANGE_MAP ? change->map.inode != 0 : change->kind != NB_CHANGE_EXIT;
    /* After the exit of its first thread, a process may live on. The next reading tells. */
    entry->has_ended |= change->kind == NB_CHANGE_FORK || change->kind == NB_CHANGE_EXEC;
    if (change->kind == NB_CHANGE_EXEC && was_just_listed(entry, change->time_ns))
        entry->peak_kib = 0;
}

void nb_inventory_note_gap(struct nb_inventory *inventory)
{
    inventory->listing_due_ns = 0;
    for (uint32_t i = 0; i < inventory->count; i++)
        inventory->entries[i].mappings.is_stale = true;
}

/* ---- One process ---- */

static void read_program(uint32_t pid, char name[NB_SERVICE_NAME_SIZE])
{
    char path[PATH_MAX];
    nb_procfs_program(pid, path, sizeof(path));
    if (path[0] == '\0') /* as without CAP_SYS_PTRACE */
        nb_procfs_thread_name(pid, path, sizeof(path));
    nb_executable_name(path, name, sizeof(((struct nb_executable *)NULL)->name));
}

/* False if there is no room. */
static bool set_names(struct nb_inventory *inventory, struct nb_listed_process *entry,
                      const char *service, const char *program, const char *script)
{
    const uint32_t ids[] = {nb_string_set_intern(&inventory->names, service),
                            nb_string_set_intern(&inventory->names, program),
                            nb_string_set_intern(&inventory->names, script)};
    entry->service = (uint16_t)ids[0];
    entry->program = (uint16_t)ids[1];
    entry->script = (uint16_t)ids[2];
    return program[0] && ids[0] != NB_NONE && ids[1] != NB_NONE && ids[2] != NB_NONE;
}

/* Names the process as its samples are named. False if there is no room. */
static bool read_names(struct nb_inventory *inventory, struct nb_listed_process *entry)
{
    struct nb_services *services = &inventory->processes->services;
    struct nb_groups groups = NB_NO_GROUPS;
    char program[NB_SERVICE_NAME_SIZE];
    char script[NB_SERVICE_NAME_SIZE] = "";
    read_program(entry->pid, program);
    if (nb_may_run_script(program))
        nb_script_read(entry->pid, script, sizeof(script));
    const char *unit = services->source == NB_SERVICE_FROM_SCRIPT ? script
                       : nb_services_read(services, entry->pid, &groups)
                           ? nb_services_name(services, groups.service)
                           : NULL;
    const char *service = inventory->service[0] ? inventory->service
                          : unit && unit[0]     ? unit
                                                : program;
    return set_names(inventory, entry, service, program, script);
}

static void drop_mappings(struct nb_inventory *inventory, struct nb_listed_process *entry)
{
    const struct nb_mapping_run run = entry->mappings;
    entry->mappings.count = 0;
    if (run.count == 0)
        return;
    nb_archived_mappings_remove(&inventory->archive, run);
    for (struct nb_listed_process *it = inventory->entries;
         it < inventory->entries + inventory->count; it++)
        it->mappings.first -= it->mappings.first > run.first ? run.count : 0;
}

/* After a gap, the pid may be another program's. */
static void read_mappings(struct nb_inventory *inventory, struct nb_listed_process *entry)
{
    char program[NB_SERVICE_NAME_SIZE];
    read_program(entry->pid, program);
    entry->has_ended |= strcmp(program, nb_inventory_name(inventory, entry->program)) != 0;
    if (entry->has_ended)
        return;
    drop_mappings(inventory, entry);
    entry->mappings = nb_archived_mappings_add(&inventory->archive, entry->pid);
}

static void note_size(struct nb_listed_process *entry, uint32_t kib)
{
    entry->has_ended = kib == 0;
    entry->kib = kib ? kib : entry->kib;
    entry->peak_kib = NB_MAX(entry->peak_kib, kib);
}

/* Returns NULL if there is no room. */
static struct nb_listed_process *append(struct nb_inventory *inventory,
                                        struct nb_listed_process new)
{
    inventory->gauge.overflows += inventory->count == inventory->gauge.capacity;
    if (inventory->count == inventory->gauge.capacity)
        return NULL;
    inventory->entries[inventory->count++] = new;
    nb_gauge_note(&inventory->gauge, inventory->count);
    return &inventory->entries[inventory->count - 1];
}

/* `old` is an entry with this pid that has ended, or NULL. Two entries with the same pid and names
 * would be added up as one process, so such an entry goes on. Returns NULL if there is no room. */
static struct nb_listed_process *add_entry(struct nb_inventory *inventory,
                                           struct nb_listed_process *old, uint32_t pid)
{
    struct nb_listed_process new = {pid, .mappings.is_stale = true,
                                    .listed_at = (uint16_t)(nb_clock_now_ns() >> TIME_UNIT_LOG2)};
    if (!read_names(inventory, &new))
        return NULL;
    if (old && !old->is_gone && old->service == new.service && old->program == new.program &&
        old->script == new.script) {
        old->mappings.is_stale = true;
        return old;
    }
    return append(inventory, new);
}

void nb_inventory_add_dead(struct nb_inventory *inventory, uint32_t pid, const char *service,
                           const char *program, const char *script)
{
    struct nb_listed_process new = {pid, .has_ended = true};
    if (set_names(inventory, &new, service, program, script))
        append(inventory, new);
}

struct nb_listed_process *nb_inventory_read(struct nb_inventory *inventory, uint32_t pid)
{
    const uint32_t kib = nb_procfs_resident_kib(inventory->proc, pid);
    struct nb_listed_process *entry = nb_inventory_find(inventory, pid);
    if (kib > 0 && (!entry || entry->has_ended))
        entry = add_entry(inventory, entry, pid);
    if (entry)
        note_size(entry, kib);
    return kib > 0 ? entry : NULL;
}

/* ---- All processes ---- */

static void add_if_new(struct nb_inventory *inventory, uint32_t pid)
{
    const struct nb_listed_process *entry = nb_inventory_find(inventory, pid);
    if (!entry || entry->has_ended)
        nb_inventory_read(inventory, pid);
}

static void list_members(struct nb_inventory *inventory)
{
    const struct nb_members *members = &inventory->processes->members;
    struct nb_directory entries;
    if (!nb_directory_open(&entries, inventory->proc, "."))
        return;
    for (const char *name; (name = nb_directory_next(&entries));) {
        uint64_t pid;
        if (!nb_text_number(&name, 10, &pid))
            continue;
        const enum nb_membership membership = members->membership(members->context, (uint32_t)pid);
        struct nb_listed_process *entry = nb_inventory_find(inventory, (uint32_t)pid);
        if (membership == NB_MEMBER)
            add_if_new(inventory, (uint32_t)pid);
        else if (membership == NB_NON_MEMBER && entry)
            entry->has_ended = true;
    }
    nb_directory_close(&entries);
}

/* The table of processes has those that have started lately, so /proc is seldom listed. */
void nb_inventory_update(struct nb_inventory *inventory, uint64_t now_ns)
{
    const struct nb_processes *table = inventory->processes;
    for (uint32_t i = 0; i < inventory->count; i++) {
        struct nb_listed_process *entry = &inventory->entries[i];
        if (!entry->has_ended)
            note_size(entry, nb_procfs_resident_kib(inventory->proc, entry->pid));
    }
    for (const struct nb_process *it = table->entries; it < table->entries + table->gauge.peak;
         it++) {
        if (it->pid != 0 && !it->exited)
            add_if_new(inventory, it->pid);
    }
    if (table->follow == NB_FOLLOW_MEMBERS && now_ns >= inventory->listing_due_ns) {
        inventory->listing_due_ns = now_ns + LISTING_NS;
        list_members(inventory);
    }
    for (uint32_t i = 0; i < inventory->count; i++) {
        if (!inventory->entries[i].has_ended && inventory->entries[i].mappings.is_stale)
            read_mappings(inventory, &inventory->entries[i]);
    }
}

void nb_inventory_add_survivors(struct nb_inventory *inventory)
{
    const struct nb_processes *table = inventory->processes;
    for (const struct nb_process *it = table->entries; it < table->entries + table->gauge.peak;
         it++) {
        if (it->pid != 0 && it->exited && nb_procfs_resident_kib(inventory->proc, it->pid) > 0 &&
            nb_processes_membership(table, it->pid) != NB_NON_MEMBER)
            add_if_new(inventory, it->pid);
    }
}

static void compact_names(struct nb_inventory *inventory)
{
    struct nb_listed_process *const end = inventory->entries + inventory->count;
    uint32_t ids[NAME_LIMIT];
    memset(ids, -1, inventory->names.count * sizeof(*ids));
    for (const struct nb_listed_process *it = inventory->entries; it < end; it++)
        ids[it->service] = ids[it->program] = ids[it->script] = 0;
    nb_string_set_compact(&inventory->names, ids);
    for (struct nb_listed_process *it = inventory->entries; it < end; it++) {
        it->service = (uint16_t)ids[it->service];
        it->program = (uint16_t)ids[it->program];
        it->script = (uint16_t)ids[it->script];
    }
}

/* A process that has ended since the last window stays for one more, to be reported. */
static void remove_gone(struct nb_inventory *inventory)
{
    const uint32_t count = inventory->count;
    for (uint32_t i = 0; i < count; i++) {
        if (inventory->entries[i].is_gone)
            drop_mappings(inventory, &inventory->entries[i]);
    }
    inventory->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!inventory->entries[i].is_gone)
            inventory->entries[inventory->count++] = inventory->entries[i];
    }
    if (inventory->count < count) {
        compact_names(inventory);
        nb_archived_mappings_compact(&inventory->archive);
    }
}

void nb_inventory_close_window(struct nb_inventory *inventory, uint64_t now_ns, bool is_last)
{
    remove_gone(inventory);
    nb_inventory_update(inventory, now_ns);
    for (struct nb_listed_process *it = inventory->entries;
         it < inventory->entries + inventory->count; it++) {
        const uint32_t change =
            NB_MAX(it->peak_kib, it->reported_kib) - NB_MIN(it->peak_kib, it->reported_kib);
        it->is_gone = it->has_ended || is_last;
        it->has_changed =
            it->peak_kib > 0 && (it->is_gone || change > it->reported_kib / LEAST_CHANGE_FRACTION);
        it->reported_kib = it->has_changed ? it->peak_kib : it->reported_kib;
        it->peak_kib = 0;
    }
}
