#include "incident/incident_log.h"

#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define RAM_SIZE (2 * NB_INCIDENT_SIZE_LIMIT)
#define STORE_FRACTION 8 /* the most of a store that incidents take */

/* A death counts as a repeat of a like one that came at most this long before. */
#define REPEAT_MS (UINT64_C(3600) * 1000)

/* The pauses between writes of a crash loop's count. */
#define FIRST_PAUSE_NS (250 * NB_NS_PER_MS)
#define LONGEST_PAUSE_NS (64 * NB_NS_PER_S)

#define TEMPORARY_NAME "new"

/* A macro, so that a build without the store refers to none of it. */
#define HAS_STORE(log) (NB_WITH_STORE && (log)->store)

static uint32_t hash_text(uint32_t hash, const char *text)
{
    return nb_text_hash(hash, text, strlen(text) + 1);
}

static struct nb_logged_incident entry_for(const struct nb_incident *incident, size_t size)
{
    const uint32_t group = hash_text(NB_TEXT_HASH_START + incident->kind, incident->service);
    uint32_t signature = hash_text(group + incident->signal, incident->process);
    struct nb_cursor stack = incident->stack;
    for (struct nb_incident_frame frame; nb_incident_next_frame(&stack, &frame);)
        signature = hash_text(signature, frame.name);
    const bool may_repeat =
        incident->kind == NB_INCIDENT_CRASH || incident->kind == NB_INCIDENT_OOM;
    return (struct nb_logged_incident){incident->state, incident->id,
                                       may_repeat ? signature | 1 : 0, group,
                                       .size = (uint16_t)size};
}

/* ---- Flash or RAM ---- */

/* Returns the room that the entries before `end` take. In RAM, that is the offset of its bytes. */
static size_t room_before(const struct nb_incident_log *log, const struct nb_logged_incident *end)
{
    size_t size = 0;
    for (const struct nb_logged_incident *it = log->entries; it < end; it++)
        size += nb_round_up(it->size, HAS_STORE(log) ? log->store->writer.block_size : 1);
    return size;
}

static bool read_entry(struct nb_incident_log *log, const struct nb_logged_incident *entry,
                       struct nb_incident *incident)
{
    const bool is_read =
        HAS_STORE(log)
            ? nb_incident_files_read(&log->files, entry->id, incident)
            : nb_incident_parse(incident, log->ram + room_before(log, entry), entry->size);
    incident->id = entry->id;
    incident->state = entry->state;
    return is_read;
}

