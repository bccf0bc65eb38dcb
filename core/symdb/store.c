#include "symdb/store.h"

#include "base/log.h"
#include "os/clock.h"
#include "os/random.h"

#include <errno.h>
#include <inttypes.h>

/* A segment ends after 15 minutes, at 1/16 of the cap or at 8 MiB, whichever comes first. */
#define SEGMENT_MS (UINT64_C(15) * 60 * 1000)
#define SEGMENTS_IN_CAP 16
#define LARGEST_SEGMENT (8 * NB_MIB)

/* An open segment gets an index after this many bytes, plus some for each of its partitions. */
#define INDEX_INTERVAL_BYTES (4 * NB_KIB)
#define INDEX_PARTITION_BYTES 256

/* A recount reads the head of every record, which takes too long in a store larger than this. */
#define RECOUNT_LIMIT_BYTES (32 * NB_MIB)

size_t nb_store_overhead(void)
{
    return nb_round_up(sizeof(struct nb_store), NB_ARENA_ALIGN) + nb_codec_size();
}

/* ---- Counting what the segments hold ---- */

void nb_store_recount(struct nb_store *store)
{
    struct nb_spool_counts *counts = &store->spool.counts;
    struct nb_segment_counts found = {0};
    uint32_t batches = 0;
    for (size_t type = 0; type < NB_TYPE_COUNT; type++)
        batches +=
            nb_unsent_count(&store->spool.backlog.types[type], store->spool.own_batches[type]);
    if (batches > 0 && !store->spool.needs_recount &&
        NB_MIN(store->writer.bytes_written, nb_segment_writer_used_bytes(&store->writer)) >
            RECOUNT_LIMIT_BYTES)
        return;
    for (uint32_t number = NB_NONE;
         found.own_batches < batches && (number = nb_folder_before(&store->writer.folder, number));)
        nb_spool_count_segment(&store->spool, number, &found);

    /* A shortfall that no damage explains is a bug, and is left to show in the stats. */
    if (store->spool.needs_recount || found.own_batches < batches ||
        store->spool.reader.damaged > store->damage_at_recount)
        counts->unsent_lost += counts->unsent - NB_MIN(found.unsent, counts->unsent);
    counts->unsent = found.unsent;
    store->spool.needs_recount = false;
    store->damage_at_recount = store->spool.reader.damaged;
}

/* ---- Old segments ---- */

static void on_expiry(void *context, uint32_t number)
{
    struct nb_store *store = context;
    if (store->setup.is_exported)
        nb_spool_expire_segment(&store->spool, number);
}

/* Keeps the spending in the last backlog record, and the boot that its times refer to. */
static void read_spending(struct nb_store *store, struct nb_spending spending)
{
    struct nb_segment_header header;
    if (spending.at_ms == 0 || !nb_reader_header(&store->spool.reader, &header))
        return;
    store->earlier_spending = spending;
    store->earlier_boot = header.boot;
}

/* Scans the open segment backwards to its newest backlog record, and raises `next_batches` above
 * each batch that it passes. False if the segment has no intact backlog record. */
static bool read_backlog(struct nb_store *store, uint32_t *next_batches)
{
    struct nb_reader *reader = &store->spool.reader;
    struct nb_record record = {.offset = reader->size};
    while (nb_reader_previous(reader, record.offset, &record)) {
        if (record.kind == NB_RECORD_SAMPLES)
            next_batches[record.type] = NB_MAX(next_batches[record.type], record.batch + 1);
        if (record.kind != NB_RECORD_BACKLOG)
            continue;
        struct nb_cursor payload = nb_reader_payload(reader, &record);
        payload.failed = !nb_backlog_parse(&store->spool.backlog, &reader->segment, &payload);
        if (nb_reader_check_payload(reader, &record, &payload)) {
            read_spending(store, record.spending);
            return true;
        }
    }
    return false;
}

