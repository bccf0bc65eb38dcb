#include "incident/incident.h"

#include <stdio.h>
#include <zlib.h>

#define BODY_OFFSET (NB_INCIDENT_STATE_OFFSET + NB_INCIDENT_STATE_SIZE)

/* In bytes: the room that is kept for a last frame [truncated] and the checksum. */
#define END_SIZE 32

const char *nb_incident_kind_name(enum nb_incident_kind kind)
{
    static const char *const names[NB_INCIDENT_KIND_COUNT + 1] = {
        "crash", "oom", "reset", "cpu", "memory", "pressure", "mark", "unknown"};
    return names[kind];
}

struct nb_culprit *nb_culprits_add(struct nb_culprits *culprits, uint32_t pid, uint32_t amount)
{
    uint32_t place = culprits->count;
    while (place > 0 && culprits->of[place - 1].amount < amount)
        place--;
    if (place == NB_CULPRIT_LIMIT || amount == 0)
        return NULL;
    culprits->count = NB_MIN(culprits->count + 1, NB_CULPRIT_LIMIT);
    for (uint32_t i = culprits->count - 1; i > place; i--)
        culprits->of[i] = culprits->of[i - 1];
    culprits->of[place] = (struct nb_culprit){pid, amount, ""};
    return &culprits->of[place];
}

static uint32_t checksum(const uint8_t *bytes, size_t size)
{
    return (uint32_t)crc32(0, bytes, (uInt)size);
}

/* ---- Encoding ---- */

static void put_checksum(struct nb_writer *out, size_t from)
{
    nb_writer_le(out, checksum(out->bytes + from, out->size - from), NB_CHECKSUM_SIZE);
}

void nb_incident_put_state(struct nb_incident_state state, struct nb_writer *out)
{
    const size_t from = out->size;
    nb_writer_le(out, state.last_ms, sizeof(state.last_ms));
    nb_writer_le(out, state.count, sizeof(state.count));
    nb_writer_le(out, state.is_unsent, 1);
    put_checksum(out, from);
}

void nb_incident_begin(const struct nb_incident *incident, struct nb_writer *out)
{
    const struct nb_culprits *culprits = &incident->culprits;
    const uint64_t numbers[] = {
        incident->kind,           incident->boot.clock_ms, incident->boot.is_dated,
        incident->time_ms,        incident->pid,           incident->tid,
        incident->signal,         incident->origin,        incident->origin_value,
        incident->resident_bytes, culprits->measure,       culprits->count};
    nb_writer_text(out, NB_INCIDENT_FIRST_LINE);
    nb_incident_put_state(incident->state, out);
    nb_writer_put(out, incident->boot.id, sizeof(incident->boot.id));
    for (size_t i = 0; i < NB_COUNT(numbers); i++)
        nb_writer_uleb(out, numbers[i]);
    for (const struct nb_culprit *it = culprits->of; it < culprits->of + culprits->count; it++) {
        nb_writer_uleb(out, it->pid);
        nb_writer_uleb(out, it->amount);
        nb_writer_string(out, it->name);
    }
    nb_writer_string(out, incident->service);
    nb_writer_string(out, incident->process);
    nb_writer_string(out, incident->thread);
    nb_writer_string(out, incident->text);
}

bool nb_incident_put_frame(struct nb_incident_frame frame, struct nb_writer *out)
{
    const bool fits =
        out->size + strlen(frame.name) + strlen(frame.build_id) + END_SIZE < out->capacity;
    nb_writer_string(out, fits ? frame.name : nb_frame_mark_name(NB_FRAME_TRUNCATED));
    nb_writer_string(out, fits ? frame.build_id : "");
    return fits;
}

void nb_incident_end(struct nb_writer *out)
{
    put_checksum(out, BODY_OFFSET);
}

/* ---- Parsing ---- */

