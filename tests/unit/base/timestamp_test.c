#include "base/timestamp.h"
#include "unit.h"

#include <time.h>

#define NOW_MS UINT64_C(1800000000000)

static struct nb_error error;

TEST(every_way_of_writing_a_time)
{
    static const struct {
        const char *text;
        uint64_t ms;
    } cases[] = {
        {"now", NOW_MS},
        {"-15m", NOW_MS - 900000},
        {"NOW-1.5h", NOW_MS - 5400000},
        {"-9999w", 0},
        {"1772366400", 1772366400000},
        {"@1772366400.25", 1772366400250},
        {"2026-03-01T12:00:00Z", 1772366400000},
        {"2026-03-01t12:00:00.123456z", 1772366400123},
        {"2026-03-01 13:30:00+01:30", 1772366400000},
        {"2026-03-01T07:00-05:00", 1772366400000},
        {"2026-03-01T14:00:00", 1772366400000},
        {"2028-02-29", 1835388000000},
    };
    setenv("TZ", "EET-2", 1);
    tzset();
    for (size_t i = 0; i < NB_COUNT(cases); i++) {
        uint64_t ms;
        assert_true(nb_timestamp_parse(cases[i].text, NOW_MS, &ms, &error));
        assert_int_equal(ms, cases[i].ms);
    }
}

TEST(what_is_not_a_time_is_refused)
{
    static const char *const texts[] = {"",
                                        "-15",
                                        "15m",
                                        "nowish",
                                        "yesterday",
                                        "2026-02-29",
                                        "2026-00-10",
                                        "2026-3-1",
                                        "2026-03-01T24:00:00Z",
                                        "2026-03-01T12:00:00+1",
                                        "2026-03-01T12:00:00Zz",
                                        "1772366400000"};
    for (size_t i = 0; i < NB_COUNT(texts); i++) {
        uint64_t ms;
        assert_false(nb_timestamp_parse(texts[i], NOW_MS, &ms, &error));
        assert_contains(error.message, "is not a time");
    }
}

TEST(text_reads_back_as_its_second)
{
    for (int round = 0; round < 1000; round++) {
        uint64_t ms = (uint64_t)pick(INT32_MAX) * 4000;
        uint64_t back;
        assert_true(nb_timestamp_parse(nb_timestamp_text(ms + pick(1000)).text, 0, &back, &error));
        assert_int_equal(back, ms);
    }
}

RUN(T(every_way_of_writing_a_time), T(what_is_not_a_time_is_refused),
    T(text_reads_back_as_its_second))
