#include "profile/reduce.h"
#include "symdb/rig.h"

#include <errno.h>

static void record(const struct nb_store_setup setup, size_t table_size, uint32_t first,
                   uint32_t end, uint32_t samples)
{
    struct nb_store *store = open_store(setup, table_size);
    for (uint32_t window = first; window < end; window++)
        assert_int_equal(add_window(store, window, samples), NB_WRITTEN);
    close_store(store);
}

static uint64_t bytes_on_disk(const struct path *path)
{
    struct nb_folder folder;
    struct stat status = {0};
    assert_true(nb_folder_open(&folder, path->text) && fstat(folder.fd, &status) == 0);
    uint64_t bytes = (uint64_t)status.st_blocks * 512;
    for (uint32_t number = 0; (number = nb_folder_after(&folder, number));) {
        assert_int_equal(fstatat(folder.fd, nb_segment_name(number).text, &status, 0), 0);
        bytes += (uint64_t)NB_MAX(status.st_blocks * 512, status.st_size);
    }
    nb_close(&folder.fd);
    return bytes;
}

TEST(what_is_stored_comes_back_both_ways_at_any_size_of_table)
{
    const size_t sizes[] = {2 * NB_KIB, 12 * NB_KIB, 30 * NB_KIB, 512 * NB_KIB};
    for (size_t i = 0; i < NB_COUNT(sizes); i++) {
        struct path path = new_folder();
        struct nb_store *store = open_store(setup_for(&path), sizes[i]);
        for (uint32_t window = 0; window < 40; window++)
            assert_int_equal(add_window(store, window, 1 + pick(200)), NB_WRITTEN);
        assert_int_equal(store->spool.encoder.dedup.gauge.overflows > 0, i < 3);
        assert_int_equal(store->spool.encoder.generations[0].number > 0, i < 1);
        assert_whole(find(&path, everything()), 0, 40); /* while it is open */
        close_store(store);
        const struct found *found = find(&path, everything());
        assert_whole(found, 0, 40);
        assert_true(found->damaged == 0 &&
                    found->counts.symbols_used == found->counts.symbols_read);

        struct nb_loader *loader = open_scan(&path)->loader;
        struct nb_batch batch = {.end = NB_FIRST_RECORD};
        assert_true(nb_reader_open(loader->reader, 1));
        for (uint32_t window = 0; window < 40; window++) {
            assert_true(nb_batch_find(loader->reader, batch.end, &batch) && batch.number == window);
            nb_batch_load(loader, &batch, (struct nb_slice){0, batch.duration_ms, NULL});
            assert_int_equal(digest_of(loader->profile, true), digests[window]);
        }
        assert_false(nb_batch_find(loader->reader, batch.end, &batch));
        remove_folder(path);
    }
}

static uint16_t intern(const char *text)
{
    return (uint16_t)nb_string_set_intern(&bench.string_table.strings, text);
}

static void check_python_sample(void *count, const struct nb_profile *profile,
                                const struct nb_segment_header *header)
{
    const struct nb_string_table *strings = profile->string_table;
    const struct nb_task *task = nb_profile_task(profile, profile->samples[0].task);
    const struct nb_location *leaf =
        nb_profile_location(profile, nb_profile_node(profile, profile->samples[0].stack)->item);
    (void)header;
    assert_true(leaf->function.kind == NB_FUNCTION_PYTHON && leaf->line == 70000 &&
                task->pid == 4000000);
    assert_string_equal(nb_string_table_at(strings, leaf->function.name), "Modem.poll");
    assert_string_equal(nb_string_table_at(strings, leaf->function.source), "/opt/modem.py");
    assert_string_equal(nb_string_table_at(strings, task->names[NB_EXECUTABLE_NAME]), "python3");
    assert_string_equal(nb_string_table_at(strings, task->names[NB_SCRIPT_NAME]), "app.py");
    ++*(int *)count;
}

