#include "collect/trigger_watch.h"

#include "os/clock.h"

#include <assert.h>
#include <stdio.h>

#define CHECK_NS NB_NS_PER_S

/* Without a trigger on sizes, a process is worth a reading between windows if it has run this long.
 */
#define LEAST_BUSY_NS (20 * NB_NS_PER_MS)

/* ---- Pressure ---- */

/* Reads for how long some task has been stalled, in the target's cgroup or else in the system. */
static bool read_stalled_us(const struct nb_trigger_watch *watch, enum nb_metric metric,
                            uint64_t *stalled_us)
{
    static const char *const names[] = {"cpu", "memory", "io"};
    const char *name = names[metric - NB_METRIC_CPU_PRESSURE];
    const int cgroup = watch->sampler->config.target.cgroup.fd;
    char path[48];
    if (cgroup >= 0)
        snprintf(path, sizeof(path), "/proc/self/fd/%d/%s.pressure", cgroup, name);
    else
        snprintf(path, sizeof(path), "/proc/pressure/%s", name);
    return nb_procfs_number(path, "total=", stalled_us);
}

bool nb_trigger_watch_set(struct nb_trigger_watch *watch, const struct nb_triggers *triggers,
                          struct nb_error *error)
{
    uint64_t stalled_us[NB_TRIGGER_LIMIT] = {0};
    for (uint32_t i = 0; i < triggers->count; i++) {
        const struct nb_trigger *it = &triggers->of[i];
        if (it->metric >= NB_METRIC_CPU_PRESSURE &&
            !read_stalled_us(watch, it->metric, &stalled_us[i]))
            return NB_FAIL(error,
                           "cannot watch '%s'; the kernel needs CONFIG_PSI, and perhaps psi=1",
                           it->text);
    }
    for (uint32_t i = 0; i < triggers->count; i++) {
        if (i < watch->triggers.count &&
            strcmp(watch->triggers.of[i].text, triggers->of[i].text) == 0)
            continue;
        watch->states[i] = (struct nb_trigger_state){0};
        watch->stalled_us[i] = stalled_us[i];
        for (uint32_t j = 0; j < watch->inventory->count; j++)
            watch->inventory->entries[j].triggers &= (uint8_t) ~(1U << i);
    }
    watch->triggers = *triggers;
    return true;
}

/* ---- One trigger. Each returns whether it fires, and then has listed the culprits. ---- */

struct check {
    struct nb_trigger_watch *watch;
    uint32_t index;
    uint64_t from_ns, now_ns;
    struct nb_culprits culprits;
    uint32_t subject; /* for which the trigger has fired */
};

/* The condition holds for the culprits above `limit`, and perhaps for the whole target. */
static bool step(struct check *check, double limit, bool holds_for_all, uint64_t from_ns)
{
    struct nb_trigger_watch *watch = check->watch;
    struct nb_subjects subjects = {0};
    static_assert(NB_CULPRIT_LIMIT < NB_SUBJECT_LIMIT, "room for the whole target");
    for (uint32_t i = 0; i < check->culprits.count && check->culprits.of[i].amount > limit; i++)
        subjects.of[subjects.count++] = check->culprits.of[i].pid;
    if (holds_for_all)
        subjects.of[subjects.count++] = NB_WHOLE_TARGET;
    check->subject = nb_trigger_step(&watch->triggers, check->index, &watch->states[check->index],
                                     &subjects, from_ns, check->now_ns);
    return check->subject != 0;
}

/* The limit is for one process as a share of one CPU, and for all of them as a share of all CPUs.
 */
static bool check_cpu(struct check *check, double limit)
{
    const struct nb_trigger_watch *watch = check->watch;
    const uint64_t span_ns = check->now_ns - check->from_ns;
    uint32_t cpus = 0;
    for (uint32_t i = 0; i < watch->sampler->config.cpu_capacity; i++)
        cpus += watch->sampler->cpus[i].cpu != NB_NONE && watch->sampler->cpus[i].clock >= 0;
    nb_culprits_by_cpu(watch->inventory, &watch->busy, span_ns, &check->culprits);
    return step(check, limit, 100 * (double)watch->busy.all_ns > limit * (double)span_ns * cpus,
                check->from_ns);
}

/* Each process fires it once, until it has been back under the limit. */
static bool check_sizes(struct check *check, double limit)
{
    struct nb_inventory *inventory = check->watch->inventory;
    const uint8_t bit = (uint8_t)(1U << check->index);
    check->culprits = (struct nb_culprits){.measure = NB_BY_RESIDENT_KIB};
    for (struct nb_listed_process *it = inventory->entries;
         it < inventory->entries + inventory->count; it++) {
        if (it->kib <= limit)
            it->triggers &= (uint8_t)~bit;
        else if (!it->has_ended && !(it->triggers & bit) && nb_inventory_read(inventory, it->pid) &&
                 it->kib > limit)
            nb_culprits_add_listed(&check->culprits, inventory, it, it->kib);
    }
    if (!step(check, 0, false, check->now_ns))
        return false;
    const struct nb_holder *holders = check->watch->states[check->index].holders;
    for (const struct nb_holder *it = holders; it < holders + NB_SUBJECT_LIMIT; it++) {
        if (it->has_fired)
            nb_inventory_find(inventory, it->subject)->triggers |= bit;
    }
    return true;
}

