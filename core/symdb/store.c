#include "symdb/store.h"

#include "os/clock.h"
#include "os/random.h"

#include <errno.h>

/* A segment ends at either. */
#define SEGMENT_MS (UINT64_C(15) * 60 * 1000)
#define SEGMENTS_IN_CAP 16
#define LARGEST_SEGMENT (8 * NB_MIB)

/* An open segment gets a directory after this many bytes; and more, for each that it lists. */
#define LISTING_BYTES (4 * NB_KIB)
#define LISTING_BYTES_EACH 256

/* The wall clock has been stepped if it moves by this much against the steady one. */
#define STEP_MS UINT64_C(500)

#define LOGGED_DAMAGE 3

size_t nb_store_overhead(void)
{
    return nb_round_up(sizeof(struct nb_store), NB_ARENA_ALIGN) + nb_codec_size();
}

/* ---- Old segments ---- */

static void on_expiry(struct nb_tape *tape, uint32_t number)
{
    struct nb_store *store = (struct nb_store *)tape;
    struct nb_reader *reader = &store->reader;
    struct nb_record record = {.end = NB_FIRST_RECORD};
    uint32_t ends[NB_TYPE_COUNT] = {0};
    if (!store->setup.is_queue || !nb_reader_open(reader, number))
        return;
    while (nb_reader_from(reader, record.end, &record)) {
        if (record.kind != NB_HOLDS_SAMPLES ||
            nb_owed_from_ms(&store->backlog.types[record.type], record.batch) == NB_NONE)
            continue;
        bool is_own = record.batch >= store->own_batches[record.type];
        *(is_own ? &store->counts.expired : &store->counts.expired_inherited) += record.count;
        ends[record.type] = NB_MIN(record.batch + 1, store->backlog.types[record.type].next);
    }
    for (size_t type = 0; type < NB_TYPE_COUNT; type++)
        nb_owed_settle(&store->backlog.types[type], 0, ends[type], 0);
    nb_reader_close(reader);
}

/* From the open segment's end back to its last backlog, if it has one. */
static bool read_backlog(struct nb_store *store, uint32_t *nexts)
{
    struct nb_reader *reader = &store->reader;
    struct nb_record record = {.offset = reader->size};
    while (nb_reader_until(reader, record.offset, &record)) {
        if (record.kind == NB_HOLDS_SAMPLES)
            nexts[record.type] = NB_MAX(nexts[record.type], record.batch + 1);
        if (record.kind != NB_HOLDS_BACKLOG)
            continue;
        struct nb_cursor payload = nb_reader_payload(reader, &record);
        payload.failed = !nb_backlog_take(&store->backlog, &payload);
        if (nb_reader_judge(reader, &record, &payload))
            return true;
    }
    return false;
}

static void resume(struct nb_store *store)
{
    uint32_t nexts[NB_TYPE_COUNT] = {0};
    for (uint32_t number = NB_NONE; (number = nb_folder_before(&store->tape.folder, number));) {
        if (nb_reader_open(&store->reader, number) && read_backlog(store, nexts))
            break;
    }
    nb_reader_close(&store->reader);
    for (size_t type = 0; type < NB_TYPE_COUNT; type++) {
        struct nb_owed *owed = &store->backlog.types[type];
        owed->next = NB_MAX(owed->next, nexts[type]);
        store->own_batches[type] = store->synced_batches[type] = owed->next;
    }
    store->has_resumed = true;
}

/* ---- Records of the store's own ---- */

static void put(struct nb_store *store, enum nb_record_kind kind, const struct nb_pen *pen)
{
    nb_tape_put(&store->tape, &(struct nb_record){.kind = kind}, pen->size);
}

static void put_provenance(struct nb_store *store)
{
    const struct nb_store_setup *setup = &store->setup;
    struct nb_pen pen = nb_codec_pen(store->tape.codec);
    struct nb_provenance it = {.boot = setup->boot,
                               .period_ns = setup->period_ns,
                               .heap_period_bytes = setup->heap_period_bytes,
                               .label_count = setup->label_count};
    memcpy(it.id, store->segment_id, sizeof(it.id));
    memcpy(it.first_batches, store->first_batches, sizeof(it.first_batches));
    for (size_t i = 0; i < setup->label_count; i++)
        it.labels[i] = setup->labels[i];
    nb_provenance_put(&it, &pen);
    store->provenance_offset = store->tape.size + store->tape.waiting;
    put(store, NB_HOLDS_PROVENANCE, &pen);
}

static void put_backlog(struct nb_store *store)
{
    struct nb_pen pen = nb_codec_pen(store->tape.codec);
    nb_backlog_put(&store->backlog, &pen);
    put(store, NB_HOLDS_BACKLOG, &pen);
}

