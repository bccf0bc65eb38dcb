/* Writes a trace in version 24 of the Gecko profile format, gzipped, which the Firefox Profiler
 * reads. Each thread has its own tables of stacks, frames and strings. A wait is a marker with a
 * stack. */
#include "query/trace.h"
#include "render/formats.h"

#include <inttypes.h>

/* The first four are the categories of the first four nb_function_kinds. */
enum category {
    PYTHON = NB_FUNCTION_GROUP + 1,
    FIRST_WAIT,
};

static const char categories[] =
    "[{\"name\":\"User\",\"color\":\"yellow\",\"subcategories\":[\"Other\"]},"
    "{\"name\":\"Kernel\",\"color\":\"orange\",\"subcategories\":[\"Other\"]},"
    "{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]},"
    "{\"name\":\"Group\",\"color\":\"brown\",\"subcategories\":[\"Other\"]},"
    "{\"name\":\"Python\",\"color\":\"green\",\"subcategories\":[\"Other\"]},"
    "{\"name\":\"Blocked\",\"color\":\"blue\",\"subcategories\":[\"Other\"]},"
    "{\"name\":\"Runnable\",\"color\":\"red\",\"subcategories\":[\"Other\"]},"
    "{\"name\":\"Unfinished\",\"color\":\"purple\",\"subcategories\":[\"Other\"]}]";

static const char marker_schema[] =
    "[{\"name\":\"Wait\",\"display\":[\"marker-chart\",\"marker-table\",\"timeline-overview\"],"
    "\"chartLabel\":\"{marker.data.function}\",\"tableLabel\":\"{marker.data.function}\","
    "\"data\":[{\"key\":\"function\",\"label\":\"In\",\"format\":\"string\",\"searchable\":true}]}"
    "]";

#define SAMPLES_HEAD                                                                               \
    "{\"schema\":{\"stack\":0,\"time\":1,\"responsiveness\":2,\"threadCPUDelta\":3},\"data\":["

struct thread_writer {
    struct nb_trace *trace;
    struct nb_writer *writer;
    uint32_t node_count, frame_count; /* listed for this thread */
    const char *comma;
};

/* ---- The thread's own ids. A node is listed after its parent. ---- */

static void list_frame(struct thread_writer *thread, uint32_t id)
{
    struct nb_trace *trace = thread->trace;
    if (trace->by_frame[id].stamp == trace->stamp)
        return;
    trace->by_frame[id] = (struct nb_trace_slot){trace->stamp, thread->frame_count};
    trace->listed_frames[thread->frame_count++] = id;
}

static uint32_t own_stack(struct thread_writer *thread, uint32_t stack)
{
    struct nb_trace *trace = thread->trace;
    for (uint32_t id = stack; id != NB_NONE && trace->by_node[id].stamp != trace->stamp;
         id = nb_trace_node(trace, id)->parent)
        thread->node_count++;
    for (uint32_t id = stack, own = thread->node_count;
         id != NB_NONE && trace->by_node[id].stamp != trace->stamp;
         id = nb_trace_node(trace, id)->parent) {
        trace->by_node[id] = (struct nb_trace_slot){trace->stamp, --own};
        trace->listed_nodes[own] = id;
        list_frame(thread, nb_trace_node(trace, id)->frame);
    }
    return trace->by_node[stack].id;
}

/* ---- Tables ---- */

static void begin_table(struct thread_writer *thread, const char *head)
{
    nb_writer_text(thread->writer, head);
    thread->comma = "";
}

static struct nb_writer *next_row(struct thread_writer *thread)
{
    nb_writer_text(thread->writer, thread->comma);
    thread->comma = ",";
    return thread->writer;
}

static double ms_of(const struct nb_trace *trace, uint64_t time_us)
{
    return (double)(int64_t)(time_us - trace->start_us) / 1000;
}

/* The viewer draws a sample up to the next one, so each pause begins and ends with an empty sample.
 */
static void write_samples(struct thread_writer *thread, const struct nb_track *track)
{
    const struct nb_trace *trace = thread->trace;
    const struct nb_trace_event *last = NULL;
    begin_table(thread, ",\"samples\":" SAMPLES_HEAD);
    for (const struct nb_trace_event *it = track->first; it < track->end; it++) {
        if (it->kind != NB_TRACE_SAMPLE)
            continue;
        if (last && it->start_us - last->start_us > 2 * (last->length_us + it->length_us))
            nb_writer_format(next_row(thread), "[null,%.3f,0,0],[null,%.3f,0,0]",
                             ms_of(trace, last->start_us + last->length_us),
                             ms_of(trace, it->start_us - it->length_us));
        nb_writer_format(next_row(thread), "[%u,%.3f,0,%u]", own_stack(thread, it->stack),
                         ms_of(trace, it->start_us), (unsigned)it->length_us);
        last = it;
    }
}

static const char *innermost_user_function(const struct nb_trace *trace, uint32_t stack)
{
    const struct nb_trace_node *node = nb_trace_node(trace, stack);
    while (nb_trace_frame(trace, node->frame)->kind == NB_FUNCTION_KERNEL &&
           node->parent != NB_NONE)
        node = nb_trace_node(trace, node->parent);
    return nb_string_set_at(&trace->strings, nb_trace_frame(trace, node->frame)->name);
}