/* Takes over the backlog and the batch numbers from the earlier runs. */
static void resume(struct nb_store *store)
{
    uint32_t next_batches[NB_TYPE_COUNT] = {0};
    for (uint32_t number = NB_NONE; (number = nb_folder_before(&store->writer.folder, number));) {
        if (nb_reader_open(&store->spool.reader, number) && read_backlog(store, next_batches))
            break;
    }
    nb_reader_close(&store->spool.reader);
    for (size_t type = 0; type < NB_TYPE_COUNT; type++) {
        struct nb_unsent *unsent = &store->spool.backlog.types[type];
        unsent->next = NB_MAX(unsent->next, next_batches[type]);
        if (nb_types_have(store->setup.private_types, type))
            nb_unsent_remove(unsent, 0, unsent->next, 0);
        store->spool.own_batches[type] = store->synced_batches[type] = unsent->next;
    }
    store->damage_at_recount = store->spool.reader.damaged;
    store->has_resumed = true;
}

/* ---- Header, backlog and index records ---- */

static void put_record(struct nb_store *store, struct nb_record record,
                       const struct nb_writer *payload)
{
    struct nb_encoder *encoder = &store->spool.encoder;
    nb_codec_put_record(encoder->codec, &encoder->segment, &record, payload->size, encoder->output);
}

static uint32_t next_offset(const struct nb_store *store)
{
    return (uint32_t)nb_writer_offset(&store->writer.output);
}

static void put_header(struct nb_store *store)
{
    const struct nb_store_setup *setup = &store->setup;
    struct nb_writer out = nb_codec_writer(store->spool.encoder.codec);
    struct nb_segment_header header = {.boot = setup->boot,
                                       .period_ns = setup->period_ns,
                                       .heap_period_bytes = setup->heap_period_bytes,
                                       .label_count = setup->label_count};
    memcpy(header.id, store->segment_id, sizeof(header.id));
    memcpy(header.first_batches, store->first_batches, sizeof(store->first_batches));
    for (size_t i = 0; i < setup->label_count; i++)
        header.labels[i] = setup->labels[i];
    nb_segment_header_put(&header, &store->spool.encoder.segment, &out);
    store->header_offset = next_offset(store);
    put_record(store, (struct nb_record){.kind = NB_RECORD_HEADER}, &out);
}

static void put_backlog(struct nb_store *store)
{
    struct nb_writer out = nb_codec_writer(store->spool.encoder.codec);
    nb_backlog_put(&store->spool.backlog, &store->spool.encoder.segment, &out);
    put_record(store, (struct nb_record){.kind = NB_RECORD_BACKLOG, .spending = store->spending},
               &out);
    store->written_spending_bytes = store->spending.bytes;
}

/* A backlog record goes with each index, so that the next run need not read far back for one. */
static void put_index(struct nb_store *store)
{
    struct nb_writer out = nb_codec_writer(store->spool.encoder.codec);
    put_backlog(store);
    nb_partition_index_put(&store->spool.encoder.partition_index, &store->spool.encoder.segment,
                           &out);
    put_record(store, (struct nb_record){.kind = NB_RECORD_INDEX}, &out);
    store->indexed_size = next_offset(store);
}

/* ---- Failure ---- */

static bool fail(const struct nb_store *store, int cause, struct nb_error *error)
{
    const char *path = store->setup.config.path;
    errno = cause;
    if (cause == EWOULDBLOCK)
        return NB_FAIL(error,
                       "another nanobee is writing to the store in %s; stop it, or give "
                       "another folder",
                       path);
    if (cause == EFBIG)
        return NB_FAIL(error,
                       "cannot write to the store in %s: a profile is too large; raise "
                       "--store-size, or ulimit -f",
                       path);
    return NB_FAIL(error, "cannot write to the store in %s: %s; %s", path, strerror(cause),
                   cause == ENOSPC || cause == EDQUOT ? "free some space, or lower --store-size"
                   : cause == EROFS                   ? "give a folder on a writable disk"
                                                      : "check the path and the disk");
}

static void log_failure(struct nb_store *store, const struct nb_error *error)
{
    if (!store->failing)
        nb_log("%s", error->message);
    store->failing = true;
}

/* Removes what was written past `size`. Returns the errno of the failure, or 0. */
static int roll_back(struct nb_store *store, uint32_t size)
{
    int cause = store->writer.cause;
    nb_segment_writer_rewind(&store->writer, size);
    store->indexed_size = NB_MIN(store->indexed_size, size);
    return cause;
}

