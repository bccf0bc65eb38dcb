/* Writes a trace as Perfetto's protobuf of track events. Each thread's track is a flame chart: a
 * frame is a slice for as long as the events in a row have it, and a wait is one more slice under
 * its stack. */
#include "base/protobuf.h"
#include "query/trace.h"

/* Field numbers and values, by message. */
enum {
    TRACE_PACKET = 1,

    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_EVENT = 11,
    PACKET_INTERNED = 12,
    PACKET_FLAGS = 13,
    PACKET_TRACK = 60,
    FLAG_STARTS_STATE = 1,
    FLAG_NEEDS_STATE = 2,

    INTERNED_NAME = 2,
    NAME_ID = 1,
    NAME_TEXT = 2,

    TRACK_UUID = 1,
    TRACK_PROCESS = 3,
    TRACK_THREAD = 4,
    TASK_PID = 1,
    TASK_TID = 2,
    TASK_THREAD_NAME = 5,
    TASK_PROCESS_NAME = 6,

    EVENT_TYPE = 9,
    EVENT_NAME_ID = 10,
    EVENT_TRACK = 11,
    TYPE_BEGIN = 1,
    TYPE_END = 2,
};

/* The names of the waits come first, and then the trace's strings. */
#define WAIT_NAME_ID(kind) ((kind) + 1U)
#define STRING_NAME_ID(string) ((string) + 1U + NB_WAIT_KIND_COUNT)

struct packet {
    uint32_t field, flags;
    nb_protobuf_fields *write;
    const void *message;
    uint64_t time_us; /* 0 for none */
};

static void write_packet(pb_ostream_t *stream, const void *message)
{
    const struct packet *packet = message;
    if (packet->time_us)
        nb_protobuf_number(stream, PACKET_TIMESTAMP, packet->time_us * 1000);
    nb_protobuf_number(stream, PACKET_SEQUENCE, 1);
    nb_protobuf_number(stream, PACKET_FLAGS, packet->flags);
    nb_protobuf_message(stream, packet->field, packet->write, packet->message);
}

static void put_packet(pb_ostream_t *stream, struct packet packet)
{
    nb_protobuf_message(stream, TRACE_PACKET, write_packet, &packet);
}

/* ---- Names ---- */

struct name {
    uint32_t id;
    const char *text;
};

static void write_name(pb_ostream_t *stream, const void *message)
{
    const struct name *name = message;
    nb_protobuf_number(stream, NAME_ID, name->id);
    nb_protobuf_text(stream, NAME_TEXT, name->text);
}

static void write_names(pb_ostream_t *stream, const void *message)
{
    const struct nb_string_set *strings = message;
    for (enum nb_wait_kind kind = 0; kind < NB_WAIT_KIND_COUNT; kind++)
        nb_protobuf_message(stream, INTERNED_NAME, write_name,
                            &(struct name){WAIT_NAME_ID(kind), nb_wait_kind_name(kind)});
    for (uint32_t id = 0; id < strings->count; id++)
        nb_protobuf_message(stream, INTERNED_NAME, write_name,
                            &(struct name){STRING_NAME_ID(id), nb_string_set_at(strings, id)});
}

/* ---- Tracks. A thread's uuid is even, and the next number describes its process. ---- */

static uint64_t uuid_of(const struct nb_track *track)
{
    return (track->first->thread + UINT64_C(1)) * 2;
}

static void write_thread(pb_ostream_t *stream, const void *message)
{
    const struct nb_track *track = message;
    nb_protobuf_number(stream, TASK_PID, track->pid);
    nb_protobuf_number(stream, TASK_TID, track->tid);
    nb_protobuf_text(stream, TASK_THREAD_NAME, track->name);
}

static void write_process(pb_ostream_t *stream, const void *message)
{
    const struct nb_track *track = message;
    nb_protobuf_number(stream, TASK_PID, track->pid);
    nb_protobuf_text(stream, TASK_PROCESS_NAME, track->process);
}

static void write_thread_track(pb_ostream_t *stream, const void *track)
{
    nb_protobuf_number(stream, TRACK_UUID, uuid_of(track));
    nb_protobuf_message(stream, TRACK_THREAD, write_thread, track);
}

