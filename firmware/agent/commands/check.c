#include "commands/check.h"

#include "agent/machine_info.h"
#include "base/text.h"
#include "collect/deaths.h"
#include "collect/interpreters.h"
#include "elf/describe.h"
#include "os/capabilities.h"
#include "os/clock.h"
#include "os/directory.h"
#include "os/memory.h"
#include "sampler/errno_hint.h"
#include "symbolize/kallsyms.h"
#include "unwind/arch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

/* The kernel's options for each feature, with those that they depend on. A problem that names the
 * first option of a row asks for the whole row. */
static const char *const kernel_options[] = {
    "PERF_EVENTS",
    "BPF_SYSCALL BPF_JIT PERF_EVENTS FTRACE UPROBE_EVENTS",
    "BPF_JIT",
    "FTRACE UPROBE_EVENTS",
    "UPROBE_EVENTS FTRACE",
    "KPROBE_EVENTS KPROBES FTRACE",
    "CGROUPS",
    "CGROUP_PERF CGROUPS",
    "KALLSYMS",
    "HIGH_RES_TIMERS",
    "PROC_EVENTS CONNECTOR",
    "PRINTK",
    "PSI",
    "EPOLL",
};

struct report {
    struct nb_writer *writer;
    char options[256]; /* that would enable the rest, each between spaces */
};

static void add_options(struct report *report, const char *problem, const char *row)
{
    char word[32];
    snprintf(word, sizeof(word), "CONFIG_%.*s", (int)strcspn(row, " "), row);
    if (!strstr(problem, word))
        return;
    for (size_t length; *row; row += length + (row[length] == ' ')) {
        const size_t used = strlen(report->options);
        length = strcspn(row, " ");
        snprintf(word, sizeof(word), " %.*s ", (int)length, row);
        if (!strstr(report->options, word))
            snprintf(report->options + used, sizeof(report->options) - used, "%s", word + 1);
    }
}

/* Writes one line of the report. Returns true if `problem` is NULL, meaning the feature works. */
static bool answer(struct report *report, const char *subject, const char *problem)
{
    nb_writer_format(report->writer, "%-4s %s%s", problem ? "no" : "yes", subject,
                     problem ? ": " : "");
    nb_writer_text(report->writer, problem ? problem : "");
    nb_writer_text(report->writer, "\n");
    for (size_t i = 0; problem && i < NB_COUNT(kernel_options); i++)
        add_options(report, problem, kernel_options[i]);
    return !problem;
}

static void write_fragment(struct report *report)
{
    char *rest = report->options;
    if (rest[1])
        nb_writer_text(report->writer,
                       "\n# This fragment of the kernel's configuration would enable more:\n");
    for (const char *option; (option = strtok_r(rest, " ", &rest));)
        nb_writer_format(report->writer, "CONFIG_%s=y\n", option);
}

struct trial {
    struct nb_agent_config config;
    struct nb_machine machine;
    struct nb_plan plan;
    struct nb_sampler sampler; /* already closed, but it still records what failed */
    bool bpf_names_kernel, bpf_walks_python, bpf_sees_signals;
    struct nb_error error;
};

static bool open_and_close(struct trial *trial, struct nb_target target)
{
    struct nb_sampler_config config = {target,
                                       trial->machine.present_cpus,
                                       NB_NONE,
                                       NB_NS_PER_S / trial->config.collect->frequency_hz,
                                       NB_ARCH_NATIVE.perf_mask,
                                       trial->plan.sampler,
                                       .tracing = &trial->config.collect->tracing};
    struct nb_region region;
    size_t size = nb_sampler_size(config.cpu_capacity, &config.sizes);
    bool opened = nb_region_init(&region, size, 0) ||
                  NB_FAIL(&trial->error, "cannot reserve memory: %s", strerror(errno));
    struct nb_arena arena = nb_arena_over(region.start, region.size);
    opened = opened && nb_sampler_init(&trial->sampler, &arena, &config, &trial->error);
    if (opened) {
        trial->bpf_names_kernel = trial->sampler.programs.ksym_lookup >= 0;
        trial->bpf_sees_signals = trial->sampler.programs.fds[NB_ON_SIGNAL] >= 0;
        trial->bpf_walks_python = trial->sampler.programs.python_processes >= 0;
        nb_sampler_deinit(&trial->sampler);
    }
    nb_region_deinit(&region);
    return opened;
}