static void roll_back_and_log(struct nb_store *store, uint32_t size)
{
    struct nb_error error;
    fail(store, roll_back(store, size), &error);
    log_failure(store, &error);
}

/* ---- Segments ---- */

static bool commit(struct nb_store *store, uint64_t now_ns)
{
    store->sync_ns = NB_MIN(store->sync_ns, now_ns + store->setup.config.sync_ms * NB_NS_PER_MS);
    return nb_writer_flush(&store->writer.output);
}

/* A failed sync ends the segment, since the kernel may have dropped pages that held symbols. */
static void sync_now(struct nb_store *store)
{
    store->sync_ns = NB_NEVER;
    if (store->writer.fd >= 0 && !nb_segment_writer_sync(&store->writer)) {
        roll_back_and_log(store, nb_segment_writer_size(&store->writer));
        nb_segment_writer_close(&store->writer);
    }
    for (size_t type = 0; type < NB_TYPE_COUNT; type++)
        store->synced_batches[type] = store->spool.backlog.types[type].next;
}

/* Records appended to a modified segment would be at the wrong offsets, and so unreadable. */
static void close_segment_if_modified(struct nb_store *store)
{
    struct nb_segment_writer *writer = &store->writer;
    struct nb_segment_counts left = {0};
    if (!nb_segment_writer_is_modified(writer))
        return;
    nb_segment_writer_close(writer);
    nb_spool_count_segment(&store->spool, writer->number, &left);
    const uint64_t lost = store->segment_samples - NB_MIN(left.samples, store->segment_samples);
    store->lost += lost;
    store->spool.needs_recount = true;
    store->backlog_is_stale = store->setup.is_exported;
    nb_log("%s/%s was changed or removed by another program, and %" PRIu64
           " samples are lost from it; a new segment begins",
           writer->folder.path, nb_segment_name(writer->number).text, lost);
}

static void end_segment(struct nb_store *store)
{
    struct nb_segment_writer *writer = &store->writer;
    uint32_t size = nb_segment_writer_size(writer);
    close_segment_if_modified(store);
    if (writer->fd < 0)
        return;
    if (store->spool.encoder.partition_index.count > 0)
        put_index(store);
    else
        put_backlog(store);
    if (!nb_writer_flush(&writer->output))
        roll_back(store, size); /* the segment is readable without these records */
    sync_now(store);
    nb_segment_writer_close(writer);
}

static bool attach(struct nb_store *store, struct nb_error *error)
{
    if (!nb_segment_writer_attach(&store->writer, store->setup.config.path))
        return fail(store, errno, error);
    if (!nb_folder_check(&store->writer.folder, error)) {
        nb_segment_writer_detach(&store->writer);
        errno = EPROTO;
        return false;
    }
    if (!store->has_resumed)
        resume(store);
    return true;
}

/* Starts a segment unless one is open. Sets errno on failure. */
static bool ensure_segment(struct nb_store *store, uint64_t now_ns, struct nb_error *error)
{
    struct nb_segment_writer *writer = &store->writer;
    close_segment_if_modified(store);
    if (writer->fd >= 0)
        return true;
    if (nb_segment_writer_lost_folder(writer))
        nb_segment_writer_detach(writer);
    if (writer->folder.fd < 0 && !attach(store, error))
        return false;

    nb_encoder_clear(&store->spool.encoder);
    nb_random_fill(store->segment_id, sizeof(store->segment_id));
    uint32_t types = store->setup.types; /* the backlog adds the types of earlier runs */
    for (size_t type = 0; type < NB_TYPE_COUNT; type++) {
        store->first_batches[type] = store->spool.backlog.types[type].next;
        types |= (uint32_t)(store->first_batches[type] > 0) << type;
    }
    nb_segment_writer_open(writer, store->spool.encoder.codec->stored);
    store->spool.encoder.segment = nb_segment_of(writer->number, NB_SYMDB_VERSION, types);
    put_header(store);
    put_backlog(store);
    store->indexed_size = 0;
    store->segment_samples = 0;
    return commit(store, now_ns) || fail(store, roll_back(store, 0), error);
}

