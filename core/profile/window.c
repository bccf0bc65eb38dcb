#include "profile/window.h"

/* Pyroscope takes no more in one profile. */
#define SAMPLE_LIMIT 16000

#define DROPPED_STACK 0

void nb_window_init(struct nb_window *window, struct nb_arena *arena)
{
    size_t size = arena->left;
    *window = (struct nb_window){0};
    window->gauge.capacity =
        nb_arena_fit(nb_percent(size, 20), sizeof(*window->samples), SAMPLE_LIMIT);
    window->samples = nb_arena_take(arena, window->gauge.capacity * sizeof(*window->samples));
    nb_table_init(&window->origins, arena, nb_percent(size, 5), NB_NARROW_LIMIT,
                  sizeof(struct nb_origin), sizeof(struct nb_origin));
    nb_strings_init(&window->strings, arena, nb_percent(size, 4), NB_NARROW_LIMIT, 14);
    nb_table_init(&window->nodes, arena, nb_percent(size, 32), NB_NARROW_LIMIT,
                  sizeof(struct nb_node), sizeof(struct nb_node));
    nb_table_init(&window->frames, arena, arena->left, NB_NARROW_LIMIT, sizeof(struct nb_frame),
                  sizeof(struct nb_frame));
}

static uint32_t intern_stack(struct nb_window *window, const struct nb_frame *frames, size_t count)
{
    uint32_t node = NB_ROOT;
    while (count > 0 && node != NB_NONE) {
        uint32_t frame = nb_table_intern(&window->frames, &frames[--count]);
        if (frame == NB_NONE)
            return NB_NONE;
        node = nb_table_intern(&window->nodes, &(struct nb_node){(uint16_t)node, (uint16_t)frame});
    }
    return node;
}

void nb_window_start(struct nb_window *window, uint64_t start_ns)
{
    window->start_ns = window->end_ns = start_ns;
    window->count = 0;
    nb_table_clear(&window->frames);
    nb_table_clear(&window->nodes);
    nb_table_clear(&window->origins);
    nb_strings_clear(&window->strings);

    struct nb_frame dropped = nb_frame_mark(NB_FRAME_DROPPED);
    intern_stack(window, &dropped, 1); /* becomes DROPPED_STACK */
}

static uint32_t intern_origin(struct nb_window *window, const struct nb_observation *sample)
{
    uint32_t service = nb_strings_intern(&window->strings, sample->service);
    uint32_t thread = nb_strings_intern(&window->strings, sample->thread);
    uint32_t process =
        sample->process ? nb_strings_intern(&window->strings, sample->process) : NB_NONE;
    if (service == NB_NONE || thread == NB_NONE || (sample->process && process == NB_NONE))
        return NB_NONE;
    struct nb_origin origin = {(uint16_t)service, (uint16_t)thread,
                               sample->process ? sample->pid : NB_NONE, sample->cpu, process};
    return nb_table_intern(&window->origins, &origin);
}

enum nb_window_result nb_window_add(struct nb_window *window, const struct nb_observation *sample)
{
    if (window->count == window->gauge.capacity) {
        window->gauge.overflows++;
        return NB_WINDOW_LOST;
    }
    uint32_t origin = intern_origin(window, sample);
    if (origin == NB_NONE)
        return NB_WINDOW_LOST;
    uint32_t stack = intern_stack(window, sample->frames, sample->frame_count);

    /* CPUs publish samples a moment after stamping them, so times can be a hair out of order. */
    window->end_ns = NB_MAX(window->end_ns, sample->time_ns);
    window->samples[window->count++] = (struct nb_window_sample){
        .time_ms = (uint32_t)((window->end_ns - window->start_ns) / NB_NS_PER_MS),
        .stack = stack == NB_NONE ? DROPPED_STACK : (uint16_t)stack,
        .origin = (uint16_t)origin,
    };
    nb_gauge_note(&window->gauge, window->count);
    return stack == NB_NONE ? NB_WINDOW_KEPT_BARE : NB_WINDOW_KEPT;
}

static bool is_low(uint32_t used, uint32_t capacity, uint32_t fraction)
{
    return (capacity - used) * fraction <= capacity;
}

bool nb_window_is_filling(const struct nb_window *window, uint32_t fraction)
{
    return is_low(window->count, window->gauge.capacity, fraction) ||
           is_low(window->frames.count, window->frames.gauge.capacity, fraction) ||
           is_low(window->nodes.count, window->nodes.gauge.capacity, fraction) ||
           is_low(window->origins.count, window->origins.gauge.capacity, fraction) ||
           is_low(window->strings.count, window->strings.capacity, fraction) ||
           is_low(window->strings.used_bytes, window->strings.gauge.capacity, fraction);
}

size_t nb_nodes_path(const struct nb_table *nodes, uint16_t node, uint16_t *items)
{
    size_t count = 0;
    while (node != NB_ROOT && count < NB_FRAME_LIMIT) {
        const struct nb_node *entry = nb_table_at(nodes, node);
        items[count++] = entry->item;
        node = entry->parent;
    }
    return count;
}
