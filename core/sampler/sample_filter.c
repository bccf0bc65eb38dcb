#include "sampler/sample_filter.h"

#include <stdio.h>
#include <string.h>

#define NAME_COUNT 256

size_t nb_sieve_size(uint32_t family_capacity)
{
    return nb_round_up(family_capacity * sizeof(struct nb_relative), NB_ARENA_ALIGN) +
           NAME_COUNT * sizeof(struct nb_thread_name);
}

void nb_sieve_init(struct nb_sieve *sieve, struct nb_arena *arena, const struct nb_target *target,
                   uint32_t family_capacity)
{
    *sieve = (struct nb_sieve){.target = target, .family_capacity = family_capacity};
    sieve->names = nb_arena_take(arena, NAME_COUNT * sizeof(*sieve->names));
    sieve->family = nb_arena_take(arena, family_capacity * sizeof(*sieve->family));
}

/* ---- The target ---- */

static struct nb_relative *find_relative(const struct nb_sieve *sieve, uint32_t pid)
{
    for (uint32_t i = 0; i < sieve->family_count; i++) {
        if (sieve->family[i].pid == pid)
            return &sieve->family[i];
    }
    return NULL;
}

/* The list keeps its order, so that the first to have exited is among the oldest. */
static void remove_relative(struct nb_sieve *sieve, struct nb_relative *relative)
{
    if (relative)
        memmove(relative, relative + 1,
                (size_t)(sieve->family + --sieve->family_count - relative) * sizeof(*relative));
}

static void add_relative(struct nb_sieve *sieve, uint32_t pid)
{
    for (uint32_t i = 0; sieve->family_count == sieve->family_capacity && i < sieve->family_count;
         i++) {
        if (sieve->family[i].exited)
            remove_relative(sieve, &sieve->family[i]);
    }
    if (sieve->family_count < sieve->family_capacity)
        sieve->family[sieve->family_count++] = (struct nb_relative){.pid = pid};
    else
        sieve->counts.untracked++;
}

/* perf itself keeps to a cgroup. */
static bool is_wanted(const struct nb_sieve *sieve, uint32_t pid)
{
    enum nb_scope scope = sieve->target->scope;
    return scope == NB_SCOPE_SYSTEM || scope == NB_SCOPE_CGROUP || pid == sieve->target->pid ||
           find_relative(sieve, pid);
}

static void follow_family(struct nb_sieve *sieve, const struct nb_task_event *event)
{
    struct nb_relative *relative = find_relative(sieve, event->pid);
    if (event->kind == NB_TASK_ENDED && relative)
        relative->exited = true;
    if (event->kind != NB_TASK_STARTED)
        return;
    remove_relative(sieve, relative); /* an earlier process of that number */
    if (is_wanted(sieve, event->parent_pid))
        add_relative(sieve, event->pid);
}

/* After forks were missed, /proc is asked once about each process that seems a stranger. */
static bool adopt(struct nb_sieve *sieve, uint32_t pid)
{
    struct nb_thread_name *known = &sieve->names[pid % NAME_COUNT];
    if (sieve->target->scope != NB_SCOPE_FAMILY || sieve->gaps == 0 || pid == 0 ||
        (known->tid == pid && known->gaps == sieve->gaps))
        return false;
    uint64_t ancestor = pid;
    for (int left = NB_ANCESTRY_LIMIT; left > 0 && !is_wanted(sieve, (uint32_t)ancestor); left--) {
        if (!nb_procfs_status((uint32_t)ancestor, "PPid:", &ancestor))
            break;
    }
    bool is_descendant = is_wanted(sieve, (uint32_t)ancestor);
    if (is_descendant)
        add_relative(sieve, pid);
    *known = (struct nb_thread_name){pid, sieve->gaps, ""};
    nb_procfs_thread_name(pid, known->name, sizeof(known->name));
    return is_descendant;
}

/* ---- Names ---- */

static struct nb_thread_name name_of(struct nb_sieve *sieve, uint32_t tid)
{
    struct nb_thread_name *known = &sieve->names[tid % NAME_COUNT];
    if (known->tid != tid) {
        *known = (struct nb_thread_name){.tid = tid};
        nb_procfs_thread_name(tid, known->name, sizeof(known->name));
    }
    return *known;
}

void nb_sieve_note(struct nb_sieve *sieve, const struct nb_task_event *event)
{
    if (event->pid == 0) /* outside our pid namespace */
        return;
    if (sieve->target->scope == NB_SCOPE_FAMILY && event->pid == event->tid)
        follow_family(sieve, event);
    if (event->kind == NB_TASK_ENDED || !is_wanted(sieve, event->pid))
        return;

    struct nb_thread_name named = {0};
    if (event->kind == NB_TASK_STARTED)
        named = name_of(sieve, event->parent_tid);
    else
        memcpy(named.name, event->name, sizeof(named.name));
    named.tid = event->tid;
    named.gaps = 0;
    sieve->names[event->tid % NAME_COUNT] = named;
}

bool nb_sieve_keep(struct nb_sieve *sieve, struct nb_raw_sample *sample)
{
    if (!is_wanted(sieve, sample->pid) && !adopt(sieve, sample->pid))
        return false;
    sample->idle = sample->tid == 0 && !sample->registers;
    if (sample->idle)
        snprintf(sample->thread, sizeof(sample->thread), "swapper/%u", sample->cpu % 100000);
    else if (sample->tid != 0)
        memcpy(sample->thread, name_of(sieve, sample->tid).name, NB_THREAD_NAME_SIZE);
    return true;
}
