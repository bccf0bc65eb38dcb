/* Reads and writes the maps of the loaded BPF programs. */
#include "os/procfs.h"
#include "sampler/bpf_programs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define ENTRIES_PER_CALL 32
#define REREAD_LIMIT 3

bool nb_programs_set_ring(const struct nb_programs *programs, uint32_t cpu, uint32_t tier, int fd)
{
    return bpf_map_update_elem(programs->rings, &(uint32_t){cpu * NB_BPF_TIER_COUNT + tier}, &fd,
                               BPF_ANY) == 0;
}

void nb_programs_clear_rings(const struct nb_programs *programs, uint32_t cpu)
{
    for (uint32_t tier = 0; tier < NB_BPF_TIER_COUNT; tier++)
        bpf_map_delete_elem(programs->rings, &(uint32_t){cpu * NB_BPF_TIER_COUNT + tier});
}

/* The programs cannot ask, since Linux 6.12 for arm64 cannot interpret the helper for that. */
bool nb_programs_number_cpus(struct nb_programs *programs, const struct nb_cpus *possible)
{
    struct nb_bpf_counts counts[possible->count];
    programs->possible_cpus = possible->count;
    for (uint32_t i = 0; i < possible->count; i++)
        counts[i] = (struct nb_bpf_counts){.cpu = possible->ids[i]};
    return bpf_map_update_elem(programs->counts, &(uint32_t){0}, counts, BPF_ANY) == 0;
}

bool nb_programs_set_cgroup(const struct nb_programs *programs, int fd)
{
    return bpf_map_update_elem(programs->cgroup, &(uint32_t){0}, &fd, BPF_ANY) == 0;
}

struct nb_bpf_stack_end nb_programs_stack_end(const struct nb_programs *programs, uint32_t tid)
{
    struct nb_bpf_stack_end end = {0};
    bpf_map_lookup_elem(programs->stack_ends, &(uint32_t){tid % NB_BPF_STACK_END_COUNT}, &end);
    return end.tid == tid ? end : (struct nb_bpf_stack_end){.tid = tid};
}

void nb_programs_set_stack_end(const struct nb_programs *programs, struct nb_bpf_stack_end end)
{
    bpf_map_update_elem(programs->stack_ends, &(uint32_t){end.tid % NB_BPF_STACK_END_COUNT}, &end,
                        BPF_ANY);
}

void nb_programs_set_python(const struct nb_programs *programs, uint32_t pid,
                            const struct nb_python_process *process)
{
    if (process)
        bpf_map_update_elem(programs->python_processes, &pid, process, BPF_ANY);
    else
        bpf_map_delete_elem(programs->python_processes, &pid);
}

static struct nb_bpf_counts sum_counts(const struct nb_programs *programs)
{
    struct nb_bpf_counts sum = {0};
    const uint32_t cpus = programs->possible_cpus;
    if (cpus == 0 || cpus > NB_CPU_LIMIT)
        return sum;
    struct nb_bpf_counts counts[cpus];
    if (bpf_map_lookup_elem(programs->counts, &(uint32_t){0}, counts) != 0)
        return sum;
    for (uint32_t cpu = 0; cpu < cpus; cpu++) {
        sum.taken += counts[cpu].taken;
        sum.lost += counts[cpu].lost;
        sum.untracked += counts[cpu].untracked;
        sum.lost_deaths += counts[cpu].lost_deaths;
        sum.untracked_hits += counts[cpu].untracked_hits;
        sum.untracked_allocations += counts[cpu].untracked_allocations;
        sum.stackless_samples += counts[cpu].stackless_samples;
        sum.stackless_objects += counts[cpu].stackless_objects;
        sum.stackless_bytes += counts[cpu].stackless_bytes;
    }
    return sum;
}

struct nb_sample_counts nb_programs_count(const struct nb_programs *programs)
{
    struct nb_bpf_counts sum = sum_counts(programs);
    return (struct nb_sample_counts){.taken = sum.taken,
                                     .lost = sum.lost,
                                     .untracked = sum.untracked,
                                     .untracked_hits = sum.untracked_hits,
                                     .lost_deaths = sum.lost_deaths,
                                     .untracked_allocations = sum.untracked_allocations};
}

void nb_programs_run(const struct nb_programs *programs, bool on)
{
    if (programs->running >= 0)
        bpf_map_update_elem(programs->running, &(uint32_t){0}, &(uint32_t){on}, BPF_ANY);
}

