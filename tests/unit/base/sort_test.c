#include "base/sort.h"
#include "unit.h"

#include <stdlib.h>

static int by_value(const void *left, const void *right)
{
    return NB_COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static int by_value_with(const void *left, const void *right, const void *context)
{
    (void)context;
    return by_value(left, right);
}

TEST(it_agrees_with_qsort)
{
    static uint32_t ours[5000];
    static uint32_t theirs[NB_COUNT(ours)];
    for (uint32_t round = 0; round < 300; round++) {
        const size_t count = round < 100 ? round : pick(NB_COUNT(ours));
        const uint32_t range = 1 + pick(round % 2 ? 5 : 1000000);
        for (size_t i = 0; i < count; i++)
            ours[i] = theirs[i] = (uint32_t)pick(range);
        nb_sort(ours, count, sizeof(*ours), by_value_with, NULL);
        qsort(theirs, count, sizeof(*theirs), by_value);
        assert_memory_equal(ours, theirs, sizeof(ours));
    }
}

RUN(T(it_agrees_with_qsort))
