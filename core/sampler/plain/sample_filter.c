#include "sampler/plain/sample_filter.h"

#include <stdio.h>
#include <string.h>

#define NAME_COUNT 256

size_t nb_sample_filter_size(uint32_t family_capacity)
{
    return nb_round_up(family_capacity * sizeof(struct nb_descendant), NB_ARENA_ALIGN) +
           NAME_COUNT * sizeof(struct nb_thread_name);
}

void nb_sample_filter_init(struct nb_sample_filter *filter, struct nb_arena *arena,
                           const struct nb_target *target, uint32_t family_capacity)
{
    *filter = (struct nb_sample_filter){.target = target, .family_capacity = family_capacity};
    filter->names = nb_arena_take(arena, NAME_COUNT * sizeof(*filter->names));
    filter->family = nb_arena_take(arena, family_capacity * sizeof(*filter->family));
}

/* ---- The target ---- */

static struct nb_descendant *find_descendant(const struct nb_sample_filter *filter, uint32_t pid)
{
    for (uint32_t i = 0; i < filter->family_count; i++) {
        if (filter->family[i].pid == pid)
            return &filter->family[i];
    }
    return NULL;
}

/* The list keeps its order, so that add_descendant evicts the oldest exited process. */
static void remove_descendant(struct nb_sample_filter *filter, struct nb_descendant *descendant)
{
    if (descendant)
        memmove(descendant, descendant + 1,
                (size_t)(filter->family + --filter->family_count - descendant) *
                    sizeof(*descendant));
}

static void add_descendant(struct nb_sample_filter *filter, uint32_t pid)
{
    for (uint32_t i = 0;
         filter->family_count == filter->family_capacity && i < filter->family_count; i++) {
        if (filter->family[i].exited)
            remove_descendant(filter, &filter->family[i]);
    }
    if (filter->family_count < filter->family_capacity)
        filter->family[filter->family_count++] = (struct nb_descendant){.pid = pid};
    else
        filter->counts.untracked++;
}

/* For a cgroup, perf has already left out the other processes. */
bool nb_sample_filter_is_target(const struct nb_sample_filter *filter, uint32_t pid)
{
    enum nb_scope scope = filter->target->scope;
    return scope == NB_SCOPE_SYSTEM || scope == NB_SCOPE_CGROUP ||
           nb_target_has_pid(filter->target, pid) || find_descendant(filter, pid);
}

static void follow_family(struct nb_sample_filter *filter, const struct nb_task_event *event)
{
    struct nb_descendant *descendant = find_descendant(filter, event->pid);
    if (event->kind == NB_TASK_ENDED && descendant)
        descendant->exited = true;
    if (event->kind != NB_TASK_STARTED)
        return;
    remove_descendant(filter, descendant); /* an earlier process with the same pid */
    if (nb_sample_filter_is_target(filter, event->parent_pid))
        add_descendant(filter, event->pid);
}

/* After a gap in the changes, asks /proc once whether an unknown process is a descendant. */
static bool find_missed_descendant(struct nb_sample_filter *filter, uint32_t pid)
{
    struct nb_thread_name *known = &filter->names[pid % NAME_COUNT];
    if (filter->target->scope != NB_SCOPE_FAMILY || filter->gaps == 0 || pid == 0 ||
        (known->tid == pid && known->gaps == filter->gaps))
        return false;
    uint64_t ancestor = pid;
    for (int left = NB_ANCESTRY_LIMIT;
         left > 0 && !nb_sample_filter_is_target(filter, (uint32_t)ancestor); left--) {
        if (!nb_procfs_status((uint32_t)ancestor, "PPid:", &ancestor))
            break;
    }
    bool is_descendant = nb_sample_filter_is_target(filter, (uint32_t)ancestor);
    if (is_descendant)
        add_descendant(filter, pid);
    *known = (struct nb_thread_name){pid, filter->gaps, ""};
    nb_procfs_thread_name(pid, known->name, sizeof(known->name));
    return is_descendant;
}

/* ---- Names ---- */

struct nb_thread_name nb_sample_filter_name_of(struct nb_sample_filter *filter, uint32_t tid)
{
    struct nb_thread_name *known = &filter->names[tid % NAME_COUNT];
    if (known->tid != tid) {
        *known = (struct nb_thread_name){.tid = tid};
        nb_procfs_thread_name(tid, known->name, sizeof(known->name));
    }
    return *known;
}

void nb_sample_filter_note(struct nb_sample_filter *filter, const struct nb_task_event *event)
{
    if (event->pid == 0) /* outside our pid namespace */
        return;
    if (filter->target->scope == NB_SCOPE_FAMILY && event->pid == event->tid)
        follow_family(filter, event);
    if (event->kind == NB_TASK_ENDED || !nb_sample_filter_is_target(filter, event->pid))
        return;

    struct nb_thread_name named = {0};
    if (event->kind == NB_TASK_STARTED)
        named = nb_sample_filter_name_of(filter, event->parent_tid);
    else
        memcpy(named.name, event->name, sizeof(named.name));
    named.tid = event->tid;
    named.gaps = 0;
    filter->names[event->tid % NAME_COUNT] = named;
}

bool nb_sample_filter_keep(struct nb_sample_filter *filter, struct nb_raw_sample *sample)
{
    if (!nb_sample_filter_is_target(filter, sample->pid) &&
        !find_missed_descendant(filter, sample->pid))
        return false;
    sample->idle = sample->tid == 0 && !sample->registers;
    if (sample->idle)
        snprintf(sample->thread, sizeof(sample->thread), "swapper/%u", sample->cpu % 100000);
    else if (sample->tid != 0)
        memcpy(sample->thread, nb_sample_filter_name_of(filter, sample->tid).name,
               NB_THREAD_NAME_SIZE);
    return true;
}