TEST(a_frames_kind_source_and_line_and_a_samples_process_come_back)
{
    struct path path = new_folder();
    struct nb_store *store = open_store(setup_for(&path), 64 * NB_KIB);
    struct nb_profile *profile = &bench.profile;
    const struct nb_query query = everything();
    int count = 0;
    make_profile(&bench, 0, 1);
    const struct nb_location leaf = {
        {intern("Modem.poll"), NB_FILE_NONE, NB_FUNCTION_PYTHON, intern("/opt/modem.py")},
        .line = 70000};
    const struct nb_task task = {{intern("app.py"), intern("main"), intern("python3")},
                                 .pid = 4000000};
    const struct nb_node node = {profile->samples[0].stack,
                                 (uint16_t)nb_table_intern(&profile->locations, &leaf)};
    profile->samples[0].stack = (uint16_t)nb_table_intern(&profile->nodes, &node);
    profile->samples[0].task = (uint16_t)nb_table_intern(&profile->tasks, &task);
    assert_int_equal(nb_store_add(store, profile, 0), NB_WRITTEN);
    close_store(store);
    nb_scan_run(open_scan(&path), &query,
                (struct nb_scan_visitor){.on_samples = check_python_sample,
                                         .context = &count,
                                         .attributes = UINT32_MAX});
    assert_int_equal(count, 1);
    remove_folder(path);
}

TEST(a_small_scan_reads_generations_that_are_too_large_for_it)
{
    static struct found found;
    struct path path = new_folder();
    struct nb_query query = everything();
    record(setup_for(&path), NB_MIB, 0, 60, 300);
    struct nb_arena arena = test_arena(NB_SMALL_SCAN_MEMORY);
    struct nb_scan *scan =
        nb_scan_new(&arena, NB_SMALL_SCAN_MEMORY, open_scan(&path)->loader->reader);
    scan->loader->capacity = NB_SLICE_CAPACITY / 2;
    scan->loader->options.attributes = UINT32_MAX;
    nb_scan_run(scan, &query,
                (struct nb_scan_visitor){
                    .on_samples = note_found, .context = &found, .attributes = UINT32_MAX});
    assert_whole(&found, 0, 60);
    assert_true(find(&path, query)->counts.symbols_read > 2 * (uint64_t)scan->loader->capacity);
    remove_folder(path);
}

TEST(a_segments_windows_share_their_symbols)
{
    struct path path = new_folder();
    struct nb_store *store = open_store(setup_for(&path), 64 * NB_KIB);
    assert_int_equal(add_window(store, 0, 200), NB_WRITTEN);
    const struct nb_generation *generations = store->spool.encoder.generations;
    const uint32_t symbols = generations[0].symbols + generations[1].symbols;
    for (int again = 0; again < 5; again++)
        assert_int_equal(nb_store_add(store, &bench.profile, 0), NB_WRITTEN);
    close_store(store);
    const struct found *found = find(&path, everything());
    assert_true(found->samples == 1200 && found->counts.symbols_read == symbols);
    remove_folder(path);
}

TEST(a_range_takes_each_sample_by_its_own_time)
{
    struct path path = new_folder();
    struct nb_store_setup setup = setup_for(&path);
    setup.boot.clock_ms = 1000000;
    record(setup, 64 * NB_KIB, 0, 30, 100);
    uint64_t all_bytes = find(&path, everything())->bytes_read;
    for (int round = 0; round < 30; round++) {
        uint32_t from_ms = pick(30 * WINDOW_MS);
        uint32_t to_ms = from_ms + 1 + pick(4 * WINDOW_MS);
        uint64_t expected = 0;
        for (uint32_t ms = from_ms; ms < NB_MIN(to_ms, 30 * WINDOW_MS); ms++)
            expected += ms % WINDOW_MS < 300 && ms % WINDOW_MS % 3 == 0;
        struct nb_query query = {NULL, 1, 1000000 + from_ms, 1000000 + to_ms, NB_NONE};
        const struct found *found = find(&path, query);
        assert_true(found->samples == expected && found->bytes_read < all_bytes);
    }
    remove_folder(path);
}

TEST(a_service_is_read_without_the_other)
{
    struct path path = new_folder();
    struct nb_query query = everything();
    record(setup_for(&path), 512 * NB_KIB, 0, 30, 300);
    struct found all = *find(&path, query);
    query.service = "a";
    struct found a = *find(&path, query);
    query.service = "b";
    const struct found *b = find(&path, query);
    assert_true(a.samples + b->samples == all.samples && b->samples > 0);
    assert_int_equal(a.counts.symbols_read + b->counts.symbols_read, all.counts.symbols_read);
    assert_true(a.bytes_read + b->bytes_read < all.bytes_read + NB_KIB);
    remove_folder(path);
}

