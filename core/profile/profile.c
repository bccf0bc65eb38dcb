#include "profile/profile.h"

#include "base/sort.h"

#include <stdio.h>

static uint16_t *init_table(struct nb_table *table, struct nb_arena *arena, size_t size,
                            size_t key_size, uint32_t least_scratch)
{
    size -= least_scratch * sizeof(uint16_t);
    uint32_t capacity = nb_hash_index_fit(size, key_size + sizeof(uint16_t), NB_NARROW_LIMIT);
    nb_table_init(table, arena, size, capacity, key_size, key_size);
    return nb_arena_take(arena, NB_MAX(capacity, least_scratch) * sizeof(uint16_t));
}

void nb_profile_init(struct nb_profile *profile, struct nb_arena *arena, uint32_t capacity,
                     struct nb_string_table *string_table)
{
    *profile = (struct nb_profile){.string_table = string_table, .capacity = capacity};
    profile->samples = nb_arena_take(arena, profile->capacity * sizeof(*profile->samples));
    nb_table_init(&profile->tasks, arena, nb_percent(arena->left, 7), NB_NARROW_LIMIT,
                  sizeof(struct nb_task), sizeof(struct nb_task));
    profile->by_location = init_table(&profile->locations, arena, nb_percent(arena->left, 42),
                                      sizeof(struct nb_location), 0);
    profile->by_node = init_table(&profile->nodes, arena, arena->left, sizeof(struct nb_node),
                                  string_table->files.gauge.capacity);
}

void nb_profile_clear(struct nb_profile *profile)
{
    profile->count = profile->duration_ms = 0;
    profile->type = NB_TYPE_CPU;
    profile->is_coarse = false;
    nb_table_clear(&profile->locations);
    nb_table_clear(&profile->nodes);
    nb_table_clear(&profile->tasks);
    nb_table_intern(&profile->tasks, &(struct nb_task){.names[NB_THREAD_NAME] = NB_STRING_DROPPED});
    nb_table_intern(
        &profile->locations,
        &(struct nb_location){.function = {.name = NB_STRING_DROPPED, .kind = NB_FUNCTION_MARK}});
}

/* ---- Building. NB_NONE propagates, so one check at the end finds any table that was full. ---- */

static uint32_t add_node(struct nb_profile *profile, uint32_t caller, struct nb_location location)
{
    uint32_t id = caller == NB_NONE ? NB_NONE : nb_table_intern(&profile->locations, &location);
    if (id == NB_NONE)
        return NB_NONE;
    return nb_table_intern(&profile->nodes, &(struct nb_node){(uint16_t)caller, (uint16_t)id});
}

static uint32_t add_group(struct nb_profile *profile, uint32_t caller, const char *text)
{
    uint32_t name = nb_string_set_intern(&profile->string_table->strings, text);
    struct nb_location location = {.function = {.name = (uint16_t)name, .kind = NB_FUNCTION_GROUP}};
    return name == NB_NONE ? NB_NONE : add_node(profile, caller, location);
}

static uint32_t add_groups(struct nb_profile *profile, const struct nb_window *window,
                           const struct nb_origin *origin)
{
    char text[NB_NAME_SIZE];
    uint32_t node = NB_ROOT;
    if (window->groups_by_process) {
        struct nb_task task = origin->task;
        task.names[NB_SCRIPT_NAME] =
            NB_STRING_EMPTY; /* or the frame would depend on which sinks are on */
        nb_task_name_process(&task, &window->strings, text);
        node = add_group(profile, node, text);
    }
    if (origin->cpu != NB_ANY_CPU) {
        snprintf(text, sizeof(text), "cpu_%02u", origin->cpu);
        node = add_group(profile, node, text);
    }
    return node;
}

static bool is_innermost(const struct nb_profile *profile, struct nb_function function)
{
    const char *name = nb_sample_types[profile->type].innermost_function;
    return name && function.kind == NB_FUNCTION_KERNEL &&
           strcmp(nb_string_table_at(profile->string_table, function.name), name) == 0;
}

/* Caches the previous sample's origin and stack, which the next sample mostly shares. From the root
 * on, `frames` holds the window's frame ids, and `nodes` the profile's nodes for those frames. */
struct memo {
    uint32_t origin;
    struct nb_sample base;
    uint32_t root;
    size_t depth;
    uint16_t frames[NB_FRAME_LIMIT], nodes[NB_FRAME_LIMIT];
};