/* Returns a cursor over the bytes before their checksum. It has failed if that is wrong. */
static struct nb_cursor checked(const uint8_t *bytes, size_t size)
{
    size -= NB_CHECKSUM_SIZE;
    struct nb_cursor cursor = nb_cursor_over(bytes, size);
    cursor.failed = nb_little_endian(bytes + size, NB_CHECKSUM_SIZE) != checksum(bytes, size);
    return cursor;
}

static void parse_text(struct nb_cursor *cursor, char *text, size_t capacity)
{
    cursor->failed |= (size_t)snprintf(text, capacity, "%s", nb_parse_text(cursor)) >= capacity;
}

static void parse_state(struct nb_incident *incident, struct nb_cursor cursor)
{
    struct nb_incident_state *state = &incident->state;
    state->last_ms = nb_cursor_le(&cursor, sizeof(state->last_ms));
    state->count = (uint32_t)nb_cursor_le(&cursor, sizeof(state->count));
    state->is_unsent = nb_cursor_u8(&cursor);
    if (cursor.failed)
        *state = (struct nb_incident_state){nb_incident_wall_ms(incident), 1, true};
}

static void parse_culprits(struct nb_culprits *culprits, struct nb_cursor *cursor)
{
    culprits->measure = nb_parse_number(cursor, NB_BY_TRANSFERRED_KIB);
    culprits->count = nb_parse_number(cursor, NB_CULPRIT_LIMIT);
    for (uint32_t i = 0; i < culprits->count && !cursor->failed; i++) {
        culprits->of[i].pid = nb_parse_number(cursor, UINT32_MAX);
        culprits->of[i].amount = nb_parse_number(cursor, UINT32_MAX);
        parse_text(cursor, culprits->of[i].name, sizeof(culprits->of[i].name));
    }
}

bool nb_incident_parse(struct nb_incident *incident, const uint8_t *bytes, size_t size)
{
    if (size < BODY_OFFSET + NB_CHECKSUM_SIZE ||
        memcmp(bytes, NB_INCIDENT_FIRST_LINE, NB_INCIDENT_STATE_OFFSET) != 0)
        return false;
    struct nb_cursor body = checked(bytes + BODY_OFFSET, size - BODY_OFFSET);
    *incident = (struct nb_incident){0};
    nb_cursor_read(&body, incident->boot.id, sizeof(incident->boot.id));
    const uint32_t kind = nb_parse_number(&body, UINT32_MAX);
    incident->kind = NB_MIN(kind, NB_INCIDENT_KIND_COUNT);
    incident->boot.clock_ms = nb_cursor_uleb(&body);
    incident->boot.is_dated = nb_parse_number(&body, 1);
    incident->time_ms = nb_cursor_uleb(&body);
    incident->pid = nb_parse_number(&body, UINT32_MAX);
    incident->tid = nb_parse_number(&body, UINT32_MAX);
    incident->signal = nb_parse_number(&body, UINT8_MAX);
    incident->origin = nb_parse_number(&body, NB_SIGNAL_SENT);
    incident->origin_value = nb_cursor_uleb(&body);
    incident->resident_bytes = nb_cursor_uleb(&body);
    parse_culprits(&incident->culprits, &body);
    parse_text(&body, incident->service, sizeof(incident->service));
    parse_text(&body, incident->process, sizeof(incident->process));
    parse_text(&body, incident->thread, sizeof(incident->thread));
    parse_text(&body, incident->text, sizeof(incident->text));
    parse_state(incident, checked(bytes + NB_INCIDENT_STATE_OFFSET, NB_INCIDENT_STATE_SIZE));

    incident->stack = body;
    size_t depth = 0;
    for (struct nb_incident_frame frame; nb_incident_next_frame(&body, &frame);)
        depth++;
    return !body.failed && depth <= NB_FRAME_LIMIT;
}

bool nb_incident_next_frame(struct nb_cursor *stack, struct nb_incident_frame *frame)
{
    if (nb_cursor_left(stack) == 0)
        return false;
    frame->name = nb_parse_text(stack);
    frame->build_id = nb_parse_text(stack);
    return !stack->failed;
}
