/* floor count|walk HZ COMMAND...
 * Runs a command under one of floor.bpf.c's programs. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define RING_PAGES 64

extern const char nb_floor_bpf[], nb_floor_bpf_end[];

static int open_event(uint64_t kind, uint64_t period, int cpu)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(event),
        .config = kind,
        .sample_period = period,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
    };
    return (int)syscall(SYS_perf_event_open, &event, -1, cpu, -1, 0);
}

/* A ring that is mapped read-only overwrites itself, and so needs no reader. */
static void watch(const struct bpf_object *object, const char *name, uint64_t period_ns, int cpu)
{
    int ring = open_event(PERF_COUNT_SW_BPF_OUTPUT, 1, cpu);
    int clock = open_event(PERF_COUNT_SW_CPU_CLOCK, period_ns, cpu);
    int program = bpf_program__fd(bpf_object__find_program_by_name(object, name));
    if (mmap(NULL, (RING_PAGES + 1) * (size_t)getpagesize(), PROT_READ, MAP_SHARED, ring, 0) ==
            MAP_FAILED ||
        bpf_map_update_elem(bpf_object__find_map_fd_by_name(object, "rings"), &cpu, &ring, 0) !=
            0 ||
        ioctl(clock, PERF_EVENT_IOC_SET_BPF, program) != 0)
        err(1, "cannot sample CPU %d", cpu);
}

int main(int argc, char *argv[])
{
    int gate[2];
    char nothing;
    if (argc < 4 || pipe(gate) != 0)
        return 2;
    pid_t child = fork();
    if (child == 0) {
        close(gate[1]);
        if (read(gate[0], &nothing, 1) == 0)
            execvp(argv[3], argv + 3);
        err(127, "%s", argv[3]);
    }
    struct bpf_object *object =
        bpf_object__open_mem(nb_floor_bpf, (size_t)(nb_floor_bpf_end - nb_floor_bpf), NULL);
    if (!object ||
        bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"), &child,
                                   sizeof(child)) != 0 ||
        bpf_object__load(object) != 0)
        err(1, "cannot load the programs");
    for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++)
        watch(object, argv[1], 1000000000 / strtoul(argv[2], NULL, 10), cpu);
    close(gate[1]);
    return waitpid(child, NULL, 0) != child;
}
