/* A bare .eh_frame or .debug_frame: every FDE is compiled, and then the unwinder searches it. */
#include "unwind/cfi.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct nb_elf_span whole = {0x2000, 0, (uint32_t)size};
    struct nb_elf elf = {
        as_file(data, size),           nb_arch_x86_64.machine, true,
        .code = {{0x1000, 0, 0x1000}}, .eh_frame = whole,      .debug_frame = whole};
    struct nb_block block = {0};
    struct nb_cached_file file = {&(struct nb_block_cache){&block, 1}, &elf, 1};
    struct nb_eh_frame section;
    nb_eh_frame_init(&section, &file, size > 4 && data[4] != 0);

    uint64_t offset = 0;
    struct nb_fde fde;
    for (enum nb_eh_entry record;
         (record = nb_eh_frame_next(&section, &offset, &fde)) != NB_EH_END;) {
        assert(offset <= size);
        if (record == NB_EH_FDE)
            nb_cfi_compile(&section, &fde, &nb_arch_x86_64, fde.start + fde.size,
                           &(struct nb_rule_range){0});
    }
    unwind_through(&nb_arch_x86_64, &elf, data, size);
    return 0;
}
