#include "profile/profile.h"

#include <stdio.h>
#include <stdlib.h>

static void init_table(struct nb_table *table, struct nb_arena *arena, size_t size, size_t key_size)
{
    nb_table_init(table, arena, size, NB_NARROW_LIMIT, key_size, key_size);
}

void nb_profile_init(struct nb_profile *profile, struct nb_arena *arena,
                     const struct nb_window *model)
{
    *profile = (struct nb_profile){
        .samples = nb_arena_take(arena, model->gauge.capacity * sizeof(*profile->samples))};
    size_t size = arena->left;
    init_table(&profile->strings, arena, nb_percent(size, 12), sizeof(uint16_t));
    init_table(&profile->threads, arena, nb_percent(size, 2), sizeof(uint16_t));
    init_table(&profile->functions, arena, nb_percent(size, 21), sizeof(struct nb_function));
    init_table(&profile->stacks, arena, nb_percent(size, 10), sizeof(uint16_t));
    init_table(&profile->nodes, arena, arena->left, sizeof(struct nb_node));
}

/* From here on NB_NONE is contagious, so that one check at the end finds any table that was full.
 */
static uint32_t intern_id(struct nb_table *table, uint32_t id)
{
    return id == NB_NONE ? NB_NONE : nb_table_intern(table, &(uint16_t){(uint16_t)id});
}

static uint32_t call(struct nb_profile *profile, uint32_t caller, struct nb_function function)
{
    uint32_t name = intern_id(&profile->strings, function.name);
    uint32_t file = intern_id(&profile->strings, function.file);
    if (caller == NB_NONE || name == NB_NONE || file == NB_NONE)
        return NB_NONE;
    function = (struct nb_function){(uint16_t)name, (uint16_t)file, function.kind};
    uint32_t id = nb_table_intern(&profile->functions, &function);
    if (id == NB_NONE)
        return NB_NONE;
    return nb_table_intern(&profile->nodes, &(struct nb_node){(uint16_t)caller, (uint16_t)id});
}

static uint32_t call_made_up(struct nb_profile *profile, uint32_t caller, const char *text,
                             enum nb_function_kind kind)
{
    uint32_t name = nb_strings_intern(profile->pool, text);
    uint16_t no_file = *(uint16_t *)nb_table_at(&profile->strings, 0);
    if (name == NB_NONE)
        return NB_NONE;
    return call(profile, caller, (struct nb_function){(uint16_t)name, no_file, kind});
}

static uint32_t group(struct nb_profile *profile, const struct nb_origin *origin)
{
    char text[NB_NAME_SIZE];
    uint32_t node = NB_ROOT;
    if (origin->process != NB_NONE) {
        snprintf(text, sizeof(text), "%s (%u)",
                 nb_strings_at(&profile->window->strings, origin->process), origin->pid);
        node = call_made_up(profile, node, text, NB_FUNCTION_GROUP);
    }
    if (origin->cpu != NB_NONE) {
        snprintf(text, sizeof(text), "cpu_%02u", origin->cpu);
        node = call_made_up(profile, node, text, NB_FUNCTION_GROUP);
    }
    return node;
}

static bool add_sample(struct nb_profile *profile, const struct nb_window_sample *raw,
                       const struct nb_function *named)
{
    const struct nb_origin *origin = nb_table_at(&profile->window->origins, raw->origin);
    uint32_t node = group(profile, origin);
    if (named) {
        uint16_t frames[NB_FRAME_LIMIT];
        for (size_t n = nb_nodes_path(&profile->window->nodes, raw->stack, frames); n > 0; n--)
            node = call(profile, node, named[frames[n - 1]]);
    } else {
        node = call_made_up(profile, node, nb_frame_mark_name(NB_FRAME_DROPPED), NB_FUNCTION_MARK);
    }

    uint32_t stack = intern_id(&profile->stacks, node);
    uint32_t thread = intern_id(&profile->threads, origin->thread);
    profile->samples[profile->count++] =
        (struct nb_sample){origin->service, (uint16_t)stack, (uint16_t)thread, raw->time_ms};
    return stack != NB_NONE && thread != NB_NONE;
}