static void write_process_track(pb_ostream_t *stream, const void *track)
{
    nb_protobuf_number(stream, TRACK_UUID, uuid_of(track) + 1);
    nb_protobuf_message(stream, TRACK_PROCESS, write_process, track);
}

/* ---- Slices ---- */

struct chart {
    const struct nb_trace *trace;
    pb_ostream_t *stream;
    uint64_t uuid;
    uint64_t now_us; /* the end of what has been drawn */
    uint32_t name;   /* of the slice that is beginning; 0 for a slice's end */
    size_t depth;
    uint32_t open[NB_FRAME_LIMIT]; /* the nodes whose slices have begun, from the root */
};

static void write_event(pb_ostream_t *stream, const void *message)
{
    const struct chart *chart = message;
    nb_protobuf_number(stream, EVENT_TYPE, chart->name ? TYPE_BEGIN : TYPE_END);
    if (chart->name)
        nb_protobuf_number(stream, EVENT_NAME_ID, chart->name);
    nb_protobuf_number(stream, EVENT_TRACK, chart->uuid);
}

static void put_event(struct chart *chart, uint32_t name)
{
    chart->name = name;
    put_packet(chart->stream,
               (struct packet){PACKET_EVENT, FLAG_NEEDS_STATE, write_event, chart, chart->now_us});
}

/* Ends and begins slices until those of `stack` are open. NB_NONE ends all. */
static void change_stack(struct chart *chart, uint32_t stack)
{
    uint32_t path[NB_FRAME_LIMIT];
    size_t depth = 0;
    size_t shared = 0;
    for (; stack != NB_NONE; stack = nb_trace_node(chart->trace, stack)->parent)
        path[depth++] = stack;
    while (shared < NB_MIN(depth, chart->depth) && chart->open[shared] == path[depth - 1 - shared])
        shared++;
    for (; chart->depth > shared; chart->depth--)
        put_event(chart, 0);
    for (; chart->depth < depth; chart->depth++) {
        const uint32_t node = chart->open[chart->depth] = path[depth - 1 - chart->depth];
        put_event(
            chart,
            STRING_NAME_ID(
                nb_trace_frame(chart->trace, nb_trace_node(chart->trace, node)->frame)->name));
    }
}

/* A sample lasts until the next event, unless that is over two periods away. Slices must not
 * overlap, so an event that starts during the previous one starts at that one's end. */
static void put_slices(struct chart *chart, const struct nb_track *track)
{
    for (const struct nb_trace_event *it = track->first; it < track->end; it++) {
        const bool is_sample = it->kind == NB_TRACE_SAMPLE;
        const bool is_joined =
            is_sample && it + 1 < track->end && it[1].start_us <= it->start_us + 2 * it->length_us;
        const uint64_t end_us = is_joined ? it[1].start_us : it->start_us + it->length_us;
        if (end_us <= NB_MAX(chart->now_us, it->start_us))
            continue;
        if (it->start_us > chart->now_us)
            change_stack(chart, NB_NONE);
        chart->now_us = NB_MAX(chart->now_us, it->start_us);
        change_stack(chart, it->stack);
        if (!is_sample)
            put_event(chart, WAIT_NAME_ID(it->kind));
        chart->now_us = end_us;
        if (!is_sample)
            put_event(chart, 0);
    }
    change_stack(chart, NB_NONE);
}

void nb_trace_write_perfetto(struct nb_trace *trace, struct nb_writer *writer)
{
    pb_ostream_t stream = nb_protobuf_stream(writer, SIZE_MAX);
    put_packet(&stream, (struct packet){PACKET_INTERNED, FLAG_STARTS_STATE | FLAG_NEEDS_STATE,
                                        write_names, &trace->strings, 0});
    for (struct nb_track track = {0}; nb_trace_next_track(trace, &track);) {
        put_packet(&stream, (struct packet){PACKET_TRACK, 0, write_process_track, &track, 0});
        put_packet(&stream, (struct packet){PACKET_TRACK, 0, write_thread_track, &track, 0});
        put_slices(&(struct chart){trace, &stream, .uuid = uuid_of(&track)}, &track);
    }
}
