/* Cuts the power before every write and sync of a run, and at its end. What had been synced stays;
 * the rest meets each of the fates that a file system may give it. */
#include "symdb/rig.h"

#define WINDOWS 36
#define SAMPLES_EACH 150
#define SEGMENT_LIMIT 64

enum fate {
    GONE,  /* and so is a file whose folder was not synced */
    TORN,  /* it ends anywhere */
    STALE, /* the size was written, and the blocks were not */
    HOLED, /* a later block was written before an earlier one */
    WRITTEN,
    FATE_COUNT,
};

static struct {
    struct path path;
    struct nb_store *store;
    uint32_t synced_sizes[SEGMENT_LIMIT];
    uint32_t last_listed;  /* the newest segment when the folder was synced */
    uint32_t stored, safe; /* windows */
    bool is_delivered[WINDOWS];
    uint32_t cuts;
} run;

static void copy_segment(const struct nb_folder *from, const struct path *to, uint32_t number,
                         enum fate fate)
{
    static uint8_t bytes[64 * NB_KIB];
    char name[128];
    int fd = nb_folder_open_segment(from, number);
    uint32_t size = (uint32_t)nb_file_read_at(fd, 0, bytes, sizeof(bytes));
    uint32_t safe = run.synced_sizes[number];
    nb_close(&fd);
    if (fate == GONE && number > run.last_listed)
        return;
    for (uint32_t at = safe; at < size && (fate == STALE || (fate == HOLED && at < safe + 512));
         at++)
        bytes[at] = fate == STALE ? bytes[pick(size)] : 0;
    size = fate == GONE ? safe : fate == TORN ? safe + pick(size - safe + 1) : size;
    snprintf(name, sizeof(name), "%s/%s", to->text, nb_segment_name(number).text);
    fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_true(nb_file_write(fd, bytes, size));
    nb_close(&fd);
}

/* Of the windows that are there, none is forgotten. One request may be repeated, and so may a
 * window that reached the disk unsynced, just ahead of the note of its delivery. */
static void check_backlog(const struct nb_store *store, const struct found *found, enum fate fate)
{
    uint32_t repeats[2] = {0}; /* synced, and not */
    for (uint32_t window = 0; window < run.stored; window++) {
        bool is_unsent = nb_unsent_from_ms(&store->spool.backlog.types[NB_TYPE_CPU], window) == 0;
        assert_true(!found->totals[window] || is_unsent || run.is_delivered[window]);
        repeats[window >= run.safe] +=
            found->totals[window] && is_unsent && run.is_delivered[window];
    }
    if (repeats[0] > 1 || repeats[1] > 1 || (fate == WRITTEN && repeats[0] + repeats[1] > 1))
        fail_msg("cut %u with fate %d repeats %u and %u", run.cuts, fate, repeats[0], repeats[1]);
}

static void check_after_cut(const struct nb_folder *folder, enum fate fate)
{
    struct path path = new_folder();
    for (uint32_t number = 0; (number = nb_folder_after(folder, number));)
        copy_segment(folder, &path, number, fate);

    uint32_t first = run.store ? (uint32_t)run.store->writer.expired_segments : 0;
    const struct found *found = find(&path, everything());
    while (first > 0 && first < run.safe && found->totals[first] == 0)
        first++;
    assert_true(run.safe - first >= NB_MIN(run.safe, 10));
    assert_whole(found, first, fate == WRITTEN ? run.stored : run.safe);
    assert_true(found->damaged == 0 || (fate != GONE && fate != WRITTEN));

    struct found before = *found;
    struct nb_store *store = open_store(setup_for(&path), 32 * NB_KIB);
    check_backlog(store, &before, fate);
    static struct bench own;
    if (!own.profile.string_table)
        bench_init(&own);
    make_profile(&own, WINDOWS * WINDOW_MS, 5);
    assert_int_equal(nb_store_add(store, &own.profile, 0), NB_WRITTEN);
    close_store(store);
    struct nb_query query = everything();
    query.from_ms = (uint64_t)WINDOWS * WINDOW_MS;
    assert_int_equal(find(&path, query)->digests[WINDOWS], digest_of(&own.profile, true));
    remove_folder(path);
}

static void cut(void)
{
    struct nb_folder folder;
    assert_true(nb_folder_open(&folder, run.path.text));
    for (enum fate fate = 0; fate < FATE_COUNT; fate++)
        check_after_cut(&folder, fate);
    nb_close(&folder.fd);
    run.cuts++;
}

static bool cut_and_write(int fd, const void *bytes, size_t size)
{
    cut();
    return nb_file_write(fd, bytes, size);
}

static bool cut_and_sync(int fd)
{
    struct stat status;
    const struct nb_segment_writer *writer = &run.store->writer;
    cut();
    assert_true(fstat(fd, &status) == 0 && writer->number < SEGMENT_LIMIT);
    if (S_ISDIR(status.st_mode))
        run.last_listed = writer->number;
    else
        run.synced_sizes[writer->number] = (uint32_t)status.st_size;
    if (run.last_listed == writer->number)
        run.safe = run.stored;
    return true;
}

static void deliver(uint32_t window, uint64_t now_ns)
{
    run.is_delivered[window] = true;
    nb_unsent_remove(&run.store->spool.backlog.types[NB_TYPE_CPU], window, window + 1, 0);
    nb_store_write_backlog(run.store, NB_TYPE_CPU, window, now_ns);
}

/* The link is down for windows 10 to 15, which then go one at a time between the live ones. */
TEST(all_that_was_synced_is_there_after_any_cut)
{
    run.path = new_folder();
    struct nb_store_setup setup = setup_for(&run.path);
    setup.config.cap_bytes = 64 * NB_KIB;
    setup.disk = &(struct nb_disk){cut_and_write, cut_and_sync};
    run.store = open_store(setup, 32 * NB_KIB);
    for (uint32_t window = 0; window < WINDOWS; window++) {
        assert_int_equal(add_window(run.store, window, SAMPLES_EACH), NB_WRITTEN);
        run.stored++;
        if (window < 10 || window > 15)
            deliver(window, end_ns_of(window));
        if (window > 15 && window < 22)
            deliver(window - 6, end_ns_of(window));
        nb_store_maintain(run.store, setup.boot, end_ns_of(window));
        assert_true(run.stored - run.safe <= 3); /* the interval, in windows */
    }
    nb_store_close(run.store);
    cut();
    assert_true(run.safe == WINDOWS && run.store->writer.expired_segments > 0 && run.cuts > 100);
    free(run.store);
    remove_folder(run.path);
}

RUN(T(all_that_was_synced_is_there_after_any_cut))
