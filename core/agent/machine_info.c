#include "agent/machine_info.h"

#include "agent/pipeline.h"

#include <unistd.h>

static size_t size_of_strings(char *const *strings)
{
    size_t size = 0;
    for (; strings && *strings; strings++)
        size += sizeof(*strings) + strlen(*strings) + 1;
    return size;
}

static bool check_online(const struct nb_cpus *online, uint32_t cpu, struct nb_error *error)
{
    for (uint32_t i = 0; i < online->count; i++) {
        if (cpu == NB_NONE || online->ids[i] == cpu)
            return true;
    }
    return NB_FAIL(error, "CPU %u is not online; choose one of the %u that are, from %u to %u", cpu,
                   online->count, online->ids[0], online->ids[online->count - 1]);
}

bool nb_machine_inspect(const struct nb_agent_config *config, struct nb_machine *machine,
                        struct nb_error *error)
{
    if (!nb_procfs_is_ours())
        return NB_FAIL(error, "/proc is missing or belongs to another pid namespace; "
                              "mount one with: mount -t proc proc /proc");
    struct nb_cpus cpus;
    *machine = (struct nb_machine){
        .present_cpus = nb_cpus_read("present", &cpus) ? cpus.count : 0,
        .page_size = nb_page_size(),
        .image_size = nb_image_size(),
        .state_size = sizeof(struct nb_pipeline),
        .arguments_size = size_of_strings(environ) + size_of_strings(config->collect->command),
    };
    for (enum nb_code_part part = 0; part < NB_CODE_PART_COUNT; part++)
        machine->code_part_sizes[part] = nb_code_part_size(part);
    machine->possible_cpus = nb_cpus_read("possible", &cpus) ? cpus.count : 0;
    if (!machine->present_cpus || !machine->possible_cpus || !nb_cpus_read("online", &cpus))
        return NB_FAIL(error, "cannot list the CPUs in /sys/devices/system/cpu; mount /sys");
    return check_online(&cpus, config->collect->cpu, error);
}
