#include "os/clock.h"
#include "os/file.h"
#include "os/image_dates.h"
#include "unit.h"

#include <fcntl.h>
#include <sys/stat.h>

#define MARCH_2026_S INT64_C(1772366400) /* noon on its first day */
#define DAY_S INT64_C(86400)
#define YEAR_2038_S (INT64_C(1) << 31)

TEST(a_clock_that_runs_from_the_images_date_is_not_set_until_it_is_stepped)
{
    const int64_t dates_s[] = {MARCH_2026_S, YEAR_2038_S - 5, 2 * YEAR_2038_S - 5};
    for (size_t i = 0; i < NB_COUNT(dates_s); i++) {
        const int64_t date_s = dates_s[i];
        const struct nb_image_dates image = {date_s - 600, {0, date_s, 0}};
        for (int64_t uptime_s = 4; uptime_s < 200 * DAY_S; uptime_s *= 3) {
            const int64_t now_s = date_s + uptime_s - 4; /* it was started 4 s after the boot */
            assert_false(nb_image_dates_clock_is_set(&image, now_s, uptime_s));
            assert_true(nb_image_dates_clock_is_set(&image, now_s + 30, uptime_s));
        }
        assert_false(nb_image_dates_clock_is_set(&image, date_s - 2 * DAY_S, 9));
    }
    assert_false(nb_image_dates_clock_is_set(&(struct nb_image_dates){0}, 60, 9));
    assert_true(nb_image_dates_clock_is_set(&(struct nb_image_dates){0}, MARCH_2026_S, 9));
}

TEST(a_program_that_was_built_after_the_boot_says_nothing_against_the_clock)
{
    const struct nb_image_dates image = {MARCH_2026_S, {MARCH_2026_S, 0, 0}};
    assert_true(nb_image_dates_clock_is_set(&image, MARCH_2026_S + 1, 30 * DAY_S));
}

TEST(yoctos_timestamp_is_read)
{
    char root[] = "/tmp/nanobee-image-XXXXXX";
    int folder = open(mkdtemp(root), O_DIRECTORY);
    assert_int_equal(mkdirat(folder, "etc", 0700), 0);
    int fd = openat(folder, "etc/timestamp", O_WRONLY | O_CREAT, 0600);
    assert_true(nb_file_write(fd, "20380119031409\n", 15));
    assert_true(nb_image_dates_read(root).starts_s[2] == YEAR_2038_S + 1);
    assert_true(nb_image_dates_read("").program_s > MARCH_2026_S - 400 * DAY_S);
    assert_int_equal(unlinkat(folder, "etc/timestamp", 0) + unlinkat(folder, "etc", AT_REMOVEDIR),
                     0);
    assert_int_equal(rmdir(root), 0);
}

TEST(times_pass_2038_and_49_days_of_milliseconds)
{
    const uint64_t wrap_ns = (UINT64_C(1) << 32) * NB_NS_PER_MS;
    assert_true(nb_clock_ns_of((struct timespec){YEAR_2038_S, 7}) == YEAR_2038_S * NB_NS_PER_S + 7);
    assert_int_equal(nb_clock_timeout_ms(wrap_ns - NB_NS_PER_MS, wrap_ns + NB_NS_PER_MS), 2);
    assert_int_equal(nb_clock_timeout_ms(0, wrap_ns / 2), INT32_MAX);
    assert_int_equal(nb_clock_timeout_ms(0, wrap_ns + 1), INT32_MAX);
}

RUN(T(a_clock_that_runs_from_the_images_date_is_not_set_until_it_is_stepped),
    T(a_program_that_was_built_after_the_boot_says_nothing_against_the_clock),
    T(yoctos_timestamp_is_read), T(times_pass_2038_and_49_days_of_milliseconds))