/* Returns the problem, or NULL. Like a real run, tries smaller rings if locking them fails. */
static const char *try_target(struct trial *trial, struct nb_target target)
{
    if (!nb_plan_make(&trial->config, &trial->machine, &trial->plan, &trial->error))
        return trial->error.message;
    while (!open_and_close(trial, target)) {
        if (!trial->sampler.lock_refused ||
            !nb_plan_shrink_rings(&trial->config, &trial->machine, &trial->plan))
            return trial->error.message;
    }
    return NULL;
}

static const char *bpf_problem(struct trial *trial)
{
    int cause = trial->sampler.bpf_failure;
    nb_error_set(&trial->error, "%s; %s", strerror(cause), nb_errno_hint_for_bpf(cause));
    return cause ? trial->error.message : NULL;
}

static const char *command_bpf_problem(struct trial *trial)
{
    const char *problem =
        try_target(trial, (struct nb_target){NB_SCOPE_FAMILY, .pid = (uint32_t)getpid()});
    return problem ? problem : bpf_problem(trial);
}

/* Without eBPF, perf may take the root of the hierarchy and still refuse every cgroup below it. */
static void descend_into_a_cgroup(char *path, size_t capacity)
{
    struct nb_directory entries;
    if (!nb_directory_open(&entries, AT_FDCWD, path))
        return;
    const char *name = nb_directory_next(&entries);
    while (name && !entries.is_folder)
        name = nb_directory_next(&entries);
    if (name)
        snprintf(path + strlen(path), capacity - strlen(path), "/%s", name);
    nb_directory_close(&entries);
}

static const char *cgroup_problem(struct trial *trial)
{
    char path[512];
    if (!nb_procfs_mount_point("cgroup2", path, sizeof(path)))
        return access("/proc/self/cgroup", F_OK) == 0 ? "run mount -t cgroup2 none /sys/fs/cgroup"
                                                      : "the kernel needs CONFIG_CGROUPS";
    descend_into_a_cgroup(path, sizeof(path));
    return try_target(trial, (struct nb_target){NB_SCOPE_CGROUP, .cgroup_path = path});
}

/* ---- The other profiles ---- */

/* Tries `tracing` on this process, as a run would. */
static const char *tracing_problem(struct trial *trial, struct nb_tracing tracing)
{
    struct nb_collect_config collect = *trial->config.collect;
    const struct nb_collect_config *usual = trial->config.collect;
    collect.tracing = tracing;
    collect.tracing.skips_cpu = true;
    collect.python =
        NB_PYTHON_OFF; /* a run goes on without these programs, which are slow to load */
    trial->config.collect = &collect;
    const char *problem =
        try_target(trial, (struct nb_target){NB_SCOPE_PROCESS, .pid = (uint32_t)getpid()});
    trial->config.collect = usual;
    return problem;
}

/* Which functions can be probed depends on the program, so this stops short of probing one. */
static const char *probe_problem(struct trial *trial, enum nb_probe_kind kind)
{
    struct nb_tracefs tracefs = NB_NO_TRACEFS;
    const bool can_define = nb_tracefs_open(&tracefs, &trial->error) &&
                            nb_tracefs_can_define(&tracefs, kind, &trial->error);
    nb_tracefs_close(&tracefs);
    return can_define ? NULL : trial->error.message;
}

