#include "profile/window.h"

#include <stdio.h>

/* The most samples that Pyroscope accepts in one profile. */
#define SAMPLE_LIMIT 16000

/* With this bit set, the rest of a coded value is the index of the slot that holds the value. */
#define WIDE_VALUE (UINT32_C(1) << 31)

_Static_assert(sizeof(struct nb_window_sample) == sizeof(uint64_t), "a slot holds a wide value");

void nb_window_init(struct nb_window *window, struct nb_arena *arena, bool names_frames)
{
    size_t size = arena->left;
    *window = (struct nb_window){.names_frames = names_frames, .size = size};
    window->gauge.capacity = nb_arena_fit(nb_percent(size, names_frames ? 18 : 20),
                                          sizeof(*window->samples), SAMPLE_LIMIT);
    window->samples = nb_arena_take(arena, window->gauge.capacity * sizeof(*window->samples));
    nb_table_init(&window->origins, arena, nb_percent(size, 8), NB_NARROW_LIMIT,
                  sizeof(struct nb_origin), sizeof(struct nb_origin));
    nb_string_set_init(&window->strings, arena, nb_percent(size, names_frames ? 12 : 6),
                       NB_NARROW_LIMIT, names_frames ? 22 : 14);
    nb_table_init(&window->nodes, arena, nb_percent(size, 34), NB_NARROW_LIMIT,
                  sizeof(struct nb_node), sizeof(struct nb_node));
    nb_table_init(&window->frames, arena, arena->left, NB_NARROW_LIMIT, sizeof(struct nb_frame),
                  sizeof(struct nb_frame));
}

/* A stack mostly starts like the previous stack, and the shared part needs no hash lookups. */
static uint32_t intern_stack(struct nb_window *window, const struct nb_frame *frames, size_t count)
{
    uint32_t node = NB_ROOT;
    size_t depth = 0;
    for (; depth < NB_MIN(count, window->last_depth); node = window->last_path[depth++]) {
        const struct nb_node *last = nb_table_at(&window->nodes, window->last_path[depth]);
        if (!nb_frame_equals(nb_table_at(&window->frames, last->item), &frames[count - 1 - depth]))
            break;
    }
    for (; depth < count; depth++) {
        uint32_t frame = nb_table_intern(&window->frames, &frames[count - 1 - depth]);
        node = frame == NB_NONE
                   ? NB_NONE
                   : nb_table_intern(&window->nodes,
                                     &(struct nb_node){(uint16_t)node, (uint16_t)frame});
        if (node == NB_NONE)
            break;
        window->last_path[depth] = (uint16_t)node;
    }
    window->last_depth = depth;
    return node;
}

void nb_window_start(struct nb_window *window, uint64_t start_ns)
{
    window->start_ns = window->end_ns = start_ns;
    window->starts++;
    window->count = window->wide_count = window->last_depth = 0;
    memset(window->totals, 0, sizeof(window->totals));
    nb_table_clear(&window->frames);
    nb_table_clear(&window->nodes);
    nb_table_clear(&window->origins);
    nb_string_set_clear(&window->strings);
    nb_string_set_intern(&window->strings, "");

    struct nb_frame dropped = nb_frame_mark(NB_FRAME_DROPPED);
    intern_stack(window, &dropped, 1); /* becomes NB_DROPPED_STACK */
}

static uint32_t string_id(struct nb_window *window, const char *text, bool may_add)
{
    return may_add ? nb_string_set_intern(&window->strings, text)
                   : nb_string_set_find(&window->strings, text);
}

static uint32_t origin_id(struct nb_window *window, const struct nb_observation *sample,
                          bool may_add)
{
    const uint32_t service = string_id(window, sample->service, may_add);
    struct nb_origin origin = {
        {.pid = sample->pid, .tid = sample->tid}, (uint16_t)service, sample->cpu};
    bool has_names = service != NB_NONE;
    for (size_t i = 0; i < NB_TASK_NAME_COUNT; i++) {
        uint32_t name = sample->names[i] ? string_id(window, sample->names[i], may_add) : 0;
        origin.task.names[i] = (uint16_t)name;
        has_names &= name != NB_NONE;
    }
    if (!has_names)
        return NB_NONE;
    return may_add ? nb_table_intern(&window->origins, &origin)
                   : nb_table_find(&window->origins, &origin);
}

