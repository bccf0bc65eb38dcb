/* The BPF programs: their memory (bpf_needs.c), loading them (bpf_programs.c), and using their maps
 * (bpf_maps.c). libbpf's objects are freed after loading, and the caller's nb_programs owns only
 * descriptors. */
#pragma once

#include "os/procfs.h"
#include "probes/probe_sites.h"
#include "sampler/target.h"
#include "shared.h"

#define NB_EVENT_LIMIT NB_BPF_EVENT_LIMIT

/* Which single waits are kept, beside the totals of off-CPU time. */
enum nb_wait_mode {
    NB_WAITS_NONE,
    NB_WAITS_LONGEST, /* of each window */
    NB_WAITS_ALL,     /* that have stacks; a window ends early to make room */
};

/* What is measured beside CPU time, or in its place. */
struct nb_tracing {
    bool skips_cpu, off_cpu, heap, page_faults;
    uint32_t heap_sample_bytes;
    uint64_t min_wait_ns, max_wait_ns;
    enum nb_wait_mode waits;
    const char *command;              /* the program that the target is about to exec; or NULL */
    const char *const *debug_folders; /* as in nb_probe_search */
    size_t event_count;
    struct nb_probe events[NB_EVENT_LIMIT];
};

static inline bool nb_tracing_needs_bpf(const struct nb_tracing *tracing)
{
    return tracing->heap || tracing->event_count > 0;
}

static inline bool nb_tracing_is_on(const struct nb_tracing *tracing)
{
    return tracing->off_cpu || tracing->page_faults || nb_tracing_needs_bpf(tracing);
}

static inline bool nb_tracing_has_fields(const struct nb_tracing *tracing)
{
    bool has_fields = false;
    for (size_t i = 0; i < tracing->event_count; i++)
        has_fields |= nb_probe_has_fields(&tracing->events[i]);
    return has_fields;
}

/* Whether each event's stacks get a root frame with its name. */
static inline bool nb_tracing_names_events(const struct nb_tracing *tracing)
{
    return tracing->event_count > 1 || nb_tracing_has_fields(tracing);
}

/* The maps' capacities in entries, with 0 for a map that is not needed; and the copies' limits. */
struct nb_map_sizes {
    uint32_t family, threads, allocations, rule_sets, interpreters;
    bool has_signals;      /* crashes are reported */
    bool notes_kills;      /* and so are the kernel's own kills */
    uint32_t deepest_copy; /* in bytes */
    uint32_t far_pages;    /* how many pages of pieces a sample may have beside its copy */
    uint32_t default_copy; /* in bytes, for a stack of unknown depth; a multiple of 8 */
    uint32_t unread_limit; /* the bytes of a ring that the probes' unread copies may take */
};

/* Returns the bytes that a tier copies. `tier` is NB_BPF_DEEPEST_TIER or later. */
static inline uint32_t nb_copy_size(const struct nb_map_sizes *sizes, uint32_t tier)
{
    uint32_t rank = tier - NB_BPF_DEEPEST_TIER;
    return (rank % 2 ? sizes->deepest_copy / 16 * 11 : sizes->deepest_copy) >> rank / 2 & ~7U;
}

enum nb_program {
    NB_ON_TICK,
    NB_ON_WALK,
    NB_ON_TRACEPOINT,
    NB_ON_PROBE,
    NB_ON_FAULT,
    NB_ON_MALLOC,
    NB_ON_CALLOC,
    NB_ON_REALLOC,
    NB_ON_MEMALIGN,
    NB_ON_POSIX_ALIGN,
    NB_ON_FREE,
    NB_ON_ALLOCATED,
    /* The walk of Python's stacks, for each type of program that calls it. */
    NB_PYTHON_TICK,
    NB_PYTHON_WAIT,
    NB_PYTHON_TRACE,
    NB_PYTHON_PROBE,
    /* These are attached as they are loaded, in this order. */
    NB_ON_TASK_FREED,
    NB_ON_TASK_EXIT,
    NB_ON_NEW_TASK,
    NB_ON_WAKING,
    NB_ON_WAKEUP,
    NB_ON_SWITCH,
    /* The run goes on if these cannot be attached. */
    NB_ON_SIGNAL,
    NB_ON_KILL,
    NB_PROGRAM_COUNT,
};

/* Descriptors. Each is -1 if it is not needed or not available. */
struct nb_programs {
    int fds[NB_PROGRAM_COUNT];  /* of the program, or of its link */
    int events[NB_EVENT_LIMIT]; /* each event's copy of on_tracepoint or on_probe */
    int event_rules;
    int rings, counts, stack_ends, running, copies_read, threads, allocations, cgroup;
    int rules, tail_calls; /* if the kernel walks stacks */
    int python_processes;  /* the entry in `fds` of each walk of Python's stacks is its map of tail
                              calls */
    int ksym_lookup, ksym_name;
    uint32_t possible_cpus;
    uint32_t family_id;     /* the kernel's id for the map of descendants; or 0 */
    bool wakes_at_sys_exit; /* on_waking runs only after the wait's kernel stack is gone */
};

/* Returns the bytes of kernel memory that the programs and their maps take. */
size_t nb_programs_size(uint32_t possible_cpus, const struct nb_tracing *tracing,
                        const struct nb_map_sizes *sizes);

