#include "sampler/programs.h"

#include "os/memory.h"
#include "os/procfs.h"
#include "shared.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

extern const char nb_sampler_bpf[], nb_sampler_bpf_end[];
extern const char nb_namer_bpf[], nb_namer_bpf_end[];

/* An element and a bucket of a preallocated hash map, with some slack. */
#define FAMILY_ENTRY_COST 96

/* Without a buffer of ours, libbpf would ask for 16 MiB to hold the verifier's complaint. */
#define VERIFIER_LOG_SIZE 1024

size_t nb_programs_size(uint32_t possible_cpus, uint32_t family_capacity)
{
    const size_t objects = 12; /* programs and maps, of under a page each */
    return nb_round_up(objects * nb_page_size() + (size_t)possible_cpus * 256 +
                           (size_t)family_capacity * FAMILY_ENTRY_COST,
                       nb_page_size());
}

static struct bpf_object *open_object(const char *name, const char *start, const char *end,
                                      char (*log)[VERIFIER_LOG_SIZE])
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = name, .kernel_log_buf = *log,
                .kernel_log_size = sizeof(*log));
    return bpf_object__open_mem(start, (size_t)(end - start), &options);
}

static int keep(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static int program_fd(const struct bpf_object *object, const char *name)
{
    return bpf_program__fd(bpf_object__find_program_by_name(object, name));
}

static struct nb_bpf_config configure(const struct nb_target *target)
{
    static const __u16 scopes[] = {[NB_SCOPE_SYSTEM] = NB_BPF_EVERYTHING,
                                   [NB_SCOPE_PROCESS] = NB_BPF_PROCESS,
                                   [NB_SCOPE_FAMILY] = NB_BPF_FAMILY,
                                   [NB_SCOPE_CGROUP] = NB_BPF_CGROUP};
    return (struct nb_bpf_config){target->namespace_device, target->namespace_inode,
                                  target->pid_in_namespace, scopes[target->scope],
                                  target->skip_idle};
}

static bool load(struct bpf_object *object, const struct nb_bpf_config *config,
                 uint32_t family_capacity)
{
    bool family = config->scope == NB_BPF_FAMILY;
    struct bpf_map *family_map = bpf_object__find_map_by_name(object, "family");
    bpf_map__set_autocreate(family_map, family);
    bpf_map__set_max_entries(family_map, family_capacity);
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, "on_new_task"), family);
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, "on_task_freed"), family);
    bpf_map__set_autocreate(bpf_object__find_map_by_name(object, "cgroup"),
                            config->scope == NB_BPF_CGROUP);

    struct bpf_map *constants = bpf_object__find_map_by_name(object, ".rodata");
    return bpf_map__set_initial_value(constants, config, sizeof(*config)) == 0 &&
           bpf_object__load(object) == 0;
}

/* Linux 6.12 for arm64 leaves bpf_get_current_task to its JIT to inline, even with the JIT
 * off. The interpreter then calls a wild address, and the kernel dies: no probe could survive. */
static bool is_safe_to_run(int program)
{
    struct bpf_prog_info info;
    struct utsname system;
    uint32_t size = sizeof(info);
    memset(&info, 0, sizeof(info));
    if (bpf_obj_get_info_by_fd(program, &info, &size) == 0 && info.jited_prog_len > 0)
        return true;
    bool kernel_is_narrow = sizeof(long) == 4 && uname(&system) == 0 &&
                            strncmp(system.machine, "armv", 4) == 0 && system.machine[4] < '8';
    errno = ENOTSUP;
    return kernel_is_narrow;
}

static bool follow_family(struct nb_programs *programs, const struct bpf_object *object)
{
    static const char *const hooks[][2] = {{"sched_process_free", "on_task_freed"},
                                           {"task_newtask", "on_new_task"}};
    for (size_t i = 0; i < NB_COUNT(hooks); i++) {
        programs->family_links[i] =
            bpf_raw_tracepoint_open(hooks[i][0], program_fd(object, hooks[i][1]));
        if (programs->family_links[i] < 0)
            return false;
    }
    return true;
}

