#include "sampler/bpf_programs.h"

#include "os/procfs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

extern const char nb_sampler_bpf[], nb_sampler_bpf_end[];
extern const char nb_ksym_bpf[], nb_ksym_bpf_end[];

#define FIRST_PID_NAMESPACE 0xeffffffc /* its inode: the kernel's PROC_PID_INIT_INO */

/* In bytes. Without a buffer of ours, libbpf would allocate 16 MiB for the verifier's log. */
#define VERIFIER_LOG_SIZE 1024

static const struct {
    const char *name, *hook;
    const char *caller_map; /* for a program that is only tail-called, and by one index */
} sources[NB_PROGRAM_COUNT] = {
    [NB_ON_TICK] = {"on_tick", NULL, NULL},
    [NB_ON_WALK] = {"on_walk", NULL, NULL},
    [NB_ON_TRACEPOINT] = {"on_tracepoint", NULL, NULL},
    [NB_ON_PROBE] = {"on_probe", NULL, NULL},
    [NB_ON_FAULT] = {"on_fault", NULL, NULL},
    [NB_ON_MALLOC] = {"on_malloc", NULL, NULL},
    [NB_ON_CALLOC] = {"on_calloc", NULL, NULL},
    [NB_ON_REALLOC] = {"on_realloc", NULL, NULL},
    [NB_ON_MEMALIGN] = {"on_memalign", NULL, NULL},
    [NB_ON_POSIX_ALIGN] = {"on_posix_align", NULL, NULL},
    [NB_ON_FREE] = {"on_free", NULL, NULL},
    [NB_ON_ALLOCATED] = {"on_allocated", NULL, NULL},
    [NB_PYTHON_TICK] = {"python_tick", NULL, "python_for_tick"},
    [NB_PYTHON_WAIT] = {"python_wait", NULL, "python_for_wait"},
    [NB_PYTHON_TRACE] = {"python_trace", NULL, "python_for_trace"},
    [NB_PYTHON_PROBE] = {"python_probe", NULL, "python_for_probe"},
    [NB_ON_TASK_FREED] = {"on_task_freed", "sched_process_free", NULL},
    [NB_ON_TASK_EXIT] = {"on_task_exit", "sched_process_exit", NULL},
    [NB_ON_NEW_TASK] = {"on_new_task", "task_newtask", NULL},
    [NB_ON_WAKING] = {"on_waking", "sched_exit_tp", NULL},
    [NB_ON_WAKEUP] = {"on_wakeup", "sched_wakeup", NULL},
    [NB_ON_SWITCH] = {"on_switch", "sched_switch", NULL},
    [NB_ON_SIGNAL] = {"on_signal", "signal_deliver", NULL},
    [NB_ON_KILL] = {"on_kill", "signal_generate", NULL},
};

/* Offsets in the kernel's struct pt_regs. The last case is riscv64. */
#if defined(__x86_64__)
const struct nb_bpf_registers nb_register_offsets = {{112, 104, 96}, 80, 152, 8, 0};
#elif defined(__aarch64__)
const struct nb_bpf_registers nb_register_offsets = {{0, 8, 16}, 0, 248, 8, 0};
#elif defined(__arm__)
const struct nb_bpf_registers nb_register_offsets = {{0, 4, 8}, 0, 52, 4, 0};
#else
const struct nb_bpf_registers nb_register_offsets = {{80, 88, 96}, 80, 16, 8, 0};
#endif

static struct bpf_object *open_object(const char *name, const char *start, const char *end,
                                      char (*log)[VERIFIER_LOG_SIZE])
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name, .kernel_log_buf = *log,
                .kernel_log_size = sizeof(*log));
    return bpf_object__open_mem(start, (size_t)(end - start), &options);
}

