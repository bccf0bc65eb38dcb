/* A store in a folder of its own, seeded profiles to put in it, and a way to read them back. */
#pragma once

#include "os/file.h"
#include "profile/random_profile.h"
#include "symdb/query_scan.h"
#include "symdb/store.h"
#include "symdb/verify.h"

#include <fcntl.h>
#include <sys/stat.h>

#define WINDOW_MS 1000
#define WINDOW_LIMIT 512

struct path {
    char text[64];
};

/* What a query finds, by window. */
struct found {
    uint64_t digests[WINDOW_LIMIT];
    uint32_t totals[WINDOW_LIMIT];
    uint64_t samples, dropped, damaged, bytes_read;
    struct nb_scan_counts counts;
};

static struct bench bench;
static uint64_t digests[WINDOW_LIMIT]; /* of what was made */

static inline bool pretend_to_sync(int fd)
{
    return fd >= 0;
}

static const struct nb_disk quick_disk = {nb_file_write, pretend_to_sync};

static inline struct path new_folder(void)
{
    struct path path = {"/tmp/nanobee-store-XXXXXX"};
    assert_non_null(mkdtemp(path.text));
    return path;
}

static inline void remove_folder(struct path path)
{
    struct nb_folder folder;
    assert_true(nb_folder_open(&folder, path.text));
    for (uint32_t number = 0; (number = nb_folder_after(&folder, number));)
        assert_int_equal(unlinkat(folder.fd, nb_segment_name(number).text, 0), 0);
    nb_close(&folder.fd);
    assert_int_equal(rmdir(path.text), 0);
}

static inline struct nb_store_setup setup_for(const struct path *path)
{
    return (struct nb_store_setup){{path->text, 16 * NB_MIB, 3 * WINDOW_MS, false},
                                   &quick_disk,
                                   NB_ALL_TYPES,
                                   .is_exported = true,
                                   .boot = {{1}, .is_dated = true},
                                   .period_ns = 1000};
}

/* The store is the start of its memory, so close_store can free that. */
static inline struct nb_store *open_store(struct nb_store_setup setup, size_t table_size)
{
    struct nb_error failure;
    size_t size = nb_store_overhead() + table_size;
    struct nb_arena arena = nb_arena_over(calloc(1, size), size);
    struct nb_store *store = nb_store_new(&arena, &setup);
    if (!nb_store_open(store, &failure))
        fail_msg("%s", failure.message);
    return store;
}

static inline void close_store(struct nb_store *store)
{
    nb_store_close(store);
    free(store);
}

static inline uint64_t end_ns_of(uint32_t window)
{
    return (uint64_t)(window + 1) * WINDOW_MS * NB_NS_PER_MS;
}

static inline enum nb_write_result add_window(struct nb_store *store, uint32_t window,
                                              uint32_t samples)
{
    if (!bench.profile.string_table)
        bench_init(&bench);
    make_profile(&bench, window * WINDOW_MS, samples);
    digests[window] = digest_of(&bench.profile, true);
    return nb_store_add(store, &bench.profile, end_ns_of(window));
}

static inline void note_found(void *context, const struct nb_profile *profile,
                              const struct nb_segment_header *header)
{
    struct found *found = context;
    uint64_t window = profile->start_ns / NB_NS_PER_MS / WINDOW_MS;
    assert_true(window < WINDOW_LIMIT && header->period_ns == 1000);
    found->digests[window] += digest_of(profile, true);
    found->totals[window] += total_of(profile);
    found->samples += total_of(profile);
    found->dropped += nb_profile_dropped(profile);
}

static inline struct nb_query everything(void)
{
    return (struct nb_query){NULL, NB_ALL_TYPES, 0, UINT64_MAX, NB_NONE};
}

/* Valid until the next call. It logs nothing. */
static inline struct nb_scan *open_scan(const struct path *path)
{
    static struct nb_folder folder = {.fd = -1};
    static struct nb_reader reader;
    static struct nb_scan *scan;
    if (!scan) {
        struct nb_arena arena = test_arena(NB_SCAN_MEMORY + nb_codec_size());
        reader.codec = nb_codec_new(&arena);
        reader.fd = -1;
        scan = nb_scan_new(&arena, NB_SCAN_MEMORY, &reader);
    }
    nb_close(&folder.fd);
    nb_reader_close(&reader);
    assert_true(nb_folder_open(&folder, path->text));
    nb_reader_init(&reader, &folder, reader.codec, 0);
    return scan;
}

static inline const struct found *find(const struct path *path, struct nb_query query)
{
    static struct found found;
    struct nb_scan *scan = open_scan(path);
    memset(&found, 0, sizeof(found));
    nb_scan_run(scan, &query,
                (struct nb_scan_visitor){
                    .on_samples = note_found, .context = &found, .attributes = UINT32_MAX});
    found.counts = scan->counts;
    found.damaged = scan->loader->reader->damaged;
    found.bytes_read = scan->loader->reader->bytes_read;
    return &found;
}

static inline void assert_whole(const struct found *found, uint32_t first, uint32_t end)
{
    for (uint32_t window = first; window < end; window++) {
        if (found->digests[window] != digests[window])
            fail_msg("window %u differs", window);
    }
}
