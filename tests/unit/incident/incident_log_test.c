#include "incident/reset.h"
#include "symdb/rig.h"

#include <errno.h>

#define HOUR_MS UINT64_C(3600000)

struct rig {
    struct path path;
    struct nb_store *store;
    struct nb_incident_log *log;
};

static void open_log(struct rig *rig, struct nb_store_setup setup)
{
    struct nb_arena arena = test_arena(nb_incident_log_size(true));
    rig->store = open_store(setup, 8 * NB_KIB);
    rig->log = nb_incident_log_new(&arena, true);
    nb_incident_log_open(rig->log, rig->store);
    assert_true(nb_incident_log_attach(rig->log));
}

static void close_log(const struct rig *rig)
{
    nb_incident_log_close(rig->log);
    close_store(rig->store);
}

static void remove_all(const struct rig *rig)
{
    const struct nb_folder *folder = &rig->log->files.folder;
    for (uint32_t id = 0; (id = nb_folder_after(folder, id));)
        assert_int_equal(unlinkat(folder->fd, nb_folder_name(folder, id).text, 0), 0);
    assert_true(nb_reset_note_start(rig->log, 0));
    nb_reset_note_stop(rig->log);
    close_log(rig);
    remove_folder(rig->path);
}

/* Its stack has `depth` frames, whose names have `variant` in them. */
static enum nb_log_result add_crash(struct nb_incident_log *log, const char *service,
                                    uint32_t variant, uint32_t depth, uint64_t time_ms)
{
    struct nb_incident incident = {
        .kind = NB_INCIDENT_CRASH, .state = {time_ms, 1, true}, .time_ms = time_ms, .signal = 11};
    struct nb_writer out = nb_incident_log_writer(log);
    char name[NB_NAME_SIZE];
    snprintf(incident.service, sizeof(incident.service), "%s", service);
    snprintf(name, sizeof(name), "function_%0*u", depth > 100 ? 200 : 1, variant);
    nb_incident_begin(&incident, &out);
    while (depth-- > 0 && nb_incident_put_frame((struct nb_incident_frame){name, ""}, &out))
        continue;
    nb_incident_end(&out);
    assert_false(out.failed);
    return nb_incident_log_add(log, out.size, &incident, time_ms * NB_NS_PER_MS);
}

TEST(repeats_within_an_hour_are_counted_across_runs_with_few_writes)
{
    struct rig rig = {.path = new_folder()};
    struct nb_incident incident;
    uint32_t writes = 0;
    open_log(&rig, setup_for(&rig.path));
    assert_int_equal(add_crash(rig.log, "a", 0, 3, 0), NB_LOGGED);
    for (uint64_t time_ms = 100; time_ms <= HOUR_MS; time_ms += 100) {
        assert_int_equal(add_crash(rig.log, "a", 0, 3, time_ms), NB_LOGGED_AS_REPEAT);
        while (nb_incident_log_next_repeated(
            rig.log, time_ms == HOUR_MS ? UINT64_MAX : time_ms * NB_NS_PER_MS, &incident))
            writes++;
    }
    assert_in_range(writes, 50, 70);
    close_log(&rig);

    open_log(&rig, setup_for(&rig.path));
    assert_int_equal(rig.log->entries[0].state.count, 36001);
    assert_int_equal(add_crash(rig.log, "a", 0, 3, 2 * HOUR_MS), NB_LOGGED_AS_REPEAT);
    assert_int_equal(add_crash(rig.log, "b", 0, 3, 2 * HOUR_MS), NB_LOGGED);
    assert_int_equal(add_crash(rig.log, "a", 1, 3, 2 * HOUR_MS), NB_LOGGED);
    assert_int_equal(add_crash(rig.log, "a", 0, 3, 3 * HOUR_MS + 1), NB_LOGGED);
    remove_all(&rig);
}

TEST(a_service_that_keeps_crashing_in_new_ways_pushes_out_only_itself)
{
    const uint64_t caps[] = {NB_LEAST_STORE_BYTES, 16 * NB_MIB};
    for (size_t i = 0; i < NB_COUNT(caps); i++) {
        struct rig rig = {.path = new_folder()};
        struct nb_store_setup setup = setup_for(&rig.path);
        struct nb_incident incident;
        setup.config.cap_bytes = caps[i];
        open_log(&rig, setup);
        add_crash(rig.log, "rare", 0, 3, 0);
        for (uint32_t variant = 1; variant <= 300; variant++)
            assert_int_equal(add_crash(rig.log, "often", variant, pick(256) + 1, variant),
                             NB_LOGGED);
        assert_true(nb_incident_files_read(&rig.log->files, 1, &incident));
        assert_true(nb_incident_files_read(&rig.log->files, 301, &incident));
        assert_int_equal(rig.log->count + rig.log->counts.expired, 301);
        nb_segment_writer_make_room(&rig.store->writer, 0);
        assert_true(rig.store->writer.other_bytes <=
                    caps[i] / 8 + (size_t)10 * rig.store->writer.block_size);
        remove_all(&rig);
    }
}