uint16_t nb_window_dropped_origin(struct nb_window *window, const struct nb_observation *sample)
{
    const struct nb_observation anonymous = {.service = sample->service,
                                             .names[NB_THREAD_NAME] =
                                                 nb_frame_mark_name(NB_FRAME_DROPPED),
                                             .cpu = NB_ANY_CPU};
    return (uint16_t)origin_id(window, &anonymous, true);
}

/* The last sixteenth of the room for origins and names is reserved for [dropped] origins. */
static bool has_room_for_strings(const struct nb_window *window)
{
    const struct nb_string_set *strings = &window->strings;
    return strings->count < strings->capacity - strings->capacity / 16 &&
           strings->used_bytes < strings->gauge.capacity - strings->gauge.capacity / 16;
}

static bool has_room_for_origins(const struct nb_window *window)
{
    return nb_table_room(&window->origins) > window->origins.gauge.capacity / 16 &&
           has_room_for_strings(window);
}

bool nb_window_name_frame(struct nb_window *window, struct nb_frame *frame, const char *name,
                          const char *path)
{
    const bool may_add = has_room_for_strings(window);
    const uint32_t name_id = string_id(window, name, may_add);
    const uint32_t path_id = string_id(window, path, may_add);
    const bool has_both = name_id != NB_NONE && path_id != NB_NONE;
    window->strings.gauge.overflows += !may_add && !has_both;
    frame->address = (uint64_t)path_id << 32 | name_id;
    return has_both;
}

/* Optional pids may take this fraction of the origins. Without a limit, a storm of short processes
 * would close windows early, and each window costs a request and room in the store. The ids of
 * threads other than a process's first give way sooner, so that they crowd out no pid. */
#define PID_FRACTION 3
#define TID_FRACTION 8

static uint16_t intern_origin(struct nb_window *window, struct nb_observation sample)
{
    const struct nb_table *origins = &window->origins;
    const bool has_room = has_room_for_origins(window);
    const bool limits_pids =
        sample.is_pid_optional && origins->count >= origins->gauge.capacity / PID_FRACTION;
    const bool limits_tids = sample.is_tid_optional && sample.tid != sample.pid &&
                             origins->count >= origins->gauge.capacity / TID_FRACTION;
    uint16_t origin =
        (uint16_t)origin_id(window, &sample, has_room && !limits_pids && !limits_tids);
    sample.tid = sample.is_tid_optional ? 0 : sample.tid;
    if (origin == NB_ROOT && limits_tids)
        origin = (uint16_t)origin_id(window, &sample, has_room && !limits_pids);
    if (origin != NB_ROOT || !limits_pids)
        return origin;
    sample.pid = 0;
    window->pids_left_out++;
    return (uint16_t)origin_id(window, &sample, has_room);
}

struct nb_stack_ref nb_window_intern(struct nb_window *window, const struct nb_observation *sample)
{
    uint16_t origin = intern_origin(window, *sample);
    if (origin == NB_ROOT) {
        window->origins.gauge.overflows++;
        origin = nb_window_dropped_origin(window, sample);
    }
    uint32_t stack =
        origin == NB_ROOT ? NB_NONE : intern_stack(window, sample->frames, sample->frame_count);
    return (struct nb_stack_ref){stack == NB_NONE ? NB_DROPPED_STACK : (uint16_t)stack, origin};
}

static bool append(struct nb_window *window, struct nb_stack_ref ref, uint32_t time_or_value,
                   uint32_t slots)
{
    uint32_t used = window->count + window->wide_count + slots;
    window->gauge.overflows += used > window->gauge.capacity;
    if (used > window->gauge.capacity || ref.origin == NB_ROOT)
        return false;
    window->samples[window->count++] =
        (struct nb_window_sample){{time_or_value}, ref.stack, ref.origin};
    nb_gauge_note(&window->gauge, used);
    return true;
}

enum nb_window_result nb_window_add(struct nb_window *window, struct nb_stack_ref ref,
                                    uint64_t time_ns)
{
    /* CPUs publish samples a moment after timing them, so times can be slightly out of order. */
    window->end_ns = NB_MAX(window->end_ns, time_ns);
    uint64_t time_ms = nb_window_span_ms(window);
    if (time_ms >= NB_SPAN_LIMIT_MS || !append(window, ref, (uint32_t)time_ms, 1))
        return NB_WINDOW_LOST;
    return ref.stack == NB_DROPPED_STACK ? NB_WINDOW_KEPT_NO_STACK : NB_WINDOW_KEPT;
}

/* ---- Totals ---- */

