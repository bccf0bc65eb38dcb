#include "report/rss_profile.h"

static uint16_t add_name(struct nb_profile *profile, const char *text, bool *fits)
{
    const uint32_t id = nb_string_set_intern(&profile->string_table->strings, text);
    *fits &= id != NB_NONE;
    return (uint16_t)id;
}

static uint16_t add_entry(struct nb_table *table, const void *key, bool *fits)
{
    const uint32_t id = *fits ? nb_table_intern(table, key) : NB_NONE;
    *fits &= id != NB_NONE;
    return (uint16_t)id;
}

static bool add_value(struct nb_profile *profile, const struct nb_inventory *inventory,
                      const struct nb_listed_process *process, uint32_t kib)
{
    bool fits = true;
    const uint16_t program =
        add_name(profile, nb_inventory_name(inventory, process->program), &fits);
    const struct nb_task task = {
        {[NB_SCRIPT_NAME] = add_name(profile, nb_inventory_name(inventory, process->script), &fits),
         [NB_THREAD_NAME] = program,
         [NB_EXECUTABLE_NAME] = program},
        .pid = process->pid};
    const struct nb_location location = {
        .function = {.name = kib > 0 ? program : add_name(profile, "[ended]", &fits),
                     .kind = kib > 0 ? NB_FUNCTION_GROUP : NB_FUNCTION_MARK}};
    const struct nb_node node = {NB_ROOT, add_entry(&profile->locations, &location, &fits)};
    struct nb_sample sample = {.count = 1, .value = (uint64_t)kib * NB_KIB};
    sample.service = add_name(profile, nb_inventory_name(inventory, process->service), &fits);
    sample.task = add_entry(&profile->tasks, &task, &fits);
    sample.stack = add_entry(&profile->nodes, &node, &fits);
    return fits && nb_profile_add(profile, sample);
}

static uint32_t add_values(struct nb_profile *profile, const struct nb_job *job,
                           struct nb_sample_range range, bool takes_all)
{
    uint32_t done = 0;
    nb_profile_clear(profile);
    profile->type = NB_TYPE_RSS;
    profile->is_coarse = true;
    for (; done < range.count; done++) {
        const struct nb_listed_process *it = &job->inventory->entries[range.first + done];
        const uint32_t count = profile->count;
        if (it->reported_kib > 0 && (((it->has_changed || takes_all) &&
                                      !add_value(profile, job->inventory, it, it->reported_kib)) ||
                                     (it->is_gone && !add_value(profile, job->inventory, it, 0)))) {
            profile->count = count;
            break;
        }
    }
    return done;
}

uint32_t nb_rss_profile_build(struct nb_profile *profile, const struct nb_job *job,
                              struct nb_sample_range range, bool takes_all)
{
    uint32_t done = add_values(profile, job, range, takes_all);
    if (done < range.count && profile->count == 0) {
        nb_string_table_clear(profile->string_table);
        done = add_values(profile, job, range, takes_all);
    }
    const uint64_t span_ms = (job->window->end_ns - job->sizes_start_ns) / NB_NS_PER_MS;
    profile->duration_ms = (uint32_t)NB_MIN(NB_MAX(span_ms, 1), NB_SPAN_LIMIT_MS);
    profile->start_ns =
        job->window->end_ns - NB_MIN(profile->duration_ms * NB_NS_PER_MS, job->window->end_ns);
    nb_profile_sort(profile);
    return done;
}