static bool ensure_segment_or_log(struct nb_store *store, uint64_t now_ns)
{
    struct nb_error error;
    bool has_segment = ensure_segment(store, now_ns, &error);
    if (!has_segment)
        log_failure(store, &error);
    return has_segment;
}

static bool is_full(const struct nb_store *store)
{
    return nb_segment_writer_size(&store->writer) >=
           NB_MIN(store->setup.config.cap_bytes / SEGMENTS_IN_CAP, LARGEST_SEGMENT);
}

/* ---- The writer ---- */

struct nb_store *nb_store_new(struct nb_arena *arena, const struct nb_store_setup *setup)
{
    struct nb_store *store = nb_arena_take(arena, sizeof(*store));
    store->setup = *setup;
    store->sync_ns = NB_NEVER;
    store->writer = (struct nb_segment_writer){{setup->config.path, .fd = -1},
                                               setup->disk,
                                               setup->config.cap_bytes,
                                               on_expiry,
                                               store,
                                               .fd = -1};
    struct nb_codec *codec = nb_codec_new(arena);
    nb_spool_init(&store->spool, arena, codec, &store->writer.output);
    store->spool.private_types = setup->private_types;
    store->spool.reader.folder = &store->writer.folder;
    return store;
}

/* Creates a segment and removes it again, since a restart loop that left segments behind would push
 * out the history. Sets errno on failure. */
static bool try_writing(struct nb_store *store, struct nb_error *error)
{
    nb_segment_writer_open(&store->writer, store->spool.encoder.codec->stored);
    int cause = roll_back(store, 0);
    return cause == 0 || fail(store, cause, error);
}

bool nb_store_open(struct nb_store *store, struct nb_error *error)
{
    const struct nb_store_config *config = &store->setup.config;
    if (!nb_segment_header_can_hold(store->setup.labels, store->setup.label_count))
        return NB_FAIL(error, "the labels are too long for a store; keep them to %zu bytes in all",
                       NB_STORED_LABEL_BYTES);
    if (attach(store, error) && try_writing(store, error)) {
        uint64_t used = nb_segment_writer_used_bytes(&store->writer);
        return !config->cap_is_default || used <= config->cap_bytes + config->cap_bytes / 8 ||
               NB_FAIL(error,
                       "the store in %s holds %u MiB, and the default size would remove the "
                       "oldest; give --store-size",
                       config->path, (unsigned)(used / NB_MIB));
    }
    if (errno != ENOSPC && errno != EDQUOT && errno != EROFS && errno != EIO && errno != EFBIG)
        return false;
    log_failure(store, error);
    return true;
}

void nb_store_close(struct nb_store *store)
{
    end_segment(store);
    if (store->setup.is_exported)
        nb_store_recount(store);
    nb_reader_close(&store->spool.reader);
    nb_segment_writer_detach(&store->writer);
}

static bool put_batch(struct nb_store *store, const struct nb_profile *profile, uint64_t now_ns)
{
    struct nb_segment_writer *writer = &store->writer;
    const uint32_t size = nb_segment_writer_size(writer);
    const bool is_first = store->spool.encoder.partition_index.count == 0;
    uint32_t *next = &store->spool.backlog.types[profile->type].next;
    nb_encoder_put(&store->spool.encoder, profile, (*next)++);
    /* No sample is readable without the header, so copies are written at doubling offsets. */
    if (is_first || next_offset(store) >= NB_MAX(2 * store->header_offset, writer->block_size))
        put_header(store);
    if (next_offset(store) - store->indexed_size >=
        INDEX_INTERVAL_BYTES +
            (size_t)store->spool.encoder.partition_index.count * INDEX_PARTITION_BYTES)
        put_index(store);
    if (commit(store, now_ns))
        return true;

    /* The encoder remembers symbols that were not written. */
    nb_encoder_clear(&store->spool.encoder);
    (*next)--;
    roll_back_and_log(store, size);
    if (!is_first)
        end_segment(store);
    return false;
}