static uint64_t identity(const struct nb_sample *sample)
{
    return (uint64_t)sample->service << 32 | (uint64_t)sample->stack << 16 | sample->thread;
}

static int compare_samples(const void *left, const void *right)
{
    const struct nb_sample *a = left;
    const struct nb_sample *b = right;
    int order = NB_COMPARE(identity(a), identity(b));
    return order ? order : NB_COMPARE(a->time_ms, b->time_ms);
}

/* The runs of a window tile its time, so that a receiver can add their durations. */
static void set_span(struct nb_profile *profile, struct nb_run run)
{
    const struct nb_window *window = profile->window;
    uint32_t after = run.first + run.count;
    uint32_t end_ms = after < window->count
                          ? window->samples[after].time_ms
                          : (uint32_t)((window->end_ns - window->start_ns) / NB_NS_PER_MS);
    profile->start_ms = run.first == 0 ? 0 : window->samples[run.first].time_ms;
    profile->end_ms = NB_MAX(end_ms, window->samples[after - 1].time_ms + 1);
}

bool nb_profile_build(struct nb_profile *profile, const struct nb_window *window, struct nb_run run,
                      const struct nb_function *named, struct nb_strings *pool)
{
    profile->window = window;
    profile->pool = pool;
    profile->count = 0;
    nb_table_clear(&profile->strings);
    nb_table_clear(&profile->threads);
    nb_table_clear(&profile->functions);
    nb_table_clear(&profile->nodes);
    nb_table_clear(&profile->stacks);
    set_span(profile, run);

    if (intern_id(&profile->strings, nb_strings_intern(pool, "")) == NB_NONE)
        return false;
    for (uint32_t i = 0; i < run.count; i++) {
        if (!add_sample(profile, &window->samples[run.first + i], named))
            return false;
    }
    qsort(profile->samples, profile->count, sizeof(*profile->samples), compare_samples);
    return true;
}

static struct nb_run run_sharing(const struct nb_profile *profile, uint32_t first, unsigned shift)
{
    uint32_t end = first;
    while (end < profile->count &&
           (identity(&profile->samples[end]) ^ identity(&profile->samples[first])) >> shift == 0)
        end++;
    return (struct nb_run){first, end - first};
}

struct nb_run nb_profile_partition(const struct nb_profile *profile, uint32_t first)
{
    return run_sharing(profile, first, 32);
}

struct nb_run nb_profile_alike(const struct nb_profile *profile, uint32_t first)
{
    return run_sharing(profile, first, 0);
}

static uint16_t id_at(const struct nb_table *table, uint32_t index)
{
    return *(const uint16_t *)nb_table_at(table, index);
}

size_t nb_profile_stack(const struct nb_profile *profile, uint32_t stack, uint16_t *functions)
{
    return nb_nodes_path(&profile->nodes, id_at(&profile->stacks, stack), functions);
}

const char *nb_profile_string(const struct nb_profile *profile, uint32_t id)
{
    return nb_strings_at(profile->pool, id_at(&profile->strings, id));
}

const char *nb_profile_thread(const struct nb_profile *profile, uint32_t id)
{
    return nb_strings_at(&profile->window->strings, id_at(&profile->threads, id));
}

const char *nb_profile_service(const struct nb_profile *profile, uint32_t id)
{
    return nb_strings_at(&profile->window->strings, id);
}

uint32_t nb_profile_find_string(const struct nb_profile *profile, const char *text)
{
    uint32_t id = nb_strings_find(profile->pool, text);
    return id == NB_NONE ? NB_NONE : nb_table_find(&profile->strings, &(uint16_t){(uint16_t)id});
}