static int dup_fd(int fd)
{
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static int program_fd(const struct bpf_object *object, const char *name)
{
    return bpf_program__fd(bpf_object__find_program_by_name(object, name));
}

struct nb_bpf_namespace nb_pid_namespace_of(uint32_t pid)
{
    char path[32] = "/proc/self/ns/pid";
    struct stat status;
    if (pid != 0)
        snprintf(path, sizeof(path), "/proc/%u/ns/pid", pid);
    return stat(path, &status) == 0 && status.st_ino != FIRST_PID_NAMESPACE
               ? (struct nb_bpf_namespace){status.st_dev, status.st_ino}
               : (struct nb_bpf_namespace){0};
}

static struct nb_bpf_config configure(const struct nb_target *target,
                                      const struct nb_tracing *tracing)
{
    static const __u16 scopes[] = {[NB_SCOPE_SYSTEM] = NB_BPF_EVERYTHING,
                                   [NB_SCOPE_PROCESS] = NB_BPF_PROCESS,
                                   [NB_SCOPE_FAMILY] = NB_BPF_FAMILY,
                                   [NB_SCOPE_CGROUP] = NB_BPF_CGROUP};
    struct nb_bpf_config config = {
        .agent = nb_pid_namespace_of(0),
        .min_wait_ns = tracing->min_wait_ns,
        .max_wait_ns = tracing->max_wait_ns,
        .registers = nb_register_offsets,
        .target_count = (__u16)target->process_count,
        .has_event_rules = nb_tracing_has_fields(tracing),
        .notes_wakeups = tracing->waits != NB_WAITS_NONE,
        .heap_sample_bytes = tracing->heap ? tracing->heap_sample_bytes : 0,
        .scope = scopes[target->scope],
        .skip_idle = target->skip_idle,
        .off_cpu = tracing->off_cpu,
        .notes_calls = nb_bpf_notes_calls(tracing),
    };
    _Static_assert(NB_PID_LIMIT == NB_BPF_PID_LIMIT, "the programs have a place for each");
    for (size_t i = 0; i < target->process_count; i++) {
        const struct nb_target_process *it = &target->processes[i];
        config.targets[i] = (struct nb_bpf_process){
            {it->namespace_device, it->namespace_inode}, it->pid_in_namespace, 0};
    }
    return config;
}

static void size_map(struct bpf_object *object, const char *name, uint32_t entries)
{
    struct bpf_map *map = bpf_object__find_map_by_name(object, name);
    bpf_map__set_autocreate(map, entries > 0);
    bpf_map__set_max_entries(map, entries);
}

/* One attempt at loading the sampler. */
struct attempt {
    const struct nb_target *target;
    const struct nb_tracing *tracing;
    const struct nb_map_sizes *sizes;
    struct nb_cpus possible;
    bool has_switch_state, has_task_registers;
    bool walks, has_python, reads_kernel, inherits_stacks, notes_kills;
};

/* Uses another agent's map, which knows the descendants that the target has already. */
static void share_family(struct bpf_object *object, uint32_t id)
{
    int fd = bpf_map_get_fd_by_id(id);
    if (fd >= 0)
        bpf_map__reuse_fd(bpf_object__find_map_by_name(object, "family"), fd);
    nb_close(&fd);
}

static uint32_t id_of_map(const struct bpf_object *object, const char *name)
{
    struct bpf_map_info info;
    uint32_t size = sizeof(info);
    memset(&info, 0, sizeof(info));
    bpf_obj_get_info_by_fd(bpf_object__find_map_fd_by_name(object, name), &info, &size);
    return info.id;
}

/* Sizes the maps, and chooses the programs that are loaded. */
static void prepare(struct bpf_object *object, const struct attempt *attempt)
{
    const struct nb_target *target = attempt->target;
    const struct nb_tracing *tracing = attempt->tracing;
    const struct nb_map_sizes *sizes = attempt->sizes;
    bool has_family = target->scope == NB_SCOPE_FAMILY;
    const bool has_signals = sizes->has_signals && attempt->reads_kernel;
    uint32_t cpu_limit = attempt->possible.ids[attempt->possible.count - 1] + 1U;
    size_map(object, "rings", cpu_limit * NB_BPF_TIER_COUNT);
    size_map(object, "copies_read", nb_tracing_is_on(tracing) ? cpu_limit : 0);
    size_map(object, "family", has_family ? sizes->family : 0);
    if (target->family_id != 0)
        share_family(object, target->family_id);
    size_map(object, "signals", has_signals ? NB_BPF_SIGNAL_SLOT_COUNT : 0);
    size_map(object, "cgroup", target->scope == NB_SCOPE_CGROUP);
    size_map(object, "running", nb_tracing_is_on(tracing));
    size_map(object, "pieces", nb_bpf_piece_buffers(tracing, sizes));
    size_map(object, "inherited_stacks", attempt->inherits_stacks ? NB_BPF_INHERITED_COUNT : 0);
    size_map(object, "probed_threads",
             nb_bpf_notes_calls(tracing) ? NB_BPF_PROBED_THREAD_COUNT : 0);
    size_map(object, "rules", attempt->walks ? sizes->rule_sets : 0);
    size_map(object, "walks", attempt->walks);
    size_map(object, "programs", attempt->walks ? NB_BPF_TAIL_CALL_COUNT : 0);
    size_map(object, "threads", sizes->threads);
    size_map(object, "event_rules", nb_tracing_has_fields(tracing) ? NB_EVENT_LIMIT : 0);
    size_map(object, "allocations", sizes->allocations);
    size_map(object, "calls", tracing->heap ? NB_BPF_CALL_CAPACITY : 0);
    size_map(object, "python_processes", attempt->has_python ? sizes->interpreters : 0);
    size_map(object, "python_walks", attempt->has_python);
    for (enum nb_program it = 0; it < NB_PROGRAM_COUNT; it++) {
        const bool is_loaded =
            it == NB_ON_WALK
                ? attempt->walks
                : nb_bpf_is_needed(it, tracing, has_family, attempt->has_python, has_signals) ||
                      (it == NB_ON_NEW_TASK && attempt->inherits_stacks);
        bpf_program__set_autoload(bpf_object__find_program_by_name(object, sources[it].name),
                                  is_loaded);
        if (sources[it].caller_map)
            size_map(object, sources[it].caller_map, is_loaded);
    }
}

static bool load(struct bpf_object *object, const struct attempt *attempt)
{
    const struct nb_map_sizes *sizes = attempt->sizes;
    prepare(object, attempt);
    struct nb_bpf_config config = configure(attempt->target, attempt->tracing);
    for (uint32_t tier = NB_BPF_DEEPEST_TIER; tier < NB_BPF_TIER_COUNT; tier++)
        config.copy_sizes[tier] = (uint16_t)nb_copy_size(sizes, tier);
    config.far_pages = (uint8_t)sizes->far_pages;
    config.inherits_stacks = attempt->inherits_stacks;
    config.copy_sizes[NB_BPF_DEFAULT_TIER] = (uint16_t)sizes->default_copy;
    config.unread_limit_kib = sizes->unread_limit / NB_KIB;
    config.notes_kills = attempt->notes_kills;
    config.has_python = attempt->has_python;
    config.reads_kernel = attempt->reads_kernel;
    config.rule_sets = attempt->walks ? sizes->rule_sets : 0;
    config.has_switch_state = attempt->has_switch_state;
    config.has_task_registers = attempt->has_task_registers;
    struct bpf_map *constants = bpf_object__find_map_by_name(object, ".rodata");
    return bpf_map__set_initial_value(constants, &config, sizeof(config)) == 0 &&
           bpf_object__load(object) == 0;
}

static bool is_jitted(int program)
{
    struct bpf_prog_info info;
    uint32_t size = sizeof(info);
    memset(&info, 0, sizeof(info));
    return bpf_obj_get_info_by_fd(program, &info, &size) == 0 && info.jited_prog_len > 0;
}

/* Linux 6.12 for arm64 expects its JIT to inline the helpers for the current task, even with the
 * JIT off. The interpreter then calls a wild address and the kernel dies, so no test is safe. */
static bool is_safe_to_run(int program)
{
    struct utsname system;
    if (is_jitted(program))
        return true;
    bool kernel_is_32_bit = sizeof(long) == 4 && uname(&system) == 0 &&
                            strncmp(system.machine, "armv", 4) == 0 && system.machine[4] < '8';
    errno = ENOTSUP;
    return kernel_is_32_bit;
}

/* Stores a duplicate of the map's descriptor. For a map that was not created, `fd` stays -1. */
static bool keep_map(const struct bpf_object *object, const char *name, int *fd)
{
    const struct bpf_map *map = bpf_object__find_map_by_name(object, name);
    return !bpf_map__autocreate(map) || (*fd = dup_fd(bpf_map__fd(map))) >= 0;
}

static bool keep_programs(struct nb_programs *programs, const struct bpf_object *object,
                          bool asks_for_task)
{
    for (enum nb_program it = 0; it < NB_PROGRAM_COUNT; it++) {
        int fd = program_fd(object, sources[it].name);
        if (fd < 0)
            continue;
        if (asks_for_task && !is_safe_to_run(fd))
            return false;
        if (sources[it].caller_map) {
            if (!keep_map(object, sources[it].caller_map, &programs->fds[it]) ||
                bpf_map_update_elem(programs->fds[it], &(uint32_t){0}, &fd, BPF_ANY) != 0)
                return false;
            continue;
        }
        programs->fds[it] =
            sources[it].hook ? bpf_raw_tracepoint_open(sources[it].hook, fd) : dup_fd(fd);
        if (it == NB_ON_WAKING && programs->fds[it] < 0) {
            programs->wakes_at_sys_exit = true;
            programs->fds[it] = bpf_raw_tracepoint_open("sys_exit", fd);
        }
        if (programs->fds[it] < 0 && it < NB_ON_SIGNAL)
            return false;
    }
    return true;
}

/* A program cannot ask which perf event has called it before Linux 5.15. So each event after the
 * first gets a copy with its own index, made from the instructions that libbpf has relocated. */
static bool copy_for_events(struct nb_programs *programs, const struct bpf_object *object,
                            const struct nb_tracing *tracing)
{
    for (size_t index = 0; index < tracing->event_count; index++) {
        const enum nb_program which =
            tracing->events[index].kind == NB_PROBE_TRACEPOINT ? NB_ON_TRACEPOINT : NB_ON_PROBE;
        const struct bpf_program *program =
            bpf_object__find_program_by_name(object, sources[which].name);
        struct bpf_insn *code = (struct bpf_insn *)bpf_program__insns(program);
        const size_t count = bpf_program__insn_cnt(program);
        for (struct bpf_insn *it = code; it < code + count; it++) {
            if (it->code == (BPF_ALU64 | BPF_MOV) &&
                (uint32_t)it->imm / NB_EVENT_LIMIT == NB_BPF_FIRST_EVENT / NB_EVENT_LIMIT)
                it->imm = NB_BPF_FIRST_EVENT + (int)index;
        }
        programs->events[index] =
            index == 0 ? dup_fd(programs->fds[which])
                       : bpf_prog_load(bpf_program__type(program), sources[which].name,
                                       "Dual BSD/GPL", code, count, NULL);
        if (programs->events[index] < 0)
            return false;
    }
    return true;
}

/* Enables the walk only if it is JIT-compiled: an interpreted walk is slower than a copy. */
static bool keep_walk(struct nb_programs *programs, const struct bpf_object *object)
{
    const int *fds = programs->fds;
    return !is_jitted(fds[NB_ON_WALK]) ||
           (keep_map(object, "rules", &programs->rules) &&
            keep_map(object, "programs", &programs->tail_calls) &&
            bpf_map_update_elem(programs->tail_calls, &(uint32_t){NB_BPF_ON_TICK}, &fds[NB_ON_TICK],
                                BPF_ANY) == 0 &&
            bpf_map_update_elem(programs->tail_calls, &(uint32_t){NB_BPF_ON_WALK}, &fds[NB_ON_WALK],
                                BPF_ANY) == 0);
}

static bool load_sampler(struct nb_programs *programs, const struct attempt *attempt)
{
    const struct nb_target *target = attempt->target;
    char log[VERIFIER_LOG_SIZE];
    struct bpf_object *object = open_object("nanobee", nb_sampler_bpf, nb_sampler_bpf_end, &log);
    bool ok = object && load(object, attempt) &&
              keep_map(object, "stack_ends", &programs->stack_ends) &&
              keep_map(object, "rings", &programs->rings) &&
              keep_map(object, "counts", &programs->counts) &&
              keep_map(object, "running", &programs->running) &&
              keep_map(object, "copies_read", &programs->copies_read) &&
              keep_map(object, "threads", &programs->threads) &&
              keep_map(object, "allocations", &programs->allocations) &&
              keep_map(object, "python_processes", &programs->python_processes) &&
              nb_programs_number_cpus(programs, &attempt->possible) &&
              keep_programs(programs, object,
                            target->scope == NB_SCOPE_FAMILY || attempt->has_task_registers ||
                                attempt->inherits_stacks || attempt->notes_kills) &&
              keep_map(object, "event_rules", &programs->event_rules) &&
              copy_for_events(programs, object, attempt->tracing) &&
              (!attempt->walks || keep_walk(programs, object));
    if (ok && target->scope == NB_SCOPE_CGROUP)
        ok = keep_map(object, "cgroup", &programs->cgroup) &&
             nb_programs_set_cgroup(programs, target->cgroup.fd);
    int cause = errno;
    programs->family_id = ok && target->scope == NB_SCOPE_FAMILY ? id_of_map(object, "family") : 0;
    bpf_object__close(object);
    errno = cause;
    return ok;
}

/* The program needs bpf_snprintf (Linux 5.13). If it does not load, its descriptor stays -1. */
static void load_ksym_lookup(struct nb_programs *programs)
{
    char log[VERIFIER_LOG_SIZE];
    struct bpf_object *object = open_object("nb_ksym", nb_ksym_bpf, nb_ksym_bpf_end, &log);
    if (object && bpf_object__load(object) == 0) {
        programs->ksym_lookup = dup_fd(program_fd(object, "name_address"));
        programs->ksym_name = dup_fd(bpf_object__find_map_fd_by_name(object, "ksym_name"));
    }
    bpf_object__close(object);
}

void nb_programs_clear(struct nb_programs *programs)
{
    memset(programs, -1, sizeof(*programs));
    programs->wakes_at_sys_exit = false;
}

bool nb_programs_init(struct nb_programs *programs, const struct nb_target *target,
                      const struct nb_tracing *tracing, const struct nb_map_sizes *sizes)
{
    nb_programs_clear(programs);
    libbpf_set_print(NULL);
    struct attempt attempt = {target,
                              tracing,
                              sizes,
                              .has_switch_state = tracing->waits != NB_WAITS_NONE,
                              .has_task_registers = sizeof(long) == 8,
                              .walks = sizes->rule_sets > 0,
                              .has_python = sizes->interpreters > 0,
                              .reads_kernel = true,
                              .notes_kills = sizes->notes_kills,
                              .inherits_stacks = nb_bpf_inherits_stacks(sizes)};
    if (!nb_cpus_read("possible", &attempt.possible))
        return false;

    /* Each failure to load turns off one of these features, and loading is tried again. */
    bool *const features[] = {&attempt.has_switch_state,
                              &attempt.has_task_registers,
                              &attempt.inherits_stacks,
                              &attempt.notes_kills,
                              &attempt.walks,
                              &attempt.reads_kernel,
                              &attempt.has_python};
    bool loaded = load_sampler(programs, &attempt);
    for (size_t i = 0; !loaded && i < NB_COUNT(features); i++) {
        if (!*features[i])
            continue;
        *features[i] = false;
        nb_programs_deinit(programs);
        loaded = load_sampler(programs, &attempt);
    }
    if (loaded)
        load_ksym_lookup(programs);
    else
        nb_programs_deinit(programs);
    return loaded;
}

void nb_programs_deinit(struct nb_programs *programs)
{
    int *const others[] = {&programs->rings,
                           &programs->counts,
                           &programs->stack_ends,
                           &programs->running,
                           &programs->threads,
                           &programs->allocations,
                           &programs->rules,
                           &programs->tail_calls,
                           &programs->ksym_lookup,
                           &programs->ksym_name,
                           &programs->cgroup,
                           &programs->copies_read,
                           &programs->python_processes,
                           &programs->event_rules};
    for (size_t i = 0; i < NB_EVENT_LIMIT; i++)
        nb_close(&programs->events[i]);
    for (size_t i = NB_PROGRAM_COUNT; i > 0; i--)
        nb_close(&programs->fds[i - 1]);
    for (size_t i = 0; i < NB_COUNT(others); i++)
        nb_close(others[i]);
}
