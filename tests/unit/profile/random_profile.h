/* Seeded profiles, and a way to compare them. */
#pragma once

#include "profile/profile.h"
#include "unit.h"

#define FUNCTIONS 60

struct bench {
    struct nb_window window;
    struct nb_string_table string_table;
    struct nb_profile profile;
};

static inline void bench_init(struct bench *bench)
{
    struct nb_arena arenas[] = {test_arena(64 * NB_KIB), test_arena(16 * NB_KIB),
                                test_arena(64 * NB_KIB)};
    nb_window_init(&bench->window, &arenas[0], false);
    nb_string_table_init(&bench->string_table, &arenas[1]);
    nb_profile_init(&bench->profile, &arenas[2], bench->window.gauge.capacity,
                    &bench->string_table);
}

/* Odd addresses are left native, and the others get a name. */
static inline struct nb_function function_at(struct nb_string_table *string_table, uint64_t address)
{
    char name[24];
    snprintf(name, sizeof(name), "f%u", (unsigned)address);
    struct nb_code_file file = {.start = address % 2 * 0x1000, .size = address % 2 * 0x100};
    uint16_t id = (uint16_t)nb_string_table_add_file(string_table, file, "app",
                                                     address % 2 ? "ab12" : "", "");
    if (address % 2)
        return (struct nb_function){NB_STRING_EMPTY, id, NB_FUNCTION_ADDRESS, NB_STRING_EMPTY};
    return (struct nb_function){(uint16_t)nb_string_set_intern(&string_table->strings, name), id,
                                NB_FUNCTION_NATIVE, NB_STRING_EMPTY};
}

/* A sample every 3 ms from `start_ms` on. */
static inline void make_profile(struct bench *bench, uint32_t start_ms, uint32_t count)
{
    struct nb_window *window = &bench->window;
    nb_window_start(window, start_ms * NB_NS_PER_MS);
    for (uint32_t i = 0; i < count; i++) {
        struct nb_frame frames[6];
        size_t depth = 1 + pick(NB_COUNT(frames));
        for (size_t n = 0; n < depth; n++)
            frames[n] = (struct nb_frame){.address = 0x1000 +
                                                     pick(1 + pick(n + 1 < depth ? FUNCTIONS : 2))};
        struct nb_observation sample = {(start_ms + 3 * i) * NB_NS_PER_MS,
                                        pick(4) ? "a" : "b",
                                        {NULL, pick(4) ? "main" : "worker", pick(8) ? NULL : "app"},
                                        1,
                                        pick(8) == 0,
                                        NB_ANY_CPU,
                                        frames,
                                        depth,
                                        false,
                                        false};
        assert_int_equal(nb_window_add(window, nb_window_intern(window, &sample), sample.time_ns),
                         NB_WINDOW_KEPT);
    }
    struct nb_function named[FUNCTIONS + 1];
    for (uint32_t id = 1; id < window->frames.count; id++)
        named[id] = function_at(&bench->string_table,
                                ((struct nb_frame *)nb_table_at(&window->frames, id))->address);
    assert_true(
        nb_profile_build(&bench->profile, window, (struct nb_sample_range){0, count}, named));
}

/* From the root, as "service;task;frame;frame". */
static inline const char *path_of(const struct nb_profile *profile, const struct nb_sample *sample)
{
    static char text[512];
    uint16_t ids[NB_FRAME_LIMIT];
    const struct nb_string_table *string_table = profile->string_table;
    const struct nb_task *task = nb_profile_task(profile, sample->task);
    int used = sprintf(text, "%s;%s/%s/%u/%u", nb_string_table_at(string_table, sample->service),
                       nb_profile_thread_name(profile, sample),
                       nb_string_table_at(string_table, task->names[NB_EXECUTABLE_NAME]), task->pid,
                       task->tid);
    for (size_t n = nb_nodes_path(&profile->nodes, sample->stack, ids); n > 0; n--) {
        const struct nb_location *location = nb_profile_location(profile, ids[n - 1]);
        const struct nb_code_file *file =
            nb_string_table_file(string_table, location->function.file);
        used += sprintf(text + used, ";%s%s@%u",
                        nb_string_table_at(string_table, location->function.name),
                        nb_string_table_at(string_table, file->htlhash),
                        (unsigned)(file->start + location->offset));
    }
    return text;
}

/* A sum over the samples, so that it does not hang on their order or on any numbering. */
static inline uint64_t digest_of(const struct nb_profile *profile, bool with_times)
{
    uint64_t digest = 0;
    for (const struct nb_sample *it = profile->samples; it < profile->samples + profile->count;
         it++) {
        const char *path = path_of(profile, it);
        uint64_t time = with_times ? profile->start_ns / NB_NS_PER_MS + it->time_ms : 0;
        digest += (uint64_t)nb_hash(path, strlen(path)) * (time + 1) * it->count;
    }
    return digest;
}

static inline uint32_t total_of(const struct nb_profile *profile)
{
    return nb_profile_sample_count(profile, nb_profile_all(profile));
}