/* A marker's name is one of the thread's first strings. Its phase of 1 makes it an interval. */
static void write_markers(struct thread_writer *thread, const struct nb_track *track)
{
    const struct nb_trace *trace = thread->trace;
    begin_table(thread, "]},\"markers\":{\"schema\":{\"name\":0,\"startTime\":1,\"endTime\":2,"
                        "\"phase\":3,\"category\":4,\"data\":5},\"data\":[");
    for (const struct nb_trace_event *it = track->first; it < track->end; it++) {
        if (it->kind == NB_TRACE_SAMPLE)
            continue;
        nb_writer_format(next_row(thread),
                         "[%u,%.3f,%.3f,1,%u,{\"type\":\"Wait\",\"function\":", (unsigned)it->kind,
                         ms_of(trace, it->start_us), ms_of(trace, it->start_us + it->length_us),
                         (unsigned)(FIRST_WAIT + it->kind));
        nb_render_json_text(thread->writer, innermost_user_function(trace, it->stack), "");
        nb_writer_format(thread->writer,
                         ",\"stack\":{\"tid\":%u,\"samples\":" SAMPLES_HEAD "[%u,%.3f,0,0]]}}}]",
                         track->tid, own_stack(thread, it->stack), ms_of(trace, it->start_us));
    }
}

static void write_stacks(struct thread_writer *thread)
{
    const struct nb_trace *trace = thread->trace;
    begin_table(thread, "]},\"stackTable\":{\"schema\":{\"prefix\":0,\"frame\":1},\"data\":[");
    for (uint32_t i = 0; i < thread->node_count; i++) {
        const struct nb_trace_node *node = nb_trace_node(trace, trace->listed_nodes[i]);
        if (node->parent == NB_NONE)
            nb_writer_format(next_row(thread), "[null,%u]", trace->by_frame[node->frame].id);
        else
            nb_writer_format(next_row(thread), "[%u,%u]", trace->by_node[node->parent].id,
                             trace->by_frame[node->frame].id);
    }
}

static void write_frames(struct thread_writer *thread)
{
    const struct nb_trace *trace = thread->trace;
    begin_table(
        thread,
        "]},\"frameTable\":{\"schema\":{\"location\":0,\"relevantForJS\":1,\"innerWindowID\":2,"
        "\"implementation\":3,"
        "\"optimizations\":4,\"line\":5,\"column\":6,\"category\":7,\"subcategory\":8},\"data\":[");
    for (uint32_t i = 0; i < thread->frame_count; i++) {
        const uint32_t kind = nb_trace_frame(trace, trace->listed_frames[i])->kind;
        nb_writer_format(next_row(thread), "[%u,false,0,null,null,null,null,%u,0]",
                         NB_WAIT_KIND_COUNT + i, kind == NB_FUNCTION_PYTHON ? PYTHON : kind);
    }
    begin_table(thread, "]},\"stringTable\":[");
    for (enum nb_wait_kind kind = 0; kind < NB_WAIT_KIND_COUNT; kind++)
        nb_render_json_text(next_row(thread), nb_wait_kind_name(kind), "");
    for (uint32_t i = 0; i < thread->frame_count; i++)
        nb_render_json_text(
            next_row(thread),
            nb_string_set_at(&trace->strings, nb_trace_frame(trace, trace->listed_frames[i])->name),
            "");
}

static void write_thread(struct nb_trace *trace, const struct nb_track *track,
                         struct nb_writer *writer)
{
    struct thread_writer thread = {trace, .writer = writer};
    trace->stamp++;
    nb_writer_format(writer,
                     "{\"pid\":%u,\"tid\":%u,\"processType\":\"default\",\"registerTime\":0,"
                     "\"unregisterTime\":null,\"name\":",
                     track->pid, track->tid);
    nb_render_json_text(writer, track->name, "");
    nb_writer_text(writer, ",\"processName\":");
    nb_render_json_text(writer, track->process, "");
    write_samples(&thread, track);
    write_markers(&thread, track);
    write_stacks(&thread);
    write_frames(&thread);
    nb_writer_text(writer, "]}");
}

void nb_trace_write_firefox(struct nb_trace *trace, struct nb_writer *writer)
{
    struct nb_writer *json = nb_gzip_begin(&trace->gzip, writer);
    nb_writer_format(json,
                     "{\"meta\":{\"version\":24,\"interval\":%.3f,\"startTime\":%.3f,"
                     "\"shutdownTime\":null,\"processType\":0,"
                     "\"stackwalk\":1,\"debug\":0,\"gcpoison\":0,\"asyncstack\":0,"
                     "\"presymbolicated\":true,\"product\":",
                     (double)trace->period_us / 1000, (double)trace->start_us / 1000);
    nb_render_json_text(json, trace->title, "");
    nb_writer_text(json, ",\"sampleUnits\":{\"time\":\"ms\",\"eventDelay\":\"ms\","
                         "\"threadCPUDelta\":\"\\u00b5s\"},\"categories\":");
    nb_writer_text(json, categories);
    nb_writer_text(json, ",\"markerSchema\":");
    nb_writer_text(json, marker_schema);
    nb_writer_text(json, "},\"libs\":[],\"processes\":[],\"pausedRanges\":[],\"threads\":[");
    for (struct nb_track track = {0}; nb_trace_next_track(trace, &track);) {
        nb_writer_text(json, track.first == trace->events ? "\n" : ",\n");
        write_thread(trace, &track, json);
    }
    nb_writer_text(json, "]}\n");
    nb_gzip_finish(&trace->gzip);
}
