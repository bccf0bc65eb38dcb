#include "os/code_parts.h"

#include "os/memory.h"

#include <sys/mman.h>

/* Each part lies between two of these. They are null if the linker script was not used. */
extern __attribute__((weak)) char nb_code_part_0[], nb_code_part_1[], nb_code_part_2[],
    nb_code_part_3[], nb_code_part_4[], nb_code_part_5[], nb_code_part_6[], nb_code_part_7[],
    nb_code_part_8[];

static char *const bounds[NB_CODE_PART_COUNT + 1] = {
    nb_code_part_0, nb_code_part_1, nb_code_part_2, nb_code_part_3, nb_code_part_4,
    nb_code_part_5, nb_code_part_6, nb_code_part_7, nb_code_part_8};

static uintptr_t first_page_of(enum nb_code_part part)
{
    return nb_round_up((uintptr_t)bounds[part], nb_page_size());
}

size_t nb_code_part_size(enum nb_code_part part)
{
    const uintptr_t end = (uintptr_t)bounds[part + 1] / nb_page_size() * nb_page_size();
    return end - NB_MIN(first_page_of(part), end);
}

/* After a fault, the kernel also maps the pages around it, as far as the same mapping reaches.
 * MADV_RANDOM makes the part a mapping of its own, so the code beside it cannot bring it back. */
void nb_code_parts_release(uint32_t kept)
{
    for (enum nb_code_part part = 0; part < NB_CODE_PART_COUNT; part++) {
        const size_t size = kept >> part & 1 ? 0 : nb_code_part_size(part);
        if (size > 0 && madvise((void *)first_page_of(part), size, MADV_RANDOM) == 0)
            madvise((void *)first_page_of(part), size, MADV_DONTNEED);
    }
}
