/* What every unit test needs. */
#pragma once

#include "base/arena.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))
#define T(name) cmocka_unit_test(name)
#define RUN(...)                                                                                   \
    int main(void)                                                                                 \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("'%s' lacks '%s'", text, part);                                               \
    } while (0)

/* Lasts until the program ends. */
static inline struct nb_arena test_arena(size_t size)
{
    static void *kept[512];
    static size_t count;
    assert_true(count < NB_COUNT(kept));
    assert_int_equal(posix_memalign(&kept[count], NB_ARENA_ALIGN, size), 0);
    return nb_arena_over(memset(kept[count++], 0, size), size);
}

static uint64_t pick_seed = 1;

/* A seeded number below `limit`. */
static inline uint32_t pick(uint32_t limit)
{
    pick_seed = pick_seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(pick_seed >> 33) % limit;
}

/* The path of a file with these contents, valid until the next call. */
static inline const char *test_file(const char *contents)
{
    static char path[32];
    int fd = memfd_create("test", 0);
    assert_int_equal(write(fd, contents, strlen(contents)), strlen(contents));
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return path;
}