void nb_programs_note_read(const struct nb_programs *programs, uint32_t cpu, uint32_t copied_kib)
{
    if (programs->copies_read >= 0)
        bpf_map_update_elem(programs->copies_read, &cpu, &copied_kib, BPF_ANY);
}

/* A 32-bit kernel copies 64 bits in two halves, and nanoseconds carry into the high half every 4.3
 * s. So an entry is read until two readings agree, or REREAD_LIMIT times for a busy thread. */
static void reread_until_stable(const struct nb_programs *programs, uint64_t key,
                                struct nb_bpf_thread *thread)
{
    struct nb_bpf_thread again;
    for (int i = 0; i < REREAD_LIMIT && bpf_map_lookup_elem(programs->threads, &key, &again) == 0 &&
                    memcmp(&again, thread, sizeof(again)) != 0;
         i++)
        *thread = again;
}

void nb_programs_each_thread(const struct nb_programs *programs, bool rereads,
                             nb_bpf_thread_visitor *visit, void *context)
{
    uint64_t keys[ENTRIES_PER_CALL];
    struct nb_bpf_thread threads[ENTRIES_PER_CALL];
    uint64_t cursor = 0;
    for (int result = 0; result == 0;) {
        uint32_t count = ENTRIES_PER_CALL;
        result =
            bpf_map_lookup_batch(programs->threads, &cursor, &cursor, keys, threads, &count, NULL);
        for (uint32_t i = 0; (result == 0 || result == -ENOENT) && i < count; i++) {
            if (rereads)
                reread_until_stable(programs, keys[i], &threads[i]);
            if (visit(context, keys[i], &threads[i]))
                bpf_map_delete_elem(programs->threads, &keys[i]);
        }
    }
}

uint64_t nb_programs_wait_start_ns(const struct nb_programs *programs, uint64_t key)
{
    struct nb_bpf_thread thread;
    return bpf_map_lookup_elem(programs->threads, &key, &thread) == 0 ? thread.since_ns : 0;
}

struct nb_lost_allocations nb_programs_count_lost_allocations(const struct nb_programs *programs)
{
    struct nb_bpf_counts sum = sum_counts(programs);
    return (struct nb_lost_allocations){sum.stackless_samples, sum.stackless_objects,
                                        sum.stackless_bytes};
}

void nb_programs_each_allocation(const struct nb_programs *programs, nb_allocation_visitor *visit,
                                 void *context)
{
    struct nb_bpf_allocation_key keys[ENTRIES_PER_CALL];
    struct nb_bpf_allocation_weight weights[ENTRIES_PER_CALL];
    uint64_t cursor = 0;
    for (int result = 0; result == 0;) {
        uint32_t count = ENTRIES_PER_CALL;
        result = bpf_map_lookup_batch(programs->allocations, &cursor, &cursor, keys, weights,
                                      &count, NULL);
        for (uint32_t i = 0; (result == 0 || result == -ENOENT) && i < count; i++)
            visit(context, &keys[i], weights[i].stamp);
    }
}

struct nb_bpf_allocation_weight nb_programs_weight_of(const struct nb_programs *programs,
                                                      const struct nb_bpf_allocation_key *key)
{
    struct nb_bpf_allocation_weight weight = {0};
    bpf_map_lookup_elem(programs->allocations, key, &weight);
    return weight;
}

void nb_programs_forget_allocation(const struct nb_programs *programs,
                                   const struct nb_bpf_allocation_key *key)
{
    bpf_map_delete_elem(programs->allocations, key);
}

void nb_programs_name_address(const struct nb_programs *programs, uint64_t address, char *name,
                              size_t capacity)
{
    char ksym_name[NB_BPF_NAME_SIZE];
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));
    bool named = bpf_prog_test_run_opts(programs->ksym_lookup, &run) == 0 && run.retval == 1 &&
                 bpf_map_lookup_elem(programs->ksym_name, &(uint32_t){0}, ksym_name) == 0 &&
                 strncmp(ksym_name, "0x", 2) != 0;
    snprintf(name, capacity, "%s", named ? ksym_name : "");
}

bool nb_programs_set_event_rule(const struct nb_programs *programs, uint32_t index,
                                const struct nb_bpf_event_rule *rule)
{
    return bpf_map_update_elem(programs->event_rules, &index, rule, BPF_ANY) == 0;
}
