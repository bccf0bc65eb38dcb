/* The analysis of prologues and epilogues: the input is machine code for each instruction set. */
#include "fuzz.h"
#include "unwind/code_analysis.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct nb_arch *const archs[] = {&nb_arch_arm, &nb_arch_aarch64, &nb_arch_riscv64};
    const struct nb_elf elf = {as_file(data, size), .code = {{0x1000, 0, (uint32_t)size}}};
    struct nb_block blocks[4] = {0};
    struct nb_cached_file file = {&(struct nb_block_cache){blocks, NB_COUNT(blocks)}, &elf, 1};

    for (size_t i = 0; i < 2 * NB_COUNT(archs); i++) {
        struct nb_code_reader reader = {archs[i / 2], &file,
                                        .prologues = &(struct nb_prologue_cache){0}};
        struct nb_code_position position = {&reader, 0x1000 + size * (i + 1) / 7, i % 2};
        if (i / 2 > 0)
            position.pc = nb_clear_thumb_bit(position.pc);
        else if (position.interrupted)
            position.pc = nb_arch_arm.isa->infer_mode(&reader, nb_clear_thumb_bit(position.pc));
        struct nb_rule_result result = {0};
        struct nb_rule listed = archs[i / 2]->guess(NULL, false);
        listed.pc.load = true;
        if (nb_analyse(position, size % 2 ? &listed : NULL, &result))
            assert(result.function <= position.pc);
        nb_analyse_edges(position, &result);
        nb_analyse_entry(position, 0x1000 + (position.pc & 1));
        nb_analyse_follows_call(position);
        if (nb_analyse_signal(position, &result.rule))
            assert(result.rule.signal);
    }
    return 0;
}
