/* What the fuzz targets share. */
#pragma once

#include "export/response_status.h"
#include "unwind/unwind.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input as a file, in the same descriptor every time. */
static inline int as_file(const uint8_t *data, size_t size)
{
    static int fd = -1;
    if (fd < 0)
        fd = memfd_create("input", 0);
    bool written = ftruncate(fd, 0) == 0 && pwrite(fd, data, size, 0) == (ssize_t)size;
    assert(written);
    return fd;
}

static inline struct nb_inflater an_inflater(void)
{
    static _Alignas(NB_ARENA_ALIGN) uint8_t memory[NB_GZIP_MEMORY];
    static uint8_t buffer[8 * NB_KIB];
    static struct nb_gzip gzip;
    struct nb_arena arena = nb_arena_over(memory, sizeof(memory));
    nb_gzip_init(&gzip, &arena);
    return (struct nb_inflater){&gzip, buffer, sizeof(buffer)};
}

static inline bool locate_in_file(void *elf, uint64_t address, struct nb_resolved_address *place)
{
    *place =
        (struct nb_resolved_address){{.address = address, .kind = NB_FRAME_ELF}, elf, 1, false};
    return true;
}

/* Unwinds from addresses all over the file's code, with the input for a stack. */
static inline void unwind_through(const struct nb_arch *arch, struct nb_elf *elf,
                                  const uint8_t *data, size_t size)
{
    static _Alignas(NB_ARENA_ALIGN) uint8_t memory[24 * NB_KIB];
    struct nb_arena arena = nb_arena_over(memset(memory, 0, sizeof(memory)), sizeof(memory));
    struct nb_rule_cache rules;
    nb_rule_cache_init(&rules, &arena);

    struct nb_stack_capture capture = {arch, .stack = data, .stack_size = NB_MIN(size, 128)};
    capture.registers.known = UINT32_MAX;
    for (uint64_t step = 0; step < 32; step++) {
        struct nb_frame frames[NB_USER_FRAME_LIMIT];
        size_t count;
        capture.registers.pc =
            (elf->code[0].address + elf->code[0].size / 32 * step) & ~UINT64_C(1);
        nb_unwind(&rules, &capture, (struct nb_address_space){locate_in_file, elf, NULL, NULL},
                  frames, &count, &(struct nb_stack_extent){0});
        assert(count > 0 && frames[0].address == capture.registers.pc);
    }
}
