/* The other architectures, at every instruction that a program ran. See record.py. */
#include "elf/describe.h"
#include "unit.h"
#include "unwind/exidx.h"
#include "unwind/unwind.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>

struct recorded {
    uint64_t sampled[33];
    uint64_t depth, frames[32];
    uint64_t stack_size;
    uint8_t stack[16 * NB_KIB];
};

static bool read_next(FILE *file, struct recorded *one)
{
    if (fread(one->sampled, sizeof(one->sampled), 1, file) != 1)
        return false;
    assert_true(fread(&one->depth, 8, 1, file) == 1 && one->depth <= NB_COUNT(one->frames));
    assert_int_equal(fread(one->frames, 8, one->depth, file), one->depth);
    assert_true(fread(&one->stack_size, 8, 1, file) == 1 && one->stack_size <= sizeof(one->stack));
    return fread(one->stack, 1, one->stack_size, file) == one->stack_size;
}

static bool locate(void *elf, uint64_t address, struct nb_resolved_address *place)
{
    *place =
        (struct nb_resolved_address){{.address = address, .kind = NB_FRAME_ELF}, elf, 1, false};
    return nb_elf_offset_of(elf, address, &(uint64_t){0});
}

/* A caller's frame is a byte before its return address. */
static bool unwinds_rightly(struct nb_rule_cache *rules, struct nb_elf *elf,
                            const struct recorded *one)
{
    const struct nb_arch *arch = elf->machine == EM_ARM       ? &nb_arch_arm
                                 : elf->machine == EM_AARCH64 ? &nb_arch_aarch64
                                                              : &nb_arch_riscv64;
    struct nb_stack_capture capture = {arch, .signature_bits = UINT64_MAX << 48,
                                       .stack = one->stack, .stack_size = one->stack_size};
    arch->from_perf(one->sampled, &capture.registers);
    struct nb_frame frames[NB_USER_FRAME_LIMIT];
    size_t count;
    enum nb_unwind_end end =
        nb_unwind(rules, &capture, (struct nb_address_space){locate, elf, NULL, NULL}, frames,
                  &count, &(struct nb_stack_extent){0});

    bool right = end == NB_UNWIND_WHOLE && count == one->depth;
    for (size_t i = 0; right && i < count; i++)
        right = one->frames[i] - frames[i].address <= 1;
    static unsigned shown;
    if (!right && shown++ < 20)
        print_message("at %#" PRIx64 ": %zu frames of %" PRIu64 ", %s\n", one->frames[0], count,
                      one->depth, nb_unwind_end_name(end));
    return right;
}

enum tables {
    NONE,
    EH_FRAME,
    DEBUG_FRAME,
    EXIDX
};

/* Some compilers list every function, only to say that it cannot be unwound. */
static bool has_exidx(const struct nb_elf *elf)
{
    struct nb_block block = {0};
    struct nb_cached_file file = {&(struct nb_block_cache){&block, 1}, elf, 1};
    size_t covered = 0;
    for (uint64_t at = 0; at < elf->code[0].size; at += 4)
        covered += nb_exidx_rule(&file, elf->code[0].address + at, &(struct nb_rule){0});
    return covered > 100;
}

static void replay(const char *name, enum tables tables)
{
    char path[sizeof(SAMPLES) + 64];
    struct nb_elf elf;
    snprintf(path, sizeof(path), SAMPLES "recordings/%s", name);
    assert_true(nb_elf_read(open(path, O_RDONLY), &elf));
    assert_int_equal(tables, has_exidx(&elf)         ? EXIDX
                             : elf.eh_frame.size > 4 ? EH_FRAME
                             : elf.debug_frame.size  ? DEBUG_FRAME
                                                     : NONE);

    struct nb_rule_cache rules;
    struct nb_arena arena = test_arena(32 * NB_KIB);
    nb_rule_cache_init(&rules, &arena);
    snprintf(path, sizeof(path), SAMPLES "recordings/%s.snapshots", name);
    FILE *file = fopen(path, "rb");
    static struct recorded one;
    size_t count = 0;
    size_t wrong = 0;
    for (; read_next(file, &one); count++)
        wrong += !unwinds_rightly(&rules, &elf, &one);
    fclose(file);
    if (count < 2000 || wrong > 0)
        fail_msg("%s: %zu of %zu are wrong", name, wrong, count);
}

TEST(thumb_by_its_tables)
{
    replay("thumb-exidx", EXIDX);
    replay("thumb-debug", DEBUG_FRAME);
}

TEST(thumb_by_its_code)
{
    replay("thumb-bare", NONE);
    replay("thumb-small", NONE);
    replay("thumb-unoptimised", NONE);
    replay("thumb-clang", NONE);
}

TEST(arm)
{
    replay("arm-exidx", EXIDX);
    replay("arm-bare", NONE);
}

TEST(aarch64)
{
    replay("aarch64-signed", EH_FRAME);
    replay("aarch64-debug", DEBUG_FRAME);
    replay("aarch64-bare", NONE);
}

TEST(riscv64)
{
    replay("riscv64-eh", EH_FRAME);
    replay("riscv64-debug", DEBUG_FRAME);
    replay("riscv64-bare", NONE);
}

RUN(T(thumb_by_its_tables), T(thumb_by_its_code), T(arm), T(aarch64), T(riscv64))
