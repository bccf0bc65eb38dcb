#include "os/thread.h"
#include "unit.h"

TEST(a_stack_under_the_c_librarys_least_size_keeps_its_top)
{
    static _Alignas(16) uint8_t memory[256 * NB_KIB];
    uint8_t *const top = memory + sizeof(memory);
    pthread_attr_t attributes;
    void *start;
    size_t size;
    pthread_attr_init(&attributes);
    assert_int_not_equal(pthread_attr_setstack(&attributes, top - NB_KIB, NB_KIB), 0);
    assert_int_equal(nb_thread_set_stack(&attributes, top - NB_KIB, NB_KIB), 0);
    assert_int_equal(pthread_attr_getstack(&attributes, &start, &size), 0);
    assert_ptr_equal((uint8_t *)start + size, top);
    pthread_attr_destroy(&attributes);
}

RUN(T(a_stack_under_the_c_librarys_least_size_keeps_its_top))
