/* .ARM.exidx in the first half of the input, and .ARM.extab in the rest. */
#include "unwind/exidx.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct nb_elf elf = {as_file(data, size), nb_arch_arm.machine,
                               .exidx = {0x2000, 0, (uint32_t)size / 2}};
    struct nb_block block = {0};
    struct nb_cached_file file = {&(struct nb_block_cache){&block, 1}, &elf, 1};
    for (uint64_t address = 0x1c00; address < 0x2400; address += 0x40) {
        struct nb_rule rule;
        if (nb_exidx_rule(&file, address, &rule))
            assert(!rule.cfa.load && !rule.guessed && rule.pc.base != NB_BASE_UNDEFINED);
    }
    return 0;
}