TEST(the_cap_holds_after_every_window_and_the_oldest_go)
{
    struct path path = new_folder();
    struct nb_store_setup setup = setup_for(&path);
    setup.config.cap_bytes = 96 * NB_KIB;
    struct nb_store *store = open_store(setup, 64 * NB_KIB);
    for (uint32_t window = 0; window < 150; window++) {
        assert_int_equal(add_window(store, window, 200), NB_WRITTEN);
        assert_true(bytes_on_disk(&path) <= setup.config.cap_bytes);
    }
    const struct found *found = find(&path, everything());
    uint32_t first = 150 - (uint32_t)found->samples / 200;
    assert_true(first > 0 && first < 130 && store->spool.counts.expired == (uint64_t)first * 200);
    assert_whole(found, first, 150);
    assert_int_equal(store->spool.backlog.types[NB_TYPE_CPU].ranges[0].first, first);
    close_store(store);

    setup.config.cap_bytes = 48 * NB_KIB;
    record(setup, 64 * NB_KIB, 150, 151, 1);
    assert_true(bytes_on_disk(&path) <= setup.config.cap_bytes);
    remove_folder(path);
}

#define SERVICES 600

static void count_service(void *counts, const struct nb_profile *profile,
                          const struct nb_segment_header *header)
{
    (void)header;
    for (const struct nb_sample *it = profile->samples; it < profile->samples + profile->count;
         it++)
        ((uint32_t *)counts)[strtoul(nb_string_table_at(profile->string_table, it->service) + 3,
                                     NULL, 10)] += it->count;
}

/* Every fifth window is mostly of one service, which then gets a partition though it has samples in
 * the common one. */
TEST(any_number_of_services_fits_the_same_memory_and_each_can_be_asked_for)
{
    static uint32_t made[SERVICES], counted[SERVICES];
    struct path path = new_folder();
    struct nb_store *store = open_store(setup_for(&path), 24 * NB_KIB);
    char name[32];
    bench_init(&bench);
    for (uint32_t window = 0; window < 40; window++) {
        const uint32_t busy = pick(SERVICES);
        nb_string_table_clear(&bench.string_table);
        make_profile(&bench, window * WINDOW_MS, 120);
        for (uint32_t i = 0; i < bench.profile.count; i++) {
            const uint32_t service = window % 5 == 4 && i % 4 ? busy : pick(SERVICES);
            snprintf(name, sizeof(name), "../%u", service);
            bench.profile.samples[i].service = intern(name);
            made[service]++;
        }
        nb_profile_sort(&bench.profile);
        digests[window] = digest_of(&bench.profile, true);
        assert_int_equal(nb_store_add(store, &bench.profile, 0), NB_WRITTEN);
    }
    assert_in_range(store->spool.encoder.partition_index.count, 34, 41);
    close_store(store);
    assert_whole(find(&path, everything()), 0, 40);

    struct nb_loader *loader = open_scan(&path)->loader;
    struct nb_batch batch = {.end = NB_FIRST_RECORD};
    assert_true(nb_reader_open(loader->reader, 1));
    for (uint32_t window = 0; window < 40; window++) {
        assert_true(nb_batch_find(loader->reader, batch.end, &batch));
        nb_batch_load(loader, &batch, (struct nb_slice){0, batch.duration_ms, NULL});
        assert_int_equal(digest_of(loader->profile, true), digests[window]);
    }
    struct nb_query query = everything();
    for (uint32_t service = 0; service < SERVICES; service += 7) {
        snprintf(name, sizeof(name), "../%u", service);
        query.service = name;
        memset(counted, 0, sizeof(counted));
        nb_scan_run(open_scan(&path), &query,
                    (struct nb_scan_visitor){.on_samples = count_service, .context = counted});
        for (uint32_t other = 0; other < SERVICES; other++)
            assert_int_equal(counted[other], other == service ? made[service] : 0);
    }
    remove_folder(path);
}

static void flip(const struct path *path, uint32_t offset, uint8_t bits)
{
    char name[128];
    uint8_t byte;
    snprintf(name, sizeof(name), "%s/%s", path->text, nb_segment_name(1).text);
    int fd = open(name, O_RDWR | O_CLOEXEC);
    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= bits;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
    nb_close(&fd);
}