TEST(in_ram_the_newest_wait_to_be_sent)
{
    struct nb_arena arena = test_arena(nb_incident_log_size(false));
    struct nb_incident_log *log = nb_incident_log_new(&arena, false);
    struct nb_incident incident;
    struct nb_incident_frame leaf;
    for (uint32_t variant = 1; variant <= 500; variant++)
        assert_int_equal(add_crash(log, "a", variant, 1 + pick(99), 0), NB_LOGGED);
    for (uint32_t id = 501 - log->count; id <= 500; id++) {
        assert_true(nb_incident_log_next_unsent(log, &incident) &&
                    nb_incident_next_frame(&incident.stack, &leaf));
        assert_true(incident.id == id && strtoul(leaf.name + strlen("function_"), NULL, 10) == id);
        nb_incident_log_note_sent(log, id, 1);
    }
    assert_false(nb_incident_log_has_unsent(log));
}

TEST(any_flipped_bit_is_noticed_and_one_in_the_state_costs_only_the_count)
{
    struct nb_arena arena = test_arena(nb_incident_log_size(false));
    struct nb_incident_log *log = nb_incident_log_new(&arena, false);
    struct nb_incident incident;
    add_crash(log, "a", 0, 3, 5);
    for (size_t at = 0; at < log->entries[0].size; at++) {
        const uint8_t bit = (uint8_t)(1U << pick(8));
        const bool is_state = at - NB_INCIDENT_STATE_OFFSET < NB_INCIDENT_STATE_SIZE;
        log->ram[at] ^= bit;
        assert_int_equal(nb_incident_parse(&incident, log->ram, log->entries[0].size), is_state);
        assert_true(!is_state || (incident.state.count == 1 && incident.state.last_ms == 5));
        log->ram[at] ^= bit;
    }
}

static bool fail_to_write(int fd, const void *bytes, size_t size)
{
    errno = ENOSPC;
    return fd < 0 && !bytes && size == 0;
}

TEST(a_full_disk_takes_no_id)
{
    struct rig rig = {.path = new_folder()};
    open_log(&rig, setup_for(&rig.path));
    rig.store->writer.disk = &(struct nb_disk){fail_to_write, pretend_to_sync};
    assert_true(add_crash(rig.log, "a", 0, 3, 0) == NB_NOT_LOGGED && errno == ENOSPC);
    rig.store->writer.disk = &quick_disk;
    assert_int_equal(add_crash(rig.log, "a", 0, 3, 0), NB_LOGGED);
    assert_true(rig.log->last_id == 1 && rig.log->counts.failed == 1);
    remove_all(&rig);
}

TEST(a_reset_needs_both_no_clean_stop_and_another_boot)
{
    for (unsigned way = 0; way < 4; way++) {
        struct rig rig = {.path = new_folder()};
        struct nb_store_setup setup = setup_for(&rig.path);
        struct nb_incident reset;
        open_log(&rig, setup);
        assert_true(nb_reset_note_start(rig.log, 1));
        for (uint32_t window = 0; window < 3; window++)
            add_window(rig.store, window, 5);
        const uint64_t last_ms = bench.profile.start_ns / NB_NS_PER_MS + bench.profile.duration_ms;
        if (way & 1)
            nb_reset_note_stop(rig.log);
        close_log(&rig);

        setup.boot.id[1] = way >> 1;
        open_log(&rig, setup);
        assert_int_equal(nb_reset_find(rig.log, &reset), way == 2);
        assert_true(way != 2 || (reset.time_ms == last_ms && reset.boot.id[1] == 0));
        remove_all(&rig);
    }
}

RUN(T(repeats_within_an_hour_are_counted_across_runs_with_few_writes),
    T(a_service_that_keeps_crashing_in_new_ways_pushes_out_only_itself),
    T(in_ram_the_newest_wait_to_be_sent),
    T(any_flipped_bit_is_noticed_and_one_in_the_state_costs_only_the_count),
    T(a_full_disk_takes_no_id), T(a_reset_needs_both_no_clean_stop_and_another_boot))