/* With a backlog, so that a start need not read far back for one. */
static void put_directory(struct nb_store *store)
{
    struct nb_pen pen = nb_codec_pen(store->tape.codec);
    put_backlog(store);
    nb_directory_put(&store->encoder.directory, &pen);
    put(store, NB_HOLDS_DIRECTORY, &pen);
    store->listed_size = store->tape.size + store->tape.waiting;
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

static void complain(struct nb_store *store, const struct nb_error *error)
{
    if (!store->failing)
        nb_log("%s", error->message);
    store->failing = true;
}

/* Takes back what was written past `size`. Returns errno. */
static int recover(struct nb_store *store, uint32_t size)
{
    int cause = store->tape.cause;
    nb_tape_rewind(&store->tape, size);
    store->listed_size = NB_MIN(store->listed_size, size);
    return cause;
}

static void recover_and_complain(struct nb_store *store, uint32_t size)
{
    struct nb_error error;
    fail(store, recover(store, size), &error);
    complain(store, &error);
}

/* ---- Segments ---- */

static bool commit(struct nb_store *store, uint64_t now_ns)
{
    store->sync_ns = NB_MIN(store->sync_ns, now_ns + store->setup.config.sync_ms * NB_NS_PER_MS);
    return nb_tape_flush(&store->tape);
}

/* After a sync has failed, the kernel may have dropped the pages that symbols were on. */
static void sync_now(struct nb_store *store)
{
    store->sync_ns = NB_NEVER;
    if (store->tape.fd >= 0 && !nb_tape_sync(&store->tape)) {
        recover_and_complain(store, store->tape.size);
        nb_tape_close(&store->tape);
    }
    for (size_t type = 0; type < NB_TYPE_COUNT; type++)
        store->synced_batches[type] = store->backlog.types[type].next;
}

static void end_segment(struct nb_store *store)
{
    struct nb_tape *tape = &store->tape;
    uint32_t size = tape->size;
    if (tape->fd < 0)
        return;
    if (store->encoder.directory.count > 0)
        put_directory(store);
    else
        put_backlog(store);
    if (!nb_tape_flush(tape))
        recover(store, size); /* the segment reads well without */
    sync_now(store);
    nb_tape_close(tape);
}

static bool attach(struct nb_store *store, struct nb_error *error)
{
    if (!nb_tape_attach(&store->tape, store->setup.config.path))
        return fail(store, errno, error);
    if (!nb_folder_check(&store->tape.folder, error)) {
        nb_tape_detach(&store->tape);
        errno = EPROTO;
        return false;
    }
    if (!store->has_resumed)
        resume(store);
    return true;
}

/* Sets errno on failure. */
static bool have_segment(struct nb_store *store, uint64_t now_ns, struct nb_error *error)
{
    struct nb_tape *tape = &store->tape;
    if (nb_tape_is_orphaned(tape))
        nb_tape_detach(tape);
    if (tape->fd >= 0)
        return true;
    if (tape->folder.fd < 0 && !attach(store, error))
        return false;

    nb_encoder_clear(&store->encoder);
    nb_random_fill(store->segment_id, sizeof(store->segment_id));
    for (size_t type = 0; type < NB_TYPE_COUNT; type++)
        store->first_batches[type] = store->backlog.types[type].next;
    nb_tape_open(tape);
    put_provenance(store);
    put_backlog(store);
    store->listed_size = 0;
    return commit(store, now_ns) || fail(store, recover(store, 0), error);
}

static bool have_segment_or_complain(struct nb_store *store, uint64_t now_ns)
{
    struct nb_error error;
    bool has_segment = have_segment(store, now_ns, &error);
    if (!has_segment)
        complain(store, &error);
    return has_segment;
}

static bool is_full(const struct nb_store *store)
{
    return store->tape.size >=
           NB_MIN(store->setup.config.cap_bytes / SEGMENTS_IN_CAP, LARGEST_SEGMENT);
}

/* ---- The writer ---- */

struct nb_store *nb_store_new(struct nb_arena *arena, const struct nb_store_setup *setup)
{
    struct nb_store *store = nb_arena_take(arena, sizeof(*store));
    store->setup = *setup;
    store->sync_ns = NB_NEVER;
    store->tape = (struct nb_tape){{setup->config.path, -1}, nb_codec_new(arena), setup->disk,
                                   setup->config.cap_bytes,  on_expiry,           .fd = -1};
    store->encoder.tape = &store->tape;
    store->encoder.key_of = setup->key_of;
    nb_seen_init(&store->encoder.seen, arena, nb_random_below(UINT64_MAX));
    nb_reader_init(&store->reader, &store->tape.folder, store->tape.codec, LOGGED_DAMAGE);
    nb_backlog_init(&store->backlog);
    return store;
}

/* Leaves nothing behind, or a restart loop would push out the history. Sets errno on failure. */
static bool try_writing(struct nb_store *store, struct nb_error *error)
{
    nb_tape_open(&store->tape);
    int cause = recover(store, 0);
    return cause == 0 || fail(store, cause, error);
}

bool nb_store_open(struct nb_store *store, struct nb_error *error)
{
    const struct nb_store_config *config = &store->setup.config;
    if (!nb_provenance_can_hold(store->setup.labels, store->setup.label_count))
        return NB_FAIL(error, "the labels are too long for a store; keep them to %zu bytes in all",
                       NB_STORED_LABEL_BYTES);
    if (attach(store, error) && try_writing(store, error)) {
        uint64_t used = nb_tape_used_bytes(&store->tape);
        return !config->cap_is_default || used <= config->cap_bytes + config->cap_bytes / 8 ||
               NB_FAIL(error,
                       "the store in %s holds %u MiB, and the default size would remove the "
                       "oldest; give --store-size",
                       config->path, (unsigned)(used / NB_MIB));
    }
    if (errno != ENOSPC && errno != EDQUOT && errno != EROFS && errno != EIO && errno != EFBIG)
        return false;
    complain(store, error);
    return true;
}

void nb_store_close(struct nb_store *store)
{
    end_segment(store);
    nb_reader_close(&store->reader);
    nb_tape_detach(&store->tape);
}

static bool put_batch(struct nb_store *store, struct nb_profile *profile, uint64_t now_ns)
{
    struct nb_tape *tape = &store->tape;
    const uint32_t size = tape->size;
    const bool is_first = store->encoder.directory.count == 0;
    uint32_t *next = &store->backlog.types[profile->type].next;
    nb_encoder_put(&store->encoder, profile, (*next)++);
    /* Everything depends on it, so there are more, ever further off. */
    if (is_first ||
        tape->size + tape->waiting >= NB_MAX(2 * store->provenance_offset, tape->block_size))
        put_provenance(store);
    if (tape->size + tape->waiting - store->listed_size >=
        LISTING_BYTES + (size_t)store->encoder.directory.count * LISTING_BYTES_EACH)
        put_directory(store);
    if (commit(store, now_ns))
        return true;

    /* The encoder has taken note of symbols that are not there. */
    nb_encoder_clear(&store->encoder);
    (*next)--;
    recover_and_complain(store, size);
    if (!is_first)
        end_segment(store);
    return false;
}

enum nb_storing nb_store_add(struct nb_store *store, struct nb_profile *profile, uint64_t now_ns)
{
    const struct nb_directory *directory = &store->encoder.directory;
    enum nb_fit fit = nb_encoder_fit(&store->encoder, profile);
    if (fit == NB_FITS_NOWHERE)
        return NB_STORING_TOO_LARGE;
    if (fit == NB_FITS_A_NEW_SEGMENT || is_full(store) ||
        (directory->count > 0 &&
         profile->start_ns / NB_NS_PER_MS >= directory->start_ms + SEGMENT_MS))
        end_segment(store);
    if (!have_segment_or_complain(store, now_ns) || !put_batch(store, profile, now_ns))
        return NB_STORING_FAILED;
    store->counts.stored += nb_profile_total(profile, nb_profile_all(profile));
    store->failing = false;
    return NB_STORED;
}

void nb_store_tend(struct nb_store *store, struct nb_boot boot, uint64_t now_ns)
{
    const struct nb_boot *known = &store->setup.boot;
    if (boot.is_dated != known->is_dated ||
        boot.clock_ms - known->clock_ms + STEP_MS > 2 * STEP_MS) {
        end_segment(store);
        store->setup.boot = boot;
        have_segment_or_complain(store, now_ns);
    }
    if (store->backlog_is_stale && store->tape.fd >= 0 && !store->failing)
        nb_store_note_backlog(store, NB_TYPE_CPU, NB_NONE, now_ns);
    if (now_ns >= store->sync_ns)
        sync_now(store);
}

/* If the batch is safe from a power cut, then so must this be, or it would be sent again. */
void nb_store_note_backlog(struct nb_store *store, enum nb_type type, uint32_t batch,
                           uint64_t now_ns)
{
    store->backlog_is_stale = true;
    if (is_full(store))
        end_segment(store);
    if (!have_segment_or_complain(store, now_ns))
        return;
    uint32_t size = store->tape.size;
    put_backlog(store);
    store->backlog_is_stale = !commit(store, now_ns);
    if (store->backlog_is_stale)
        recover_and_complain(store, size);
    else if (batch < store->synced_batches[type])
        sync_now(store);
}
