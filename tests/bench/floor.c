/* floor HZ CPU COMMAND...
 * Runs a command with floor.bpf.c on that CPU. */
#include <bpf/libbpf.h>
#include <err.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

extern const char nb_floor_bpf[], nb_floor_bpf_end[];

static void watch(int program, uint64_t period_ns, int cpu)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(event),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
    };
    int clock = (int)syscall(SYS_perf_event_open, &event, -1, cpu, -1, 0);
    if (ioctl(clock, PERF_EVENT_IOC_SET_BPF, program) != 0)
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
        err(1, "cannot load the program");
    int program = bpf_program__fd(bpf_object__find_program_by_name(object, "count"));
    watch(program, 1000000000 / strtoul(argv[1], NULL, 10), (int)strtol(argv[2], NULL, 10));
    close(gate[1]);
    return waitpid(child, NULL, 0) != child;
}
