/* The analysis of prologues and epilogues: the input is machine code for each instruction set. */
#include "fuzz.h"
#include "unwind/analysis/code_analysis.h"
#include "unwind/analysis/special_frames.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct nb_arch *const archs[] = {&nb_arch_arm, &nb_arch_aarch64, &nb_arch_riscv64,
                                           &nb_arch_x86_64};
    const struct nb_elf elf = {as_file(data, size), .code = {{0x1000, 0, (uint32_t)size}}};
    struct nb_block blocks[4] = {0};
    struct nb_cached_file file = {&(struct nb_block_cache){blocks, NB_COUNT(blocks)}, &elf, 1};

    for (size_t i = 0; i < 2 * NB_COUNT(archs); i++) {
        const struct nb_arch *arch = archs[i / 2];
        struct nb_code_reader reader = {arch, &file, .prologues = &(struct nb_prologue_cache){0}};
        struct nb_code_position position = {&reader, 0x1000 + size * (i + 1) / 9, i % 2};
        if (arch->thumb_bit && position.interrupted)
            position.pc = arch->isa->infer_mode(&reader, nb_clear_thumb_bit(&reader, position.pc));
        struct nb_rule_result result = {0};
        struct nb_rule listed = arch->frame_pointer_rule();
        listed.pc.load = true;
        if (nb_analyse(position, size % 2 ? &listed : NULL, &result))
            assert(result.function <= position.pc);
        nb_analyse_edges(position, &result);
        nb_analyse_range(position);
        nb_analyse_entry(position, 0x1000 + (position.pc & arch->thumb_bit));
        nb_analyse_fiber_root(position);
        if (nb_analyse_interpreter_call(position, &result.rule))
            assert(result.rule.pc.load);
        if (nb_analyse_signal(position, &result.rule))
            assert(result.rule.signal);
    }
    return 0;
}
