#include "collect/interpreters.h"

#include "base/log.h"
#include "base/text.h"
#include "python/python.h"

/* Without a map in the kernel, the table only keeps a file from being inspected for every sample.
 */
#define LEAST_CAPACITY 4

static const struct nb_interpreter *const interpreters[] = {NB_WITH_PYTHON ? &nb_python : NULL,
                                                            NULL};

size_t nb_interpreters_size(uint32_t map_capacity)
{
    return nb_round_up(NB_MAX(map_capacity, LEAST_CAPACITY) * sizeof(struct nb_interpreted_process),
                       NB_ARENA_ALIGN);
}

void nb_interpreters_init(struct nb_interpreters *table, struct nb_arena *arena,
                          struct nb_processes *processes, const struct nb_sampler *sampler)
{
    const uint32_t map_capacity = sampler->config.sizes.maps.interpreters;
    *table = (struct nb_interpreters){.processes = processes, .programs = &sampler->programs};
    if (arena->left == 0)
        return;
    table->entries = nb_arena_take(arena, nb_interpreters_size(map_capacity));
    table->gauge.capacity = NB_MAX(map_capacity, LEAST_CAPACITY);
    table->knows_kernel_pids = nb_pid_namespace_of(0).inode == 0;
    table->problem = sampler->bpf_failure                     ? "that needs eBPF"
                     : map_capacity == 0                      ? "--memory is too small for that"
                     : sampler->programs.python_processes < 0 ? "the kernel refused the BPF program"
                                                              : NULL;
}

bool nb_interpreters_recognize(const struct nb_elf *elf, const char *file_name,
                               struct nb_runtime *runtime)
{
    for (size_t i = 0; interpreters[i]; i++) {
        runtime->interpreter = interpreters[i];
        if (interpreters[i]->recognize(elf, file_name, runtime))
            return true;
    }
    return false;
}

/* ---- The table ---- */

static struct nb_interpreted_process *find(const struct nb_interpreters *table, uint32_t pid)
{
    for (uint32_t i = 0; i < table->gauge.peak; i++) {
        if (table->entries[i].pid == pid)
            return &table->entries[i];
    }
    return NULL;
}

static void forget(struct nb_interpreters *table, struct nb_interpreted_process *process)
{
    if (process && process->kernel_pid != 0)
        nb_programs_set_python(table->programs, process->kernel_pid, NULL);
    if (process)
        process->pid = process->kernel_pid = 0;
}

static struct nb_interpreted_process *take_entry(struct nb_interpreters *table)
{
    struct nb_interpreted_process *entry = find(table, 0);
    if (entry || table->gauge.peak < table->gauge.capacity)
        return entry ? entry : &table->entries[table->gauge.peak++];
    entry = table->entries;
    for (uint32_t i = 1; i < table->gauge.capacity; i++)
        entry = table->entries[i].last_used < entry->last_used ? &table->entries[i] : entry;
    table->gauge.overflows += !table->problem && entry->last_used != 0;
    forget(table, entry);
    return entry;
}

static void tell_kernel(const struct nb_interpreters *table, struct nb_interpreted_process *process,
                        uint32_t kernel_pid)
{
    if (process->runtime.problem || kernel_pid == 0)
        return;
    const struct nb_bpf_namespace namespace = nb_pid_namespace_of(process->pid);
    struct nb_python_process entry = process->runtime.for_kernel.python;
    entry.namespace_device = namespace.device;
    entry.namespace_inode = namespace.inode;
    process->kernel_pid = kernel_pid;
    nb_programs_set_python(table->programs, kernel_pid, &entry);
}

static void add(struct nb_interpreters *table, struct nb_interpreted_process process)
{
    struct nb_interpreted_process *entry = take_entry(table);
    *entry = process;
    entry->kernel_pid = 0;
    entry->last_used = ++table->uses;
    tell_kernel(table, entry, table->knows_kernel_pids ? entry->pid : 0);
}

struct nb_interpreted_process *nb_interpreters_find(struct nb_interpreters *table,
                                                    const struct nb_raw_sample *sample)
{
    struct nb_interpreted_process *process = sample->pid != 0 ? find(table, sample->pid) : NULL;
    if (process && process->may_be_stale) {
        forget(table, process);
        nb_interpreters_inspect_all(table, nb_process_table_find(table->processes, sample->pid));
        process = find(table, sample->pid);
    }
    if (!process)
        return NULL;
    process->last_used = ++table->uses;
    if (process->kernel_pid == 0 && sample->cause == NB_BPF_TICK)
        tell_kernel(table, process, sample->record.tick.pid);
    return process;
}