/* Sets every descriptor to -1, so that nb_programs_deinit is safe. */
void nb_programs_clear(struct nb_programs *programs);

/* Sets errno and undoes itself if it fails. */
NB_MUST_CHECK bool nb_programs_init(struct nb_programs *programs, const struct nb_target *target,
                                    const struct nb_tracing *tracing,
                                    const struct nb_map_sizes *sizes);
void nb_programs_deinit(struct nb_programs *programs);

/* Routes a CPU's samples of one tier to the BPF_OUTPUT event `fd`. The map holds the event open
 * until nb_programs_clear_rings. Sets errno on failure. */
NB_MUST_CHECK bool nb_programs_set_ring(const struct nb_programs *programs, uint32_t cpu,
                                        uint32_t tier, int fd);
void nb_programs_clear_rings(const struct nb_programs *programs, uint32_t cpu);

extern const struct nb_bpf_registers nb_register_offsets;

/* Sets errno on failure. */
NB_MUST_CHECK bool nb_programs_set_event_rule(const struct nb_programs *programs, uint32_t index,
                                              const struct nb_bpf_event_rule *rule);

/* Tells each CPU its number. Sets errno on failure. */
NB_MUST_CHECK bool nb_programs_number_cpus(struct nb_programs *programs,
                                           const struct nb_cpus *possible);

/* Sets the target to the cgroup that `fd` is open on. Sets errno on failure. */
NB_MUST_CHECK bool nb_programs_set_cgroup(const struct nb_programs *programs, int fd);

struct nb_bpf_stack_end nb_programs_stack_end(const struct nb_programs *programs, uint32_t tid);
void nb_programs_set_stack_end(const struct nb_programs *programs, struct nb_bpf_stack_end end);

/* Starts, or with NULL stops, the walk of a process's Python stacks. `pid` is in the initial
 * namespace. */
void nb_programs_set_python(const struct nb_programs *programs, uint32_t pid,
                            const struct nb_python_process *process);

/* Returns a process's pid namespace; all zero for the initial one. A `pid` of 0 is the agent. */
struct nb_bpf_namespace nb_pid_namespace_of(uint32_t pid);

struct nb_sample_counts nb_programs_count(const struct nb_programs *programs);

/* Starts or stops the probes. Ticks are started and stopped by their clocks instead. */
void nb_programs_run(const struct nb_programs *programs, bool on);

/* Tells the probes that a CPU's ring has been read up to a sample with this `copied_kib`. */
void nb_programs_note_read(const struct nb_programs *programs, uint32_t cpu, uint32_t copied_kib);

typedef bool nb_bpf_thread_visitor(void *context, uint64_t key, const struct nb_bpf_thread *thread);

/* Visits each thread's entry, and deletes it if `visit` returns true. With `rereads`, an entry is
 * read again until it is stable, since a running thread may change it during the copy. */
void nb_programs_each_thread(const struct nb_programs *programs, bool rereads,
                             nb_bpf_thread_visitor *visit, void *context);

/* Returns when the thread with this key left the CPU; 0 if the thread is running or gone. */
uint64_t nb_programs_wait_start_ns(const struct nb_programs *programs, uint64_t key);

/* The sampled allocations that the rings have had no room for, and what they stand for. */
struct nb_lost_allocations {
    uint64_t samples, objects, bytes;
};

struct nb_lost_allocations nb_programs_count_lost_allocations(const struct nb_programs *programs);

typedef void nb_allocation_visitor(void *context, const struct nb_bpf_allocation_key *key,
                                   uint64_t stamp);

/* Visits the sampled allocations that are in use. */
void nb_programs_each_allocation(const struct nb_programs *programs, nb_allocation_visitor *visit,
                                 void *context);

/* Returns what a sampled allocation stands for; all zero if it has been freed. */
struct nb_bpf_allocation_weight nb_programs_weight_of(const struct nb_programs *programs,
                                                      const struct nb_bpf_allocation_key *key);
void nb_programs_forget_allocation(const struct nb_programs *programs,
                                   const struct nb_bpf_allocation_key *key);

/* Stores the symbol at a kernel address: "name", "name [module]", or "" if there is none. */
void nb_programs_name_address(const struct nb_programs *programs, uint64_t address, char *name,
                              size_t capacity);

/* ---- bpf_needs.c: which programs and maps a run needs, for its loader and its plan ---- */

#define NB_BPF_CALL_CAPACITY 256 /* threads that can be inside the allocator at once */

bool nb_bpf_is_needed(enum nb_program program, const struct nb_tracing *tracing, bool has_family,
                      bool has_python, bool has_signals);

/* As enum piece_buffer in bpf/pieces.h. */
uint32_t nb_bpf_piece_buffers(const struct nb_tracing *tracing, const struct nb_map_sizes *sizes);

/* See bpf/inherited_stacks.h. */
bool nb_bpf_inherits_stacks(const struct nb_map_sizes *sizes);

/* The users' own probes use the kernel's page too, and a tick there must not get the allocator's
 * caller. */
bool nb_bpf_notes_calls(const struct nb_tracing *tracing);