struct nb_stack_ref nb_window_copy(struct nb_window *window, const struct nb_window *from,
                                   struct nb_stack_ref ref)
{
    if (ref.origin == NB_ROOT)
        return ref;
    uint16_t ids[NB_FRAME_LIMIT];
    struct nb_frame frames[NB_FRAME_LIMIT];
    const struct nb_origin *origin = nb_table_at(&from->origins, ref.origin);
    struct nb_observation sample = {
        .service = nb_string_set_at(&from->strings, origin->service),
        .pid = origin->task.pid,
        .tid = origin->task.tid,
        .cpu = origin->cpu,
        .frames = frames,
        .frame_count = nb_nodes_path(&from->nodes, ref.stack, ids),
    };
    for (size_t i = 0; i < NB_TASK_NAME_COUNT; i++)
        sample.names[i] = nb_string_set_at(&from->strings, origin->task.names[i]);
    for (size_t i = 0; i < sample.frame_count; i++) {
        const struct nb_frame *frame = nb_table_at(&from->frames, ids[i]);
        frames[i] = *frame;
        if (nb_frame_has_name(frame) &&
            !nb_window_name_frame(window, &frames[i], nb_window_frame_name(from, frame),
                                  nb_window_frame_path(from, frame)))
            frames[i] = nb_frame_mark(NB_FRAME_DROPPED);
    }
    return nb_window_intern(window, &sample);
}

bool nb_window_add_total(struct nb_window *window, enum nb_type type, struct nb_stack_ref ref,
                         uint64_t value)
{
    bool is_wide = value >= WIDE_VALUE;
    uint32_t last_free = window->gauge.capacity - 1 - window->wide_count;
    if (!append(window, ref, is_wide ? WIDE_VALUE | last_free : (uint32_t)value, 1 + is_wide))
        return false;
    if (is_wide)
        memcpy(&window->samples[last_free], &value, sizeof(value));
    window->wide_count += is_wide;
    window->totals[type]++;
    return true;
}

uint64_t nb_window_value(const struct nb_window *window, uint32_t index)
{
    uint64_t value = window->samples[index].coded_value;
    if (value >= WIDE_VALUE)
        memcpy(&value, &window->samples[value - WIDE_VALUE], sizeof(value));
    return value;
}

struct nb_sample_range nb_window_range_of(const struct nb_window *window, enum nb_type type)
{
    uint32_t end = window->count;
    for (enum nb_type later = type + 1; later < NB_TYPE_COUNT; later++)
        end -= window->totals[later];
    uint32_t count = nb_type_has_times(type) ? end : window->totals[type];
    return (struct nb_sample_range){end - count, count};
}

enum nb_type nb_window_type_at(const struct nb_window *window, uint32_t index)
{
    enum nb_type type = NB_TYPE_COUNT - 1;
    while (nb_window_range_of(window, type).first > index)
        type--;
    return type;
}

/* ---- Reading ---- */

/* Uses the thread's name for a kernel thread, or a process whose executable is unknown. */
void nb_task_name_process(const struct nb_task *task, const struct nb_string_set *strings,
                          char name[NB_NAME_SIZE])
{
    const uint16_t program =
        task->names[task->names[NB_EXECUTABLE_NAME] ? NB_EXECUTABLE_NAME : NB_THREAD_NAME];
    const char *script = nb_string_set_at(strings, task->names[NB_SCRIPT_NAME]);
    snprintf(name, NB_NAME_SIZE, "%s%s%s (%u)", nb_string_set_at(strings, program),
             script[0] ? " " : "", script, task->pid);
}

bool nb_window_is_filling(const struct nb_window *window, uint32_t fraction)
{
    const uint32_t uses[][2] = {
        {window->count, window->gauge.capacity},
        {window->frames.count, window->frames.gauge.capacity},
        {window->nodes.count, window->nodes.gauge.capacity},
        {window->origins.count, window->origins.gauge.capacity},
        {window->strings.count, window->strings.capacity},
        {window->strings.used_bytes, window->strings.gauge.capacity},
    };
    for (size_t i = 0; i < NB_COUNT(uses); i++) {
        uint32_t capacity = uses[i][1] - (uint32_t)nb_percent(uses[i][1], window->reserved_percent);
        if ((capacity - NB_MIN(uses[i][0], capacity)) * fraction <= capacity)
            return true;
    }
    return window->end_ns - window->start_ns > NB_SPAN_LIMIT_MS / 2 * NB_NS_PER_MS;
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