static bool load_sampler(struct nb_programs *programs, const struct nb_target *target,
                         uint32_t family_capacity)
{
    char log[VERIFIER_LOG_SIZE];
    struct nb_bpf_config config = configure(target);
    struct bpf_object *object = open_object("nanobee", nb_sampler_bpf, nb_sampler_bpf_end, &log);
    bool ok = object && load(object, &config, family_capacity) &&
              (programs->on_tick = keep(program_fd(object, "on_tick"))) >= 0 &&
              (programs->rings = keep(bpf_object__find_map_fd_by_name(object, "rings"))) >= 0 &&
              (programs->counts = keep(bpf_object__find_map_fd_by_name(object, "counts"))) >= 0;
    if (ok && target->scope == NB_SCOPE_FAMILY)
        ok = is_safe_to_run(programs->on_tick) &&
             is_safe_to_run(program_fd(object, "on_new_task")) && follow_family(programs, object);
    else if (ok && target->scope == NB_SCOPE_CGROUP)
        ok = bpf_map_update_elem(bpf_object__find_map_fd_by_name(object, "cgroup"), &(uint32_t){0},
                                 &target->cgroup_fd, BPF_ANY) == 0;
    int cause = errno;
    bpf_object__close(object);
    errno = cause;
    return ok;
}

/* It needs bpf_snprintf, from Linux 5.13. Trying is the probe. */
static void load_namer(struct nb_programs *programs)
{
    char log[VERIFIER_LOG_SIZE];
    struct bpf_object *object = open_object("nb_namer", nb_namer_bpf, nb_namer_bpf_end, &log);
    if (object && bpf_object__load(object) == 0) {
        programs->namer = keep(program_fd(object, "name_address"));
        programs->answer = keep(bpf_object__find_map_fd_by_name(object, "answer"));
    }
    bpf_object__close(object);
}

bool nb_programs_init(struct nb_programs *programs, const struct nb_target *target,
                      uint32_t family_capacity)
{
    *programs = NB_NO_PROGRAMS;
    libbpf_set_print(NULL);
    bool loaded = load_sampler(programs, target, family_capacity);
    if (loaded)
        load_namer(programs);
    else
        nb_programs_deinit(programs);
    return loaded;
}

void nb_programs_deinit(struct nb_programs *programs)
{
    nb_close(&programs->on_tick);
    nb_close(&programs->rings);
    nb_close(&programs->counts);
    nb_close(&programs->family_links[0]);
    nb_close(&programs->family_links[1]);
    nb_close(&programs->namer);
    nb_close(&programs->answer);
}

bool nb_programs_set_ring(const struct nb_programs *programs, uint32_t cpu, int fd)
{
    return bpf_map_update_elem(programs->rings, &cpu, &fd, BPF_ANY) == 0;
}

void nb_programs_clear_ring(const struct nb_programs *programs, uint32_t cpu)
{
    bpf_map_delete_elem(programs->rings, &cpu);
}

struct nb_sample_counts nb_programs_count(const struct nb_programs *programs)
{
    struct nb_sample_counts sum = {0};
    int cpus = libbpf_num_possible_cpus();
    if (cpus <= 0 || cpus > NB_CPU_LIMIT)
        return sum;
    struct nb_bpf_counts counts[cpus];
    if (bpf_map_lookup_elem(programs->counts, &(uint32_t){0}, counts) != 0)
        return sum;
    for (int cpu = 0; cpu < cpus; cpu++) {
        sum.taken += counts[cpu].taken;
        sum.lost += counts[cpu].lost;
        sum.untracked += counts[cpu].untracked;
    }
    return sum;
}

void nb_programs_name(const struct nb_programs *programs, uint64_t address, char *name,
                      size_t capacity)
{
    char answer[NB_BPF_NAME_SIZE];
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));
    bool named = bpf_prog_test_run_opts(programs->namer, &run) == 0 && run.retval == 1 &&
                 bpf_map_lookup_elem(programs->answer, &(uint32_t){0}, answer) == 0 &&
                 strncmp(answer, "0x", 2) != 0;
    snprintf(name, capacity, "%s", named ? answer : "");
}