TEST(a_corrupt_byte_costs_only_its_record_and_is_reported)
{
    static struct nb_record records[128];
    struct path path = new_folder();
    struct nb_query queries[] = {everything(), everything()};
    struct found sound[2];
    size_t count = 0;
    record(setup_for(&path), 64 * NB_KIB, 0, 6, 30);
    for (size_t i = 0; i < 2; i++) {
        queries[i].service = i ? "b" : "a";
        sound[i] = *find(&path, queries[i]);
    }
    struct nb_reader *reader = open_scan(&path)->loader->reader;
    assert_true(nb_reader_open(reader, 1));
    while (
        nb_reader_next(reader, count ? records[count - 1].end : NB_FIRST_RECORD, &records[count]))
        assert_true(++count < NB_COUNT(records));

    for (const struct nb_record *it = records; it < records + count; it++) {
        for (uint32_t at = it->offset; at < it->end; at += 1 + pick(at < it->payload ? 4 : 30)) {
            uint8_t bits = (uint8_t)(1 + pick(255));
            flip(&path, at, bits);
            for (size_t i = 0; i < 2; i++) {
                const struct found *found = find(&path, queries[i]);
                bool is_hit = it->key == nb_partition_key(queries[i].service, NB_TYPE_CPU);
                uint32_t lost = is_hit && it->kind == NB_RECORD_SAMPLES ? it->count : 0;
                assert_int_equal(found->samples, sound[i].samples - lost);
                assert_true(is_hit ? found->damaged == 1 : found->dropped == 0);
                for (uint32_t window = 0; window < 6; window++) {
                    bool is_spared = !is_hit || (lost ? window != it->batch : false);
                    assert_true(!is_spared || found->digests[window] == sound[i].digests[window]);
                }
            }
            reader = open_scan(&path)->loader->reader;
            assert_true(nb_verify(reader).records == count - 1 && reader->damaged == 1);
            flip(&path, at, bits);
        }
    }
    remove_folder(path);
}

static int writes_until_failure;

static bool write_or_fail(int fd, const void *bytes, size_t size)
{
    bool fails = writes_until_failure-- <= 0 && writes_until_failure > -4;
    bool written = nb_file_write(fd, bytes, fails ? size / 2 : size);
    errno = ENOSPC;
    return written && !fails;
}

TEST(a_failed_write_leaves_nothing_and_the_next_ones_work)
{
    for (int first_failure = 0; first_failure < 5; first_failure++) {
        struct path path = new_folder();
        struct nb_store_setup setup = setup_for(&path);
        setup.disk = &(struct nb_disk){write_or_fail, pretend_to_sync};
        writes_until_failure = first_failure;
        struct nb_store *store = open_store(setup, 64 * NB_KIB);
        for (uint32_t window = 0; window < 10; window++)
            digests[window] *= add_window(store, window, 100) == NB_WRITTEN;
        uint64_t stored = store->spool.counts.written;
        assert_true(stored >= 700 && stored < 1000 && !store->failing);
        close_store(store);
        const struct found *found = find(&path, everything());
        assert_true(found->samples == stored && found->damaged == 0);
        assert_whole(found, 0, 10);
        remove_folder(path);
    }
}

TEST(a_boots_times_follow_the_last_setting_of_its_clock)
{
    struct path path = new_folder();
    struct nb_store_setup setup = setup_for(&path);
    setup.boot.is_dated = false;
    struct nb_store *store = open_store(setup, 64 * NB_KIB);
    add_window(store, 0, 10);
    nb_store_maintain(store, (struct nb_boot){{1}, 7000000, true}, 0);
    add_window(store, 1, 20);
    nb_store_maintain(store, (struct nb_boot){{1}, 5000000, true}, 0);
    close_store(store);
    setup.boot = (struct nb_boot){{2}, 0, false};
    record(setup, 64 * NB_KIB, 2, 3, 40);

    assert_int_equal(find(&path, (struct nb_query){NULL, 1, 5000000, 5001000, NB_NONE})->samples,
                     10);
    assert_int_equal(find(&path, (struct nb_query){NULL, 1, 5001000, 5002000, NB_NONE})->samples,
                     20);
    assert_int_equal(find(&path, (struct nb_query){NULL, 1, 0, 5000000, NB_NONE})->samples, 40);
    const uint64_t by_boot[] = {40, 30, 0};
    for (uint32_t back = 0; back < NB_COUNT(by_boot); back++)
        assert_int_equal(find(&path, (struct nb_query){NULL, 1, 0, UINT64_MAX, back})->samples,
                         by_boot[back]);
    remove_folder(path);
}