static void check_profiles(struct report *report, struct trial *trial, bool has_bpf)
{
    static const char needs_bpf[] = "that needs eBPF";
    const struct nb_probe tracepoint = {NB_PROBE_TRACEPOINT, .pattern = "task:task_rename"};
    answer(report, "--off-cpu", tracing_problem(trial, (struct nb_tracing){.off_cpu = true}));
    answer(report, "--page-faults",
           tracing_problem(trial, (struct nb_tracing){.page_faults = true}));
    answer(report, "--event with a tracepoint",
           has_bpf ? tracing_problem(trial,
                                     (struct nb_tracing){.event_count = 1, .events = {tracepoint}})
                   : needs_bpf);
    answer(report, "--event with a kprobe",
           has_bpf                                      ? probe_problem(trial, NB_PROBE_KERNEL)
           : strstr(report->options, " UPROBE_EVENTS ") ? "that needs eBPF and CONFIG_KPROBE_EVENTS"
                                                        : needs_bpf);
    const char *uprobe_problem = has_bpf ? probe_problem(trial, NB_PROBE_USER) : needs_bpf;
    answer(report, "--event with a uprobe", uprobe_problem);
    answer(report, "--heap", NB_WITH_HEAP ? uprobe_problem : "this build lacks NANOBEE_HEAP");
}

/* ---- The rest ---- */

static const char *kernel_names_problem(const struct trial *trial)
{
    if (access("/proc/kallsyms", F_OK) != 0)
        return "the kernel needs CONFIG_KALLSYMS";
    if (trial->bpf_names_kernel || nb_kallsyms_shows_addresses("/proc/kallsyms"))
        return NULL;
    return nb_procfs_sysctl("kernel/kptr_restrict") >= 2 ? "set kernel.kptr_restrict=1"
                                                         : "grant CAP_SYSLOG";
}

static const char *timer_problem(void)
{
    struct timespec step;
    bool fine = clock_getres(CLOCK_MONOTONIC, &step) == 0 && step.tv_nsec <= 1000;
    return fine ? NULL : "the kernel needs CONFIG_HIGH_RES_TIMERS";
}

/* Returns why the process's Python cannot be read, or NULL. */
static const char *python_problem(uint32_t pid, struct nb_runtime *runtime)
{
    struct nb_lines lines;
    bool is_found = false;
    if (!nb_lines_open(&lines, "/proc/%u/maps", pid))
        return errno == ENOENT ? "there is no such process" : "grant CAP_SYS_PTRACE";
    for (struct nb_map map; !is_found && nb_procfs_next_map(&lines, &map);) {
        struct nb_elf elf;
        int fd = map.inode != 0 ? nb_mapped_file_open(pid, &map, nb_clock_now_ns()) : -1;
        is_found = fd >= 0 && nb_elf_read(fd, &elf) &&
                   nb_interpreters_recognize(&elf, nb_text_basename(map.path), runtime);
        nb_close(&fd);
    }
    nb_lines_close(&lines);
    return is_found ? runtime->problem : "no CPython is recognized in it";
}

static void check_python(struct report *report, uint32_t pid, bool bpf_walks_python)
{
    struct nb_runtime runtime = {0};
    char subject[48];
    const char *problem =
        NB_WITH_PYTHON ? python_problem(pid, &runtime) : "this build lacks NANOBEE_PYTHON";
    snprintf(subject, sizeof(subject), "Python%s%s in process %u", runtime.version[0] ? " " : "",
             runtime.version, pid);
    answer(report, subject, problem || bpf_walks_python ? problem : "that needs eBPF");
}

/* Returns NULL if `fd` is open, and closes it; otherwise says what errno means. */
static const char *source_problem(int fd, const char *if_denied, const char *if_absent)
{
    const char *problem = fd >= 0                             ? NULL
                          : errno == ENOTSUP                  ? "run in the initial pid namespace"
                          : errno == EPERM || errno == EACCES ? if_denied
                                                              : if_absent;
    nb_close(&fd);
    return problem;
}