static uint32_t add_frames(struct nb_profile *profile, struct memo *memo, uint32_t node,
                           const struct nb_window *window, uint16_t stack,
                           const struct nb_function *named)
{
    uint16_t ids[NB_FRAME_LIMIT];
    size_t n = nb_nodes_path(&window->nodes, stack, ids);
    size_t shared = 0;
    while (memo->root == node && shared < NB_MIN(memo->depth, n) &&
           memo->frames[shared] == ids[n - 1 - shared])
        shared++;
    memo->root = node;
    memo->depth = shared;
    node = shared > 0 ? memo->nodes[shared - 1] : node;
    for (n -= shared; n > 0; n--) {
        const struct nb_frame *frame = nb_table_at(&window->frames, ids[n - 1]);
        struct nb_location location = {.function = named[ids[n - 1]]};
        const struct nb_code_file *file =
            nb_string_table_file(profile->string_table, location.function.file);
        if (location.function.kind == NB_FUNCTION_PYTHON)
            location.line = frame->function_offset;
        else if (location.function.kind == NB_FUNCTION_ADDRESS)
            location.offset = (uint32_t)(frame->address - file->start);
        else if (file->size > 0)
            location.offset = (uint32_t)(frame->address - frame->function_offset - file->start);
        node = add_node(profile, node, location);
        if (is_innermost(profile, location.function))
            break;
        memo->frames[memo->depth] = ids[n - 1];
        memo->nodes[memo->depth++] = (uint16_t)node;
    }
    return node;
}

static uint32_t add_task(struct nb_profile *profile, const struct nb_window *window,
                         struct nb_task task)
{
    for (size_t i = 0; i < NB_TASK_NAME_COUNT; i++) {
        uint32_t name = nb_string_set_intern(&profile->string_table->strings,
                                             nb_string_set_at(&window->strings, task.names[i]));
        if (name == NB_NONE)
            return NB_NONE;
        task.names[i] = (uint16_t)name;
    }
    return nb_table_intern(&profile->tasks, &task);
}

/* Fills memo->base with everything about a sample except its time and its frames. */
static bool add_origin(struct nb_profile *profile, struct memo *memo,
                       const struct nb_window *window, uint16_t id)
{
    const struct nb_origin *origin = nb_table_at(&window->origins, id);
    struct nb_string_set *strings = &profile->string_table->strings;
    uint32_t service =
        nb_string_set_intern(strings, nb_string_set_at(&window->strings, origin->service));
    uint32_t task = add_task(profile, window, origin->task);
    uint32_t node = add_groups(profile, window, origin);
    memo->origin = id;
    memo->base = (struct nb_sample){(uint16_t)service, (uint16_t)task, (uint16_t)node, 1, {0}};
    return service != NB_NONE && task != NB_NONE && node != NB_NONE;
}

static bool add_sample(struct nb_profile *profile, struct memo *memo,
                       const struct nb_window *window, uint32_t index, uint32_t start_ms,
                       const struct nb_function *named)
{
    const struct nb_window_sample raw = window->samples[index];
    if (raw.origin != memo->origin && !add_origin(profile, memo, window, raw.origin))
        return false;
    struct nb_sample *sample = &profile->samples[profile->count++];
    *sample = memo->base;
    uint32_t node = named ? add_frames(profile, memo, sample->stack, window, raw.stack, named)
                          : add_node(profile, sample->stack,
                                     *nb_profile_location(profile, NB_LOCATION_DROPPED));
    sample->stack = (uint16_t)node;
    if (nb_type_has_times(profile->type))
        sample->time_ms = raw.time_ms - start_ms;
    else
        sample->value = nb_window_value(window, index);
    return node != NB_NONE;
}

/* Sets the profile's start and duration, and returns its offset in the window in milliseconds.
 * Ranges of CPU samples tile the window, so that a receiver can add up their durations; totals span
 * the whole window. If a long suspend has stretched the window past NB_SPAN_LIMIT_MS, CPU samples
 * keep its start, where they lie, and totals keep its end, where they are dated. */
static uint32_t set_span(struct nb_profile *profile, const struct nb_window *window,
                         struct nb_sample_range run)
{
    uint32_t after = run.first + run.count;
    uint32_t start_ms = 0;
    uint64_t span_ms = NB_MAX(nb_window_span_ms(window), 1);
    uint32_t end_ms = (uint32_t)NB_MIN(span_ms, NB_SPAN_LIMIT_MS);
    uint64_t skipped_ms = nb_type_has_times(profile->type) ? 0 : span_ms - end_ms;
    if (nb_type_has_times(profile->type)) {
        start_ms = run.first == 0 ? 0 : window->samples[run.first].time_ms;
        end_ms = after < nb_window_range_of(window, profile->type).count
                     ? window->samples[after].time_ms
                     : end_ms;
        end_ms = NB_MAX(end_ms, window->samples[after - 1].time_ms + 1);
    }
    profile->start_ns = window->start_ns + (skipped_ms + start_ms) * NB_NS_PER_MS;
    profile->duration_ms = end_ms - start_ms;
    return start_ms;
}