/* The file gets its name only once it is whole, so a reader never sees a part of it. */
static bool write_file(struct nb_incident_log *log, const struct nb_logged_incident *entry)
{
    const struct nb_disk *disk = log->store->writer.disk;
    const int folder = log->files.folder.fd;
    nb_segment_writer_make_room(&log->store->writer, entry->size);
    int fd =
        openat(folder, TEMPORARY_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    const bool is_written = fd >= 0 && disk->write(fd, log->files.bytes, entry->size) &&
                            disk->sync(fd) &&
                            renameat(folder, TEMPORARY_NAME, folder,
                                     nb_folder_name(&log->files.folder, entry->id).text) == 0 &&
                            disk->sync(folder);
    nb_close(&fd);
    return is_written;
}

static void write_state(struct nb_incident_log *log, struct nb_logged_incident *entry)
{
    uint8_t bytes[NB_INCIDENT_STATE_SIZE];
    struct nb_writer state = nb_writer_over(bytes, sizeof(bytes));
    entry->is_stale = false;
    if (!HAS_STORE(log))
        return;
    nb_incident_put_state(entry->state, &state);
    int fd = openat(log->files.folder.fd, nb_folder_name(&log->files.folder, entry->id).text,
                    O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    log->counts.failed +=
        pwrite(fd, bytes, sizeof(bytes), NB_INCIDENT_STATE_OFFSET) != sizeof(bytes) ||
        !log->store->writer.disk->sync(fd);
    nb_close(&fd);
}

static void remove_entry(struct nb_incident_log *log, struct nb_logged_incident *entry)
{
    const struct nb_logged_incident *end = log->entries + log->count--;
    const size_t start = room_before(log, entry);
    if (HAS_STORE(log))
        unlinkat(log->files.folder.fd, nb_folder_name(&log->files.folder, entry->id).text, 0);
    else
        memmove(log->ram + start, log->ram + start + entry->size,
                room_before(log, end) - start - entry->size);
    memmove(entry, entry + 1, (size_t)(end - entry - 1) * sizeof(*entry));
}

/* Removes the oldest incident of the kind and service that has most. So a program that keeps
 * crashing in new ways pushes out only its own incidents. */
static void expire_one(struct nb_incident_log *log)
{
    const struct nb_logged_incident *end = log->entries + log->count;
    struct nb_logged_incident *victim = log->entries;
    uint32_t most = 0;
    for (struct nb_logged_incident *it = log->entries; it < end; it++) {
        uint32_t count = 0;
        for (const struct nb_logged_incident *other = it; other < end; other++)
            count += other->group == it->group;
        victim = count > most ? it : victim;
        most = NB_MAX(most, count);
    }
    remove_entry(log, victim);
    log->counts.expired += HAS_STORE(log);
}

/* ---- Opening ---- */

size_t nb_incident_log_size(bool has_store)
{
    return nb_round_up(sizeof(struct nb_incident_log), NB_ARENA_ALIGN) + (has_store ? 0 : RAM_SIZE);
}

/* A file that cannot be read may be a later release's. It keeps its id, and expires in its turn. */
static void read_entries(struct nb_incident_log *log)
{
    struct nb_incident incident;
    log->count = 0;
    for (uint32_t id = 0; (id = nb_folder_after(&log->files.folder, id));) {
        if (log->count == NB_INCIDENT_LIMIT)
            expire_one(log);
        log->entries[log->count++] = nb_incident_files_read(&log->files, id, &incident)
                                         ? entry_for(&incident, log->files.size)
                                         : (struct nb_logged_incident){.id = id, .size = 1};
        log->last_id = NB_MAX(log->last_id, id);
    }
}

bool nb_incident_log_attach(struct nb_incident_log *log)
{
    const struct nb_segment_writer *writer = &log->store->writer;
    struct stat status;
    if (fstat(log->files.folder.fd, &status) == 0 && status.st_nlink > 0)
        return true;
    nb_close(&log->files.folder.fd);
    if (mkdirat(writer->folder.fd, NB_INCIDENT_FOLDER, 0777) == 0)
        writer->disk->sync(writer->folder.fd);
    else if (errno != EEXIST)
        return false;
    if (!nb_incident_files_open(&log->files, &writer->folder))
        return false;
    read_entries(log);
    return true;
}

struct nb_incident_log *nb_incident_log_new(struct nb_arena *arena, bool has_store)
{
    struct nb_incident_log *log = nb_arena_take(arena, sizeof(*log));
    log->files.folder.fd = -1;
    log->repeats_due_ns = NB_NEVER;
    log->repeats_pause_ns = FIRST_PAUSE_NS;
    log->capacity = has_store ? 0 : RAM_SIZE;
    log->ram = nb_arena_take(arena, log->capacity);
    return log;
}

void nb_incident_log_open(struct nb_incident_log *log, struct nb_store *store)
{
    log->store = store;
    log->capacity = (size_t)NB_MIN(store->setup.config.cap_bytes / STORE_FRACTION, INT32_MAX);
    if (nb_incident_files_open(&log->files, &store->writer.folder))
        read_entries(log);
}

void nb_incident_log_close(struct nb_incident_log *log)
{
    nb_close(&log->files.folder.fd);
}

/* ---- Adding ---- */

static bool add_as_repeat(struct nb_incident_log *log, const struct nb_logged_incident *new,
                          uint64_t now_ns)
{
    for (struct nb_logged_incident *it = log->entries + log->count;
         new->signature &&it-- > log->entries;) {
        if (it->signature != new->signature ||
            new->state.last_ms - it->state.last_ms + REPEAT_MS > 2 * REPEAT_MS)
            continue;
        if (it->state.count == 1)
            log->repeats_pause_ns = FIRST_PAUSE_NS;
        it->state.count += NB_MIN(new->state.count, UINT32_MAX - it->state.count);
        it->state.last_ms = new->state.last_ms;
        it->is_stale = true;
        log->repeats_due_ns = NB_MIN(log->repeats_due_ns, now_ns + log->repeats_pause_ns);
        log->counts.repeats += new->state.count;
        return true;
    }
    return false;
}

enum nb_log_result nb_incident_log_add(struct nb_incident_log *log, size_t size,
                                       struct nb_incident *incident, uint64_t now_ns)
{
    const bool is_sound = nb_incident_parse(incident, log->files.bytes, size);
    struct nb_logged_incident entry = entry_for(incident, size);
    if (add_as_repeat(log, &entry, now_ns))
        return NB_LOGGED_AS_REPEAT;
    entry.id = incident->id = log->last_id + 1;
    if (!is_sound || (HAS_STORE(log) && !write_file(log, &entry))) {
        log->counts.failed += entry.state.count;
        return NB_NOT_LOGGED;
    }
    while (log->count == NB_INCIDENT_LIMIT ||
           (log->count > 0 && room_before(log, log->entries + log->count) + size > log->capacity))
        expire_one(log);
    if (!HAS_STORE(log))
        memcpy(log->ram + room_before(log, log->entries + log->count), log->files.bytes, size);
    log->entries[log->count++] = entry;
    log->last_id++;
    log->counts.recorded++;
    log->counts.repeats += entry.state.count - 1;
    return NB_LOGGED;
}

bool nb_incident_log_next_repeated(struct nb_incident_log *log, uint64_t now_ns,
                                   struct nb_incident *incident)
{
    if (now_ns < log->repeats_due_ns)
        return false;
    for (struct nb_logged_incident *it = log->entries; it < log->entries + log->count; it++) {
        if (!it->is_stale)
            continue;
        it->state.is_unsent = true;
        write_state(log, it);
        if (read_entry(log, it, incident))
            return true;
    }
    log->repeats_due_ns = NB_NEVER;
    log->repeats_pause_ns = NB_MIN(2 * log->repeats_pause_ns, LONGEST_PAUSE_NS);
    return false;
}

/* ---- Sending ---- */

bool nb_incident_log_has_unsent(const struct nb_incident_log *log)
{
    for (uint32_t i = 0; i < log->count; i++) {
        if (log->entries[i].state.is_unsent)
            return true;
    }
    return false;
}

bool nb_incident_log_next_unsent(struct nb_incident_log *log, struct nb_incident *incident)
{
    for (struct nb_logged_incident *it = log->entries; it < log->entries + log->count; it++) {
        if (it->state.is_unsent && read_entry(log, it, incident))
            return true;
        log->counts.failed += it->state.is_unsent;
        it->state.is_unsent = false;
    }
    return false;
}

void nb_incident_log_note_sent(struct nb_incident_log *log, uint32_t id, uint32_t count)
{
    for (struct nb_logged_incident *it = log->entries; it < log->entries + log->count; it++) {
        if (it->id != id || (it->state.count != count && !it->is_stale))
            continue;
        const bool has_repeated = it->state.count != count;
        it->state.is_unsent = false;
        if (!has_repeated)
            write_state(log, it);
    }
}
