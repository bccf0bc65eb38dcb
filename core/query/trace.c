#include "query/trace.h"

#include "render/formats.h"

#include <stdio.h>
#include <stdlib.h>

#define THREAD_LIMIT (1U << 20)
#define FIRST_MADE_UP_ID (1U << 30) /* the kernel's ids stay below 2^22 */

void nb_trace_init(struct nb_trace *trace, struct nb_arena *arena)
{
    *trace = (struct nb_trace){.title = "nanobee", .start_us = UINT64_MAX, .period_us = UINT64_MAX};
    nb_gzip_init(&trace->gzip, arena);
    trace->by_profile_node = nb_arena_take(arena, NB_ROOT * sizeof(struct nb_trace_slot));
    const size_t size = arena->left;
    nb_string_set_init(&trace->strings, arena, nb_percent(size, 8), INT32_MAX, 40);
    nb_table_init(&trace->threads, arena, nb_percent(size, 2), THREAD_LIMIT,
                  sizeof(struct nb_trace_thread), offsetof(struct nb_trace_thread, name));
    nb_table_init(&trace->frames, arena, nb_percent(size, 3), INT32_MAX,
                  sizeof(struct nb_trace_frame), sizeof(struct nb_trace_frame));
    nb_table_init(&trace->nodes, arena, nb_percent(size, 12), INT32_MAX,
                  sizeof(struct nb_trace_node), sizeof(struct nb_trace_node));
    trace->by_node =
        nb_arena_take(arena, trace->nodes.gauge.capacity * sizeof(struct nb_trace_slot));
    trace->by_frame =
        nb_arena_take(arena, trace->frames.gauge.capacity * sizeof(struct nb_trace_slot));
    trace->listed_nodes = nb_arena_take(arena, trace->nodes.gauge.capacity * sizeof(uint32_t));
    trace->listed_frames = nb_arena_take(arena, trace->frames.gauge.capacity * sizeof(uint32_t));
    trace->capacity = nb_arena_fit(arena->left, sizeof(*trace->events), INT32_MAX);
    trace->events = nb_arena_take(arena, trace->capacity * sizeof(*trace->events));
}

/* ---- Filling. NB_NONE stands for what found no room. ---- */

static uint32_t add_node(struct nb_trace *trace, uint32_t parent, const struct nb_profile *profile,
                         uint16_t location)
{
    char name[NB_NAME_SIZE + sizeof(NB_KERNEL_SUFFIX)];
    const struct nb_function *function = &nb_profile_location(profile, location)->function;
    snprintf(name, sizeof(name), "%s%s", nb_string_table_at(profile->string_table, function->name),
             function->kind == NB_FUNCTION_KERNEL ? NB_KERNEL_SUFFIX : "");
    const struct nb_trace_frame frame = {nb_string_set_intern(&trace->strings, name),
                                         function->kind > NB_FUNCTION_GROUP &&
                                                 function->kind != NB_FUNCTION_PYTHON
                                             ? NB_FUNCTION_NATIVE
                                             : function->kind};
    const struct nb_trace_node node = {
        parent, frame.name == NB_NONE ? NB_NONE : nb_table_intern(&trace->frames, &frame)};
    return node.frame == NB_NONE ? NB_NONE : nb_table_intern(&trace->nodes, &node);
}

static uint32_t add_stack(struct nb_trace *trace, const struct nb_profile *profile, uint16_t stack)
{
    uint16_t unknown[NB_FRAME_LIMIT]; /* from the leaf, up to a node that has been added */
    size_t count = 0;
    size_t depth = 0;
    uint32_t node = NB_NONE;
    for (uint16_t id = stack; id != NB_ROOT; id = nb_profile_node(profile, id)->parent) {
        if (++depth > NB_FRAME_LIMIT) /* a store may be corrupt */
            return NB_NONE;
        if (node == NB_NONE && trace->by_profile_node[id].stamp == trace->stamp)
            node = trace->by_profile_node[id].id;
        else if (node == NB_NONE)
            unknown[count++] = id;
    }
    while (count-- > 0) {
        node = add_node(trace, node, profile, nb_profile_node(profile, unknown[count])->item);
        if (node == NB_NONE)
            break;
        trace->by_profile_node[unknown[count]] = (struct nb_trace_slot){trace->stamp, node};
    }
    return node;
}