bool nb_profile_build(struct nb_profile *profile, const struct nb_window *window,
                      struct nb_sample_range run, const struct nb_function *named)
{
    nb_profile_clear(profile);
    profile->type = nb_window_type_at(window, run.first);
    profile->is_coarse = !nb_type_has_times(profile->type);
    uint32_t start_ms = set_span(profile, window, run);
    struct memo memo = {.origin = NB_NONE};
    for (uint32_t i = run.first; i < run.first + run.count; i++) {
        if (i > run.first &&
            memcmp(&window->samples[i], &window->samples[i - 1], sizeof(*window->samples)) == 0) {
            profile->samples[profile->count] =
                profile->samples[profile->count - 1]; /* a weighted tick repeats */
            profile->count++;
        } else if (!add_sample(profile, &memo, window, i, start_ms, named)) {
            return false;
        }
    }
    nb_profile_sort(profile);
    return true;
}

/* ---- The samples ---- */

static uint64_t key_of(const struct nb_sample *sample)
{
    return (uint64_t)sample->service << 32 | (uint64_t)sample->stack << 16 | sample->task;
}

static int compare_samples(const void *left, const void *right, const void *context)
{
    const struct nb_profile *profile = context;
    const struct nb_sample *a = left;
    const struct nb_sample *b = right;
    int order = NB_COMPARE(key_of(a), key_of(b));
    return order || !nb_type_has_times(profile->type) ? order : NB_COMPARE(a->time_ms, b->time_ms);
}

bool nb_profile_add(struct nb_profile *profile, struct nb_sample sample)
{
    struct nb_sample *last = profile->count > 0 ? &profile->samples[profile->count - 1] : NULL;
    if (profile->is_coarse && nb_type_has_times(profile->type))
        sample.value = 0; /* and with it the time */
    if (profile->is_coarse && nb_type_is_summed(profile->type) && last &&
        key_of(last) == key_of(&sample) && last->count + sample.count <= UINT16_MAX) {
        last->count += sample.count;
        last->value += sample.value;
        return true;
    }
    if (profile->count == profile->capacity)
        return false;
    profile->samples[profile->count++] = sample;
    return true;
}

void nb_profile_sort(struct nb_profile *profile)
{
    const uint32_t count = profile->count;
    nb_sort(profile->samples, count, sizeof(*profile->samples), compare_samples, profile);
    if (!profile->is_coarse)
        return;
    profile->count = 0;
    for (uint32_t i = 0; i < count && nb_profile_add(profile, profile->samples[i]); i++)
        continue;
}

static struct nb_sample_range range_sharing_key(const struct nb_profile *profile, uint32_t first,
                                                unsigned shift)
{
    uint32_t end = first;
    while (end < profile->count &&
           (key_of(&profile->samples[end]) ^ key_of(&profile->samples[first])) >> shift == 0)
        end++;
    return (struct nb_sample_range){first, end - first};
}

struct nb_sample_range nb_profile_partition(const struct nb_profile *profile, uint32_t first)
{
    return range_sharing_key(profile, first, 32);
}

struct nb_sample_range nb_profile_alike(const struct nb_profile *profile, uint32_t first)
{
    return range_sharing_key(profile, first, 0);
}

uint32_t nb_profile_sample_count(const struct nb_profile *profile, struct nb_sample_range run)
{
    uint32_t total = 0;
    for (uint32_t i = run.first; i < run.first + run.count; i++)
        total += profile->samples[i].count;
    return total;
}

uint64_t nb_profile_value(const struct nb_profile *profile, struct nb_sample_range run)
{
    uint64_t value = 0;
    for (uint32_t i = run.first; i < run.first + run.count; i++)
        value += nb_type_has_times(profile->type) ? profile->samples[i].count
                                                  : profile->samples[i].value;
    return value;
}

uint32_t nb_profile_dropped(const struct nb_profile *profile)
{
    uint32_t total = 0;
    for (const struct nb_sample *it = profile->samples; it < profile->samples + profile->count;
         it++)
        total += nb_profile_node(profile, it->stack)->item == NB_LOCATION_DROPPED ? it->count : 0;
    return total;
}

void nb_profile_mark_used(const struct nb_profile *profile, struct nb_sample_range run)
{
    memset(profile->by_node, 0, profile->nodes.count * sizeof(*profile->by_node));
    memset(profile->by_location, 0, profile->locations.count * sizeof(*profile->by_location));
    nb_profile_mark_more(profile, run);
}

void nb_profile_mark_more(const struct nb_profile *profile, struct nb_sample_range run)
{
    for (uint32_t i = run.first; i < run.first + run.count; i++) {
        for (uint16_t id = profile->samples[i].stack; id != NB_ROOT && !profile->by_node[id];
             id = nb_profile_node(profile, id)->parent) {
            profile->by_node[id] = 1;
            profile->by_location[nb_profile_node(profile, id)->item] = 1;
        }
    }
}