TEST(a_snapshot_is_that_of_the_last_window_in_the_range)
{
    struct path path = new_folder();
    struct nb_store *store = open_store(setup_for(&path), 64 * NB_KIB);
    for (uint32_t window = 0; window < 4; window++) {
        make_profile(&bench, window * WINDOW_MS, 100 + window);
        bench.profile.duration_ms = WINDOW_MS;
        nb_profile_coarsen(&bench.profile);
        bench.profile.type = NB_TYPE_ALLOC_SPACE;
        assert_int_equal(nb_store_add(store, &bench.profile, 0), NB_WRITTEN);
        bench.profile.type = NB_TYPE_INUSE_SPACE;
        assert_true(window == 3 || nb_store_add(store, &bench.profile, 0) == NB_WRITTEN);
    }
    assert_int_equal(store->spool.encoder.partition_index.count,
                     2); /* the two types share each partition */
    close_store(store);
    struct nb_query query = {NULL, 1 << NB_TYPE_INUSE_SPACE, 0, 3 * WINDOW_MS + 500, NB_NONE};
    assert_int_equal(find(&path, query)->samples, 102);
    query.to_ms = UINT64_MAX;
    assert_int_equal(find(&path, query)->samples, 0); /* all had been freed by then */
    query.types = 1 << NB_TYPE_ALLOC_SPACE;
    assert_int_equal(find(&path, query)->samples, 406);
    remove_folder(path);
}

TEST(the_backlog_agrees_with_a_plain_list_and_with_its_bytes)
{
    for (int round = 0; round < 200; round++) {
        struct nb_backlog backlog;
        struct nb_backlog copy;
        struct nb_unsent *unsent = &backlog.types[round % NB_TYPE_COUNT];
        uint32_t model[201] = {0};
        nb_backlog_init(&backlog);
        unsent->next = 200;
        for (int step = 0; step < 60 && nb_backlog_has_room(&backlog); step++) {
            uint32_t first = pick(196);
            uint32_t end = first + pick(4);
            uint32_t done_ms = first == end ? 1 + pick(99) : 0;
            nb_unsent_remove(unsent, first, end, done_ms);
            memset(model + first, 0xff, (end - first) * sizeof(*model));
            model[end] = NB_MAX(model[end], done_ms);
        }
        uint8_t bytes[NB_KIB];
        const bool is_format_1 = round % 2 && round % NB_TYPE_COUNT < NB_TYPE_RSS;
        const struct nb_segment segment = nb_segment_of(1, is_format_1 ? 1 : 2, NB_ALL_TYPES);
        struct nb_writer out = nb_writer_over(bytes, sizeof(bytes));
        nb_backlog_put(&backlog, &segment, &out);
        struct nb_cursor cursor = nb_cursor_over(bytes, out.size);
        assert_true(nb_backlog_parse(&copy, &segment, &cursor));
        for (uint32_t batch = 0; batch <= 200; batch++)
            assert_int_equal(nb_unsent_from_ms(&copy.types[unsent - backlog.types], batch),
                             model[batch]);
    }
}

RUN(T(what_is_stored_comes_back_both_ways_at_any_size_of_table),
    T(a_frames_kind_source_and_line_and_a_samples_process_come_back),
    T(a_small_scan_reads_generations_that_are_too_large_for_it),
    T(a_segments_windows_share_their_symbols), T(a_range_takes_each_sample_by_its_own_time),
    T(a_service_is_read_without_the_other), T(the_cap_holds_after_every_window_and_the_oldest_go),
    T(any_number_of_services_fits_the_same_memory_and_each_can_be_asked_for),
    T(a_corrupt_byte_costs_only_its_record_and_is_reported),
    T(a_failed_write_leaves_nothing_and_the_next_ones_work),
    T(a_boots_times_follow_the_last_setting_of_its_clock),
    T(a_snapshot_is_that_of_the_last_window_in_the_range),
    T(the_backlog_agrees_with_a_plain_list_and_with_its_bytes))