static uint32_t add_thread(struct nb_trace *trace, const struct nb_profile *profile,
                           const struct nb_sample *sample, uint64_t time_us)
{
    char process[NB_NAME_SIZE];
    const struct nb_task *task = nb_profile_task(profile, sample->task);
    nb_task_name_process(task, &profile->string_table->strings, process);
    *strrchr(process, ' ') = '\0'; /* the viewers show the pid themselves */
    const uint32_t name =
        nb_string_set_intern(&trace->strings, nb_profile_thread_name(profile, sample));
    const struct nb_trace_thread key = {task->pid, task->tid,
                                        nb_string_set_intern(&trace->strings, process),
                                        .key_name = task->tid ? 0 : name};
    const uint32_t id = name == NB_NONE || key.process_name == NB_NONE
                            ? NB_NONE
                            : nb_table_intern(&trace->threads, &key);
    struct nb_trace_thread *thread = id == NB_NONE ? NULL : nb_table_at(&trace->threads, id);
    if (thread && time_us >= thread->named_us) {
        thread->name = name;
        thread->named_us = time_us;
    }
    return id;
}

static struct nb_trace_event event_of(const struct nb_profile *profile,
                                      const struct nb_sample *sample,
                                      const struct nb_segment_header *header)
{
    const uint64_t start_us =
        nb_boot_wall_ms(&header->boot, profile->start_ns / NB_NS_PER_MS) * 1000;
    if (!nb_type_is_wait(profile->type))
        return (struct nb_trace_event){start_us + sample->time_ms * UINT64_C(1000),
                                       header->period_ns / 1000, .kind = NB_TRACE_SAMPLE};
    const struct nb_stored_wait wait = nb_wait_unpack(sample->value);
    const uint64_t end_us = start_us + wait.end_us;
    return (struct nb_trace_event){end_us - NB_MIN(wait.length_us, end_us), wait.length_us,
                                   .kind = wait.kind};
}

static void on_samples(void *context, const struct nb_profile *profile,
                       const struct nb_segment_header *header)
{
    struct nb_trace *trace = context;
    trace->stamp++;
    trace->period_us = NB_MIN(trace->period_us, NB_MAX(header->period_ns / 1000, 1));
    for (struct nb_sample_range run = {0}; run.first + run.count < profile->count;) {
        run = nb_profile_alike(profile, run.first + run.count);
        const struct nb_sample *last = &profile->samples[run.first + run.count - 1];
        const uint32_t stack = add_stack(trace, profile, last->stack);
        const uint32_t thread =
            add_thread(trace, profile, last, event_of(profile, last, header).start_us);
        for (const struct nb_sample *it = &profile->samples[run.first]; it <= last; it++) {
            if (stack == NB_NONE || thread == NB_NONE || trace->count == trace->capacity) {
                trace->left_out++;
                continue;
            }
            struct nb_trace_event *event = &trace->events[trace->count++];
            *event = event_of(profile, it, header);
            event->stack = stack;
            event->thread = thread;
            trace->start_us = NB_MIN(trace->start_us, event->start_us);
        }
    }
}

struct nb_scan_visitor nb_trace_visitor(struct nb_trace *trace)
{
    return (struct nb_scan_visitor){on_samples, trace,
                                    .attributes =
                                        ((1U << NB_ATTRIBUTE_COUNT) - 1) & ~(1U << NB_CONTAINER_ID),
                                    .is_over_time = true};
}

/* ---- Reading ---- */

static int compare_events(const void *left, const void *right)
{
    const struct nb_trace_event *a = left;
    const struct nb_trace_event *b = right;
    return a->thread != b->thread       ? NB_COMPARE(a->thread, b->thread)
           : a->start_us != b->start_us ? NB_COMPARE(a->start_us, b->start_us)
                                        : NB_COMPARE(b->kind, a->kind);
}

void nb_trace_sort(struct nb_trace *trace)
{
    if (trace->count == 0)
        trace->start_us = trace->period_us = 1000;
    qsort(trace->events, trace->count, sizeof(*trace->events), compare_events);
}

bool nb_trace_next_track(const struct nb_trace *trace, struct nb_track *track)
{
    const struct nb_trace_event *const end = trace->events + trace->count;
    track->first = track->end ? track->end : trace->events;
    if (track->first == end)
        return false;
    for (track->end = track->first; track->end < end && track->end->thread == track->first->thread;)
        track->end++;
    const struct nb_trace_thread *thread = nb_table_at(&trace->threads, track->first->thread);
    track->tid = thread->tid ? thread->tid : FIRST_MADE_UP_ID + track->first->thread;
    track->pid = thread->pid ? thread->pid : track->tid;
    track->process = nb_string_set_at(&trace->strings, thread->process_name);
    snprintf(track->name, sizeof(track->name), "%s%s",
             nb_string_set_at(&trace->strings, thread->name),
             thread->tid ? "" : " (any thread of this name)");
    return true;
}

const char *nb_wait_kind_name(enum nb_wait_kind kind)
{
    static const char *const names[NB_WAIT_KIND_COUNT] = {[NB_WAIT_BLOCKED] = "Blocked",
                                                          [NB_WAIT_RUNNABLE] = "Waiting for a CPU",
                                                          [NB_WAIT_UNFINISHED] =
                                                              "Still off the CPU at the end"};
    return names[kind];
}