enum nb_write_result nb_store_add(struct nb_store *store, const struct nb_profile *profile,
                                  uint64_t now_ns)
{
    const struct nb_partition_index *partition_index = &store->spool.encoder.partition_index;
    if (!nb_encoder_fits(&store->spool.encoder, profile))
        return NB_WRITE_TOO_LARGE;
    if (is_full(store) ||
        (partition_index->count > 0 &&
         profile->start_ns / NB_NS_PER_MS >= partition_index->start_ms + SEGMENT_MS))
        end_segment(store);
    if (!ensure_segment_or_log(store, now_ns) || !put_batch(store, profile, now_ns))
        return NB_WRITE_NOT_NOW;
    store->failing = false;
    if (nb_types_have(store->setup.private_types, profile->type)) {
        struct nb_unsent *unsent = &store->spool.backlog.types[profile->type];
        nb_unsent_remove(unsent, 0, unsent->next, 0);
        return NB_WRITTEN;
    }
    nb_spool_note_batch(&store->spool, profile);
    store->segment_samples += nb_profile_sample_count(profile, nb_profile_all(profile));
    return NB_WRITTEN;
}

void nb_store_set_period(struct nb_store *store, uint64_t period_ns)
{
    if (period_ns != store->setup.period_ns)
        end_segment(store);
    store->setup.period_ns = period_ns;
}

void nb_store_maintain(struct nb_store *store, struct nb_boot boot, uint64_t now_ns)
{
    if (nb_boot_has_stepped(&boot, &store->setup.boot)) {
        end_segment(store);
        store->setup.boot = boot;
        ensure_segment_or_log(store, now_ns);
    }
    if (store->backlog_is_stale && store->writer.fd >= 0 && !store->failing)
        nb_store_write_backlog(store, NB_TYPE_CPU, NB_NONE, now_ns);
    if (now_ns >= store->sync_ns)
        sync_now(store);
}

/* If the batch has been synced, the backlog is synced too, or a power cut would resend it. */
void nb_store_write_backlog(struct nb_store *store, enum nb_type type, uint32_t batch,
                            uint64_t now_ns)
{
    store->backlog_is_stale = true;
    if (is_full(store))
        end_segment(store);
    if (!ensure_segment_or_log(store, now_ns))
        return;
    uint32_t size = nb_segment_writer_size(&store->writer);
    put_backlog(store);
    store->backlog_is_stale = !commit(store, now_ns);
    if (store->backlog_is_stale)
        roll_back_and_log(store, size);
    else if (batch < store->synced_batches[type])
        sync_now(store);
}

/* ---- The data budget ---- */

/* If either of two boots has no wall time, only this boot's uptime is known to have passed. */
struct nb_spending nb_store_earlier_spending(const struct nb_store *store, uint64_t now_ns)
{
    const struct nb_boot *then = &store->earlier_boot;
    const struct nb_boot *boot = &store->setup.boot;
    struct nb_spending spending = store->earlier_spending;
    const uint64_t now_ms = now_ns / NB_NS_PER_MS;
    uint64_t passed_ms = now_ms;
    if (nb_boot_equals(then, boot)) {
        passed_ms -= NB_MIN(spending.at_ms, now_ms);
    } else if (then->is_dated && boot->is_dated) {
        const uint64_t boot_wall_ms = nb_boot_wall_ms(boot, 0);
        passed_ms += boot_wall_ms - NB_MIN(nb_boot_wall_ms(then, spending.at_ms), boot_wall_ms);
    }
    if (spending.at_ms != 0)
        spending = (struct nb_spending){spending.bytes, now_ms, spending.age_ms + passed_ms};
    return spending;
}

void nb_store_note_spending(struct nb_store *store, struct nb_spending spending,
                            uint64_t slack_bytes, uint64_t now_ns)
{
    if (spending.bytes < store->spending.bytes) /* a new period has begun */
        store->written_spending_bytes = 0;
    store->spending = spending;
    if (spending.bytes > store->written_spending_bytes + slack_bytes && !store->failing)
        nb_store_write_backlog(store, NB_TYPE_CPU, NB_NONE, now_ns);
}