static void check_incidents(struct report *report, bool sees_signals)
{
    answer(report, "crashes",
           sees_signals
               ? NULL
               : source_problem(nb_deaths_open_exits(), "without tracepoints, grant CAP_NET_ADMIN",
                                "that needs eBPF, or CONFIG_PROC_EVENTS"));
    answer(report, "stacks and addresses of crashes", sees_signals ? NULL : "that needs eBPF");
    const char *log_problem =
        source_problem(nb_deaths_open_log(), "grant CAP_SYSLOG, to read /dev/kmsg",
                       "that needs /dev/kmsg, and CONFIG_PRINTK");
    answer(report, "OOM kills", sees_signals ? NULL : log_problem);
    answer(report, "sizes of OOM victims", log_problem);
    answer(report, "triggers on pressure",
           nb_procfs_number("/proc/pressure/cpu", "total=", &(uint64_t){0})
               ? NULL
               : "that needs Linux 4.20, CONFIG_PSI, and perhaps psi=1");
}

static void check_capabilities(struct report *report)
{
    static const struct {
        const char *subject;
        uint64_t any_of;
        const char *remedy;
    } needs[] = {
        {"other users' processes", NB_CAP(SYS_PTRACE), "grant CAP_SYS_PTRACE"},
        {"other users' files", NB_CAP(DAC_READ_SEARCH) | NB_CAP(DAC_OVERRIDE),
         "grant CAP_DAC_READ_SEARCH"},
        {"deleted files", NB_CAP(CHECKPOINT_RESTORE) | NB_CAP(SYS_ADMIN),
         "grant CAP_CHECKPOINT_RESTORE"},
        {"priority over the profiled work", NB_CAP(SYS_NICE), "grant CAP_SYS_NICE"},
    };
    for (size_t i = 0; i < NB_COUNT(needs); i++)
        answer(report, needs[i].subject,
               nb_capabilities() & needs[i].any_of ? NULL : needs[i].remedy);
}

static void describe(struct nb_writer *writer, const struct trial *trial)
{
    struct utsname system;
    uname(&system);
    nb_writer_format(writer, "nanobee %s for %s; features:%s\n", NB_VERSION, NB_ARCH_NAME,
                     NB_FEATURES[0] ? NB_FEATURES : " none");
    nb_writer_format(writer, "Linux %s on %s; CPUs: %u; page size: %zu KiB\n", system.release,
                     system.machine, trial->machine.present_cpus, nb_page_size() / NB_KIB);
}

bool nb_check(uint32_t pid, struct nb_writer *writer)
{
    static char *const any_command[] = {"", NULL};
    const struct nb_collect_config collect = {
        .command = any_command, .cpu = NB_NONE, .frequency_hz = 99};
    struct trial trial = {
        .config = {&collect, .report = &(struct nb_report_config){
                                 .exports = true, .incidents = NB_INCIDENTS_IF_ROOM}}};
    bool has_machine = nb_machine_inspect(&trial.config, &trial.machine, &trial.error);
    struct report *report = &(struct report){writer, " "};
    describe(writer, &trial);

    struct nb_target self = {NB_SCOPE_PROCESS, .pid = (uint32_t)getpid()};
    bool samples =
        answer(report, "sampling", has_machine ? try_target(&trial, self) : trial.error.message);
    const bool bpf_walks_python = trial.bpf_walks_python;
    const bool bpf_sees_signals = trial.bpf_sees_signals;
    if (samples) {
        bool has_bpf = answer(report, "eBPF", bpf_problem(&trial));
        answer(report, "rings of the planned size",
               trial.machine.ring_limit ? "grant CAP_IPC_LOCK, or raise ulimit -l" : NULL);
        answer(report, "kernel function names", kernel_names_problem(&trial));
        if (has_bpf)
            answer(report, "eBPF for a command", command_bpf_problem(&trial));
        answer(report, "--cgroup", cgroup_problem(&trial));
        check_profiles(report, &trial, has_bpf);
        answer(report, "Python's functions",
               !NB_WITH_PYTHON    ? "this build lacks NANOBEE_PYTHON"
               : bpf_walks_python ? NULL
                                  : "that needs eBPF");
    }
    answer(report, "samples between scheduler ticks", timer_problem());
    if (NB_WITH_STORE)
        check_incidents(report, bpf_sees_signals);
    check_capabilities(report);
    if (pid != 0)
        check_python(report, pid, bpf_walks_python);
    write_fragment(report);
    return samples;
}
