#include "collect/culprits.h"

#include "base/text.h"
#include "os/clock.h"

#include <stdio.h>

void nb_busy_processes_add(struct nb_busy_processes *busy, const struct nb_raw_sample *tick,
                           uint64_t ns)
{
    struct nb_busy_process *place = busy->of;
    busy->all_ns += ns;
    for (struct nb_busy_process *it = busy->of; it < busy->of + NB_COUNT(busy->of); it++) {
        if (it->pid == tick->pid) {
            it->ns += tick->pid != 0 ? ns : 0;
            return;
        }
        place = it->ns < place->ns ? it : place;
    }
    *place = (struct nb_busy_process){tick->pid != 0 ? ns : 0, tick->pid, ""};
    memcpy(place->thread, tick->thread, sizeof(place->thread));
}

void nb_name_process(const char *program, const char *script, char *name, size_t capacity)
{
    char whole[2 * NB_SERVICE_NAME_SIZE];
    snprintf(whole, sizeof(whole), "%s%s%s", program, script && script[0] ? " " : "",
             script ? script : "");
    nb_text_clean(whole, strlen(whole), name, capacity);
}

void nb_culprits_add_listed(struct nb_culprits *culprits, const struct nb_inventory *inventory,
                            const struct nb_listed_process *process, uint32_t amount)
{
    struct nb_culprit *place = nb_culprits_add(culprits, process->pid, amount);
    if (place)
        nb_name_process(nb_inventory_name(inventory, process->program),
                        nb_inventory_name(inventory, process->script), place->name,
                        sizeof(place->name));
}

void nb_culprits_by_cpu(const struct nb_inventory *inventory, const struct nb_busy_processes *busy,
                        uint64_t span_ns, struct nb_culprits *culprits)
{
    *culprits = (struct nb_culprits){.measure = NB_BY_CPU_PERCENT};
    for (const struct nb_busy_process *it = busy->of; it < busy->of + NB_COUNT(busy->of); it++) {
        const uint32_t percent = (uint32_t)((100 * it->ns + span_ns / 2) / span_ns);
        const struct nb_listed_process *listed = nb_inventory_find(inventory, it->pid);
        struct nb_culprit *place = listed ? NULL : nb_culprits_add(culprits, it->pid, percent);
        if (listed)
            nb_culprits_add_listed(culprits, inventory, listed, percent);
        else if (place)
            nb_text_clean(it->thread, strnlen(it->thread, sizeof(it->thread)), place->name,
                          sizeof(place->name));
    }
}

void nb_culprits_by_size(struct nb_inventory *inventory, uint32_t except,
                         struct nb_culprits *culprits)
{
    *culprits = (struct nb_culprits){.measure = NB_BY_RESIDENT_KIB};
    nb_inventory_update(inventory, nb_clock_now_ns());
    for (const struct nb_listed_process *it = inventory->entries;
         it < inventory->entries + inventory->count; it++) {
        if (!it->has_ended && it->pid != except)
            nb_culprits_add_listed(culprits, inventory, it, it->kib);
    }
}

void nb_culprits_by_io(struct nb_inventory *inventory, struct nb_culprits *culprits)
{
    *culprits = (struct nb_culprits){.measure = NB_BY_TRANSFERRED_KIB};
    nb_inventory_update(inventory, nb_clock_now_ns());
    for (struct nb_listed_process *it = inventory->entries;
         it < inventory->entries + inventory->count; it++) {
        char path[32];
        uint64_t read;
        uint64_t written;
        snprintf(path, sizeof(path), "/proc/%u/io", it->pid);
        if (it->has_ended || !nb_procfs_number(path, "read_bytes: ", &read) ||
            !nb_procfs_number(path, "write_bytes: ", &written))
            continue;
        const uint32_t kib = (uint32_t)((read + written) / NB_KIB);
        nb_culprits_add_listed(culprits, inventory, it, kib - it->io_kib);
        it->io_kib = kib;
    }
}
