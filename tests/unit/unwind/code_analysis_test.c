/* The analysis, at the instructions that objdump lists, against unwind data that it is denied. */
#include "elf/describe.h"
#include "unit.h"
#include "unwind/cfi.h"
#include "unwind/rule_cache.h"

#include <ctype.h>
#include <fcntl.h>

struct score {
    unsigned checked, wrong, misnamed;
};

struct trial {
    const struct nb_arch *arch;
    struct nb_elf elf, bare;
    struct nb_rule_cache rules;
    struct score scores[2]; /* at return addresses, and anywhere */
};

static void check(struct trial *trial, uint64_t pc, bool interrupted)
{
    struct nb_cached_file file = {&trial->rules.sources.blocks, &trial->elf, 1};
    struct nb_eh_frame section;
    struct nb_fde fde;
    uint64_t address = (pc & ~(uint64_t)trial->arch->thumb_bit) - !interrupted;
    nb_eh_frame_init(&section, &file, trial->elf.debug_frame.size > 0);
    if (!nb_fde_index_find(&section, trial->rules.sources.fde_cache, address, &fde))
        return;
    /* The part of a function that the compiler has moved away is entered by a jump from afar. */
    const struct nb_value first_cfa =
        nb_cfi_compile(&section, &fde, trial->arch, fde.start, &(struct nb_rule_range){0}).cfa;
    if (!trial->arch->has_link && !nb_value_equals(first_cfa, nb_frameless_rule(trial->arch).cfa))
        return;
    struct nb_rule right =
        nb_cfi_compile(&section, &fde, trial->arch, address, &(struct nb_rule_range){0});
    const struct nb_code_site site = {trial->arch, &trial->bare, 1, pc, interrupted};
    const struct nb_cached_rule *found = nb_rule_cache_get(&trial->rules, &site);

    /* Where a frame has a pointer, either that or sp will do; and a saved link may be live too. */
    struct score *score = &trial->scores[interrupted];
    if (right.cfa.base != found->rule.cfa.base && found->rule.cfa.base < NB_REGISTER_COUNT)
        return;
    score->checked++;
    score->wrong +=
        !nb_value_equals(right.cfa, found->rule.cfa) ||
        (right.pc.load == found->rule.pc.load && !nb_value_equals(right.pc, found->rule.pc));
    score->misnamed += address - nb_rule_cache_function_offset(found, &site) <
                       (fde.start & ~(uint64_t)trial->arch->thumb_bit);
}

/* "  1e2c4:\tf7ff ffd0 \tbl\t1e268 <f>" */
static void check_line(struct trial *trial, char *line, bool sampled)
{
    char *rest;
    uint64_t pc = strtoull(line, &rest, 16);
    if (strncmp(rest, ":\t", 2) != 0)
        return;
    rest += 2;
    const char *bytes = strsep(&rest, "\t");
    const char *name = rest ? strsep(&rest, "\t\n") : ".";
    size_t size = 0;
    for (const char *digit = bytes; *digit; digit++)
        size += isxdigit(*digit) != 0;
    size /= 2;
    bool is_thumb = trial->arch == &nb_arch_arm && bytes[4] == ' ';
    if (sampled && name[0] != '.' && !strstr(name, "nop") && !strstr(name, "%ax,%ax"))
        check(trial, pc, true);

    static const char *const calls[] = {"bl", "blx", "blr", "jal", "jalr", "call"};
    for (size_t i = 0; i < NB_COUNT(calls); i++) {
        if (strcspn(name, " ") == strlen(calls[i]) &&
            strncmp(name, calls[i], strlen(calls[i])) == 0)
            check(trial, pc + size + is_thumb, false);
    }
}

static void examine(const struct nb_arch *arch, const char *triple, const char *path,
                    unsigned every)
{
    struct trial trial = {.arch = arch};
    struct nb_arena arena = test_arena(128 * NB_KIB);
    nb_rule_cache_init(&trial.rules, &arena);
    assert_true(nb_elf_read(open(path, O_RDONLY), &trial.elf));
    trial.bare = trial.elf;
    trial.bare.eh_frame.size = trial.bare.debug_frame.size = trial.bare.exidx.size = 0;

    char line[4096];
    snprintf(line, sizeof(line), "%s-objdump -dw -j .text --stop-address=0x90000 '%s'", triple,
             path);
    FILE *reader = popen(line, "r");
    for (unsigned count = 0; fgets(line, sizeof(line), reader); count++)
        check_line(&trial, line, count % every == 0);
    assert_int_equal(pclose(reader), 0);

    for (int anywhere = 0; anywhere < 2; anywhere++) {
        struct score score = trial.scores[anywhere];
        print_message("%s, %s: %u wrong of %u\n", triple,
                      anywhere ? "any instruction" : "return addresses", score.wrong,
                      score.checked);
        assert_true(score.checked > 300);
        assert_true(score.wrong * 200 < score.checked);
        assert_true(score.misnamed * 1000 < score.checked);
    }
}

TEST(thumb)
{
    examine(&nb_arch_arm, "arm-linux-gnueabihf", SAMPLES "thumb-corpus", 1);
}

TEST(the_c_library_of_aarch64)
{
    examine(&nb_arch_aarch64, "aarch64-linux-gnu", "/usr/aarch64-linux-gnu/lib/libc.so.6", 13);
}

TEST(the_c_library_of_riscv64)
{
    examine(&nb_arch_riscv64, "riscv64-linux-gnu", "/usr/riscv64-linux-gnu/lib/libc.so.6", 13);
}

TEST(the_c_library_of_x86_64)
{
    examine(&nb_arch_x86_64, "x86_64-linux-gnu", "/lib/x86_64-linux-gnu/libc.so.6", 13);
}

RUN(T(the_c_library_of_x86_64), T(thumb), T(the_c_library_of_aarch64), T(the_c_library_of_riscv64))
