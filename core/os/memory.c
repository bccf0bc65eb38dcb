#include "os/memory.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#define POPULATE_WRITE 23 /* MADV_POPULATE_WRITE, from Linux 5.14 on */

size_t nb_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static int add_object(struct dl_phdr_info *object, size_t info_size, void *total)
{
    (void)info_size;
    size_t page = nb_page_size();
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD)
            *(size_t *)total += nb_round_up(segment->p_vaddr % page + segment->p_memsz, page);
    }
    return 0;
}

size_t nb_image_size(void)
{
    size_t total = 0;
    dl_iterate_phdr(add_object, &total);
    return total;
}

bool nb_region_init(struct nb_region *region, size_t size, size_t guard_size)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    *region = (struct nb_region){0};
    uint8_t *guard = mmap(NULL, guard_size + size, PROT_NONE, flags | MAP_NORESERVE, -1, 0);
    if (guard == MAP_FAILED)
        return false;
    *region = (struct nb_region){guard + guard_size, size, guard_size};
    return mmap(region->start, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED | MAP_POPULATE, -1,
                0) != MAP_FAILED;
}

bool nb_region_reserve(struct nb_region *region, size_t size)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    uint8_t *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    *region = (struct nb_region){start == MAP_FAILED ? NULL : start, size, 0};
    if (region->start)
        madvise(start, size, MADV_NOHUGEPAGE);
    return region->start != NULL;
}

void nb_region_populate(const struct nb_region *region)
{
    if (madvise(region->start, region->size, POPULATE_WRITE) == 0)
        return;
    for (size_t at = 0; at < region->size; at += nb_page_size())
        ((volatile uint8_t *)region->start)[at] += 0;
}

void nb_region_deinit(struct nb_region *region)
{
    if (region->start)
        munmap(region->start - region->guard_size, region->guard_size + region->size);
    *region = (struct nb_region){0};
}
