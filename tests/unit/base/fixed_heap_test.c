#include "base/fixed_heap.h"
#include "unit.h"

TEST(blocks_keep_their_contents_and_all_of_the_room_comes_back)
{
    struct nb_arena arena = test_arena(8192);
    struct nb_fixed_heap heap;
    nb_fixed_heap_init(&heap, arena.next, arena.left);
    uint8_t *blocks[32] = {0};
    size_t sizes[32] = {0};

    for (int round = 0; round < 50000; round++) {
        uint8_t i = (uint8_t)pick(NB_COUNT(blocks));
        size_t size = pick(700);
        uint8_t *block = nb_fixed_heap_resize(&heap, blocks[i], size);
        if (!block)
            continue;
        assert_int_equal((uintptr_t)block % 16, 0);
        for (size_t j = 0; j < NB_MIN(size, sizes[i]); j++)
            assert_int_equal(block[j], i);
        blocks[i] = memset(block, i, size);
        sizes[i] = size;
        if (pick(4) == 0) {
            nb_fixed_heap_free(&heap, block);
            blocks[i] = NULL;
            sizes[i] = 0;
        }
    }
    assert_true(heap.gauge.overflows > 0);

    for (size_t i = 0; i < NB_COUNT(blocks); i++) {
        if (blocks[i])
            nb_fixed_heap_free(&heap, blocks[i]);
    }
    assert_null(nb_fixed_heap_resize(&heap, NULL, SIZE_MAX));
    assert_non_null(nb_fixed_heap_resize(&heap, NULL, 8192 - 16));
}

TEST(a_heap_that_has_shrunk_leaves_the_memory_beyond_alone)
{
    static _Alignas(16) uint8_t memory[8192];
    struct nb_fixed_heap heap;
    nb_fixed_heap_init(&heap, memory, sizeof(memory));
    void *early = nb_fixed_heap_resize(&heap, NULL, 3000);
    void *late = nb_fixed_heap_resize(&heap, NULL, 3000);
    nb_fixed_heap_free(&heap, early);
    assert_true(nb_fixed_heap_shrink(&heap, 2048) > 6000);
    nb_fixed_heap_free(&heap, late);

    const size_t end = nb_fixed_heap_shrink(&heap, 2048);
    assert_in_range(end, 2048, 2048 + 16);
    memset(memory + end, 0, sizeof(memory) - end);
    assert_null(nb_fixed_heap_resize(&heap, NULL, 2048));
    assert_non_null(nb_fixed_heap_resize(&heap, NULL, 2048 - 16));
    assert_null(nb_fixed_heap_resize(&heap, NULL, 1));
}

RUN(T(a_heap_that_has_shrunk_leaves_the_memory_beyond_alone),
    T(blocks_keep_their_contents_and_all_of_the_room_comes_back))