/* Finding who uses the storage takes two readings, so that trigger fires one check later. */
static bool check_pressure(struct check *check, const struct nb_trigger *trigger)
{
    struct nb_trigger_watch *watch = check->watch;
    struct nb_trigger_state *state = &watch->states[check->index];
    struct nb_holder *whole = &state->holders[0];
    const uint64_t span_ns = check->now_ns - check->from_ns;
    const uint64_t before_us = watch->stalled_us[check->index];
    uint64_t *stalled_us = &watch->stalled_us[check->index];
    const bool holds = read_stalled_us(watch, trigger->metric, stalled_us) &&
                       *stalled_us > before_us &&
                       1e5 * (double)(*stalled_us - before_us) > trigger->limit * (double)span_ns;
    if (trigger->metric == NB_METRIC_IO_PRESSURE && holds && !whole->has_fired &&
        check->now_ns + 2 * CHECK_NS >= state->quiet_until_ns) {
        nb_culprits_by_io(watch->inventory, &check->culprits);
        if (whole->subject == 0) {
            *whole = (struct nb_holder){check->from_ns, NB_WHOLE_TARGET, false};
            return false;
        }
    }
    if (!step(check, UINT32_MAX, holds, check->from_ns))
        return false;
    if (trigger->metric == NB_METRIC_CPU_PRESSURE)
        nb_culprits_by_cpu(watch->inventory, &watch->busy, span_ns, &check->culprits);
    else if (trigger->metric == NB_METRIC_MEMORY_PRESSURE)
        nb_culprits_by_size(watch->inventory, 0, &check->culprits);
    return true;
}

/* ---- A check ---- */

static void add_incident(const struct check *check, const struct nb_trigger *trigger)
{
    struct nb_trigger_watch *watch = check->watch;
    struct nb_queued_incident *entry =
        nb_incident_queue_add(watch->queue,
                              trigger->metric == NB_METRIC_CPU   ? NB_INCIDENT_CPU
                              : trigger->metric == NB_METRIC_RSS ? NB_INCIDENT_MEMORY
                                                                 : NB_INCIDENT_PRESSURE,
                              check->now_ns);
    watch->fired_ns = check->now_ns;
    if (!entry)
        return;
    struct nb_incident *incident = &entry->incident;
    snprintf(incident->text, sizeof(incident->text), "%s", trigger->text);
    incident->culprits = check->culprits;
    if (check->culprits.count == 0)
        return;
    const struct nb_culprit *first = &check->culprits.of[0];
    for (uint32_t i = 0; i < check->culprits.count; i++)
        first = check->culprits.of[i].pid == check->subject ? &check->culprits.of[i] : first;
    const struct nb_listed_process *listed = nb_inventory_find(watch->inventory, first->pid);
    incident->pid = first->pid;
    incident->resident_bytes = listed ? (uint64_t)listed->kib * NB_KIB : 0;
    snprintf(incident->process, sizeof(incident->process), "%s", first->name);
    snprintf(incident->service, sizeof(incident->service), "%s",
             listed ? nb_inventory_name(watch->inventory, listed->service) : first->name);
}

uint64_t nb_trigger_watch_due_ns(const struct nb_trigger_watch *watch)
{
    return watch->triggers.count > 0 ? watch->checked_ns + CHECK_NS : NB_NEVER;
}

void nb_trigger_watch_step(struct nb_trigger_watch *watch, uint64_t now_ns)
{
    const struct nb_busy_processes *busy = &watch->busy;
    if (now_ns < watch->checked_ns + CHECK_NS)
        return;
    for (const struct nb_busy_process *it = busy->of; it < busy->of + NB_COUNT(busy->of); it++) {
        if (it->ns >= (watch->triggers.count > 0 ? 1 : LEAST_BUSY_NS))
            nb_inventory_read(watch->inventory, it->pid);
    }
    for (uint32_t i = 0; i < watch->triggers.count; i++) {
        const struct nb_trigger *trigger = &watch->triggers.of[i];
        struct check check = {watch, i, watch->checked_ns, .now_ns = now_ns};
        if (trigger->metric == NB_METRIC_CPU   ? check_cpu(&check, trigger->limit)
            : trigger->metric == NB_METRIC_RSS ? check_sizes(&check, trigger->limit)
                                               : check_pressure(&check, trigger))
            add_incident(&check, trigger);
    }
    watch->busy = (struct nb_busy_processes){0};
    watch->checked_ns = now_ns;
}