/* ---- Finding interpreters ---- */

static void log_once(struct nb_interpreters *table, uint32_t pid, const struct nb_runtime *runtime)
{
    const char **slot = table->logged;
    while (slot < table->logged + NB_COUNT(table->logged) && *slot && *slot != runtime->problem)
        slot++;
    if (slot == table->logged + NB_COUNT(table->logged) || *slot)
        return;
    *slot = runtime->problem;
    nb_log("the functions of %s%s%s in process %u are not named, since %s",
           runtime->interpreter->name, runtime->version[0] ? " " : "", runtime->version, pid,
           runtime->problem);
}

void nb_interpreters_inspect(struct nb_interpreters *table, uint32_t pid,
                             const struct nb_mapping *mapping)
{
    if (table->gauge.capacity == 0 || !nb_mapping_is_open(mapping))
        return;
    struct nb_executable *file = &table->processes->executables.entries[mapping->executable];
    if (file->is_no_interpreter || pid == 0 || find(table, pid))
        return;
    struct nb_interpreted_process process = {pid, .inode = file->inode};
    struct nb_runtime *runtime = &process.runtime;
    file->is_no_interpreter =
        !nb_executable_read(file) || !nb_interpreters_recognize(&file->elf, file->name, runtime);
    if (file->is_no_interpreter)
        return;

    uint64_t loop_offset = 0;
    runtime->problem = runtime->problem ? runtime->problem : table->problem;
    if (runtime->problem)
        log_once(table, pid, runtime);
    else if (!nb_elf_offset_of(&file->elf, runtime->loop_address, &loop_offset) ||
             loop_offset - mapping->offset >= mapping->end - mapping->start)
        return;
    runtime->interpreter->relocate(runtime, mapping->start - mapping->offset + loop_offset -
                                                runtime->loop_address);
    add(table, process);
}

void nb_interpreters_inspect_all(struct nb_interpreters *table, const struct nb_process *process)
{
    const struct nb_mapping *mappings = table->processes->mappings;
    for (uint32_t id = process ? process->mappings : NB_NONE; id != NB_NONE; id = mappings[id].next)
        nb_interpreters_inspect(table, process->pid, &mappings[id]);
}

static bool is_likely_name(const char *file_name)
{
    bool is_likely = false;
    for (size_t i = 0; interpreters[i]; i++)
        is_likely |= strstr(file_name, interpreters[i]->file_name_part) != NULL;
    return is_likely;
}

bool nb_interpreters_would_inspect(const struct nb_interpreters *table, uint32_t pid,
                                   const char *path)
{
    return table->gauge.capacity > 0 && !table->problem && is_likely_name(nb_text_basename(path)) &&
           !find(table, pid);
}

static void apply_map(struct nb_interpreters *table, struct nb_process *process,
                      const struct nb_map *map)
{
    const struct nb_mapping *mapping =
        nb_process_table_locate(table->processes, process, map->start);
    if (!mapping || !nb_mapping_is_open(mapping))
        return;
    if (mapping->executable == process->program ||
        is_likely_name(table->processes->executables.entries[mapping->executable].name))
        nb_interpreters_inspect(table, process->pid, mapping);
}

/* An entry outlasts the exit of the process's first thread, since other threads may go on. It is
 * the first to be evicted. */
void nb_interpreters_apply(struct nb_interpreters *table, const struct nb_change *change)
{
    if (table->gauge.capacity == 0 || change->pid == 0)
        return;
    struct nb_interpreted_process *old = find(table, change->pid);
    if (change->kind == NB_CHANGE_EXIT && old)
        old->last_used = 0;
    if (change->kind == NB_CHANGE_FORK || change->kind == NB_CHANGE_EXEC)
        forget(table, old);
    if (change->kind != NB_CHANGE_FORK && change->kind != NB_CHANGE_MAP)
        return;

    struct nb_process *process = nb_process_table_find(table->processes, change->pid);
    const struct nb_interpreted_process *parent =
        change->parent != 0 ? find(table, change->parent) : NULL;
    if (process && change->kind == NB_CHANGE_MAP)
        apply_map(table, process, &change->map);
    else if (process && parent)
        add(table, (struct nb_interpreted_process){change->pid, .inode = parent->inode,
                                                   .runtime = parent->runtime});
}

void nb_interpreters_note_gap(struct nb_interpreters *table)
{
    for (uint32_t i = 0; i < table->gauge.peak; i++)
        table->entries[i].may_be_stale = true;
}
