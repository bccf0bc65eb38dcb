/* Every row of real files' unwind tables, against what binutils makes of them. */
#include "elf/describe.h"
#include "elf/plt.h"
#include "unit.h"
#include "unwind/expression.h"
#include "unwind/rule_cache.h"

#include <fcntl.h>
#include <inttypes.h>

#define RBP 6
#define RSP 7

/* In readelf's notation. */
static const char *describe(struct nb_value value, bool is_cfa)
{
    static const char *const names[] = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
                                        "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};
    static char text[32];
    if (is_cfa && value.base < NB_COUNT(names))
        snprintf(text, sizeof(text), "%s%+d", names[value.base], value.offset);
    else if (value.base == NB_BASE_CFA && value.load)
        snprintf(text, sizeof(text), "c%+d", value.offset);
    else
        return "other";
    return text;
}

struct table {
    struct nb_rule_cache rules;
    struct nb_elf elf;
    uint64_t start, end; /* of the FDE being listed */
    char heading[256];
};

static void check_row(struct table *table, char *row)
{
    char heading[sizeof(table->heading)];
    char *titles;
    char *cells;
    uint64_t address = strtoull(strtok_r(row, " \n", &cells), NULL, 16);
    if (address >= table->end)
        return;
    const struct nb_cached_rule *known = nb_rule_cache_get(
        &table->rules, &(struct nb_code_site){&nb_arch_x86_64, &table->elf, 1, address, true});
    assert_false(known->rule.guessed);
    struct nb_plt_stub stub;
    const bool is_stub = nb_plt_stub_at(&table->elf, nb_elf_source(&table->elf), address, &stub);
    assert_int_equal(address - known->function_offset, is_stub ? stub.start : table->start);

    strtok_r(memcpy(heading, table->heading, sizeof(heading)), " \n", &titles);
    for (const char *title; (title = strtok_r(NULL, " \n", &titles));) {
        const char *cell = strtok_r(NULL, " \n", &cells);
        cell = cell[0] == '(' ? strtok_r(NULL, " \n", &cells) : cell; /* "r5 (rdi)" is one cell */
        if (strcmp(cell, "exp") == 0)
            continue;
        const char *saved = cell[0] == 'c' ? cell : "other";
        if (strcmp(title, "CFA") == 0)
            assert_string_equal(describe(known->rule.cfa, true), cell);
        else if (strcmp(title, "ra") == 0)
            assert_string_equal(describe(known->rule.pc, false), saved);
        else if (strcmp(title, "rbp") == 0)
            assert_string_equal(describe(known->rule.tracked[0], false), saved);
    }
}

static void check_file(const char *path, bool has_search_table)
{
    struct table table = {0};
    struct nb_arena arena = test_arena(24 * NB_KIB);
    nb_rule_cache_init(&table.rules, &arena);
    assert_true(nb_elf_read(open(path, O_RDONLY), &table.elf));
    assert_int_equal(table.elf.eh_frame_hdr.size > 0, has_search_table);

    char line[512];
    snprintf(line, sizeof(line), "readelf -wN --debug-dump=frames-interp '%s'", path);
    FILE *reader = popen(line, "r");
    while (fgets(line, sizeof(line), reader)) {
        char *range = strstr(line, " pc=");
        if (range) {
            table.start = strtoull(range + 4, &range, 16);
            table.end = strtoull(range + 2, NULL, 16);
        } else if (strstr(line, " CIE")) {
            table.end = 0;
        } else if (strstr(line, " LOC ")) {
            snprintf(table.heading, sizeof(table.heading), "%.250s", line);
        } else if (strspn(line, "0123456789abcdef") == 16) {
            check_row(&table, line);
        }
    }
    assert_int_equal(pclose(reader), 0);
    assert_true(table.rules.gauge.overflows > 5000); /* rows checked, near enough */
}

TEST(the_c_library_through_its_search_table)
{
    check_file("/lib/x86_64-linux-gnu/libc.so.6", true);
}

TEST(a_static_program_through_a_coarse_index)
{
    check_file(SAMPLES "static", false);
}

static struct nb_expression fold(const char *bytes, uint64_t pc)
{
    struct nb_cursor cursor = nb_cursor_over(bytes, 1 + (size_t)bytes[0]);
    struct nb_expression folded = nb_expression_fold(&cursor, &nb_arch_x86_64, pc, false);
    assert_true(!cursor.failed && nb_cursor_left(&cursor) == 0);
    return folded;
}

TEST(expressions_that_compilers_and_linkers_write)
{
    const char *plt = "\x0b\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22";
    assert_string_equal(describe(fold(plt, 0x103a).value, true), "rsp+8");
    assert_string_equal(describe(fold(plt, 0x103b).value, true), "rsp+16");

    struct nb_expression realigned = fold("\x03\x76\x78\x06", 0);
    assert_true(realigned.value.base == RBP && realigned.value.offset == -8 &&
                realigned.value.load);

    struct nb_expression assembly = fold("\x05\x77\x28\x06\x23\x08", 0);
    assert_true(assembly.value.base == RSP && assembly.value.offset == 40 && assembly.addend == 8);

    assert_int_equal(fold("\x04\x77\x00\x06\x06", 0).value.base, NB_BASE_UNSUPPORTED);
    assert_int_equal(fold("\x01\x22", 0).value.base, NB_BASE_UNSUPPORTED);
}

static uint64_t four(void)
{
    return 4;
}

TEST(expressions_with_products)
{
    /* OpenSSL's bn_mul_mont: *(rsp + 8 + r9 * 8) + 8 */
    struct nb_expression indexed = fold("\x0a\x77\x08\x79\x00\x38\x1e\x22\x06\x23\x08", 0);
    assert_true(nb_value_equals(indexed.value, nb_value_of(RSP, 8, true)));
    assert_true(indexed.index == 9 && indexed.scale == 4 && indexed.addend == 8 &&
                !indexed.is_guess);
    assert_int_equal(fold("\x07\x77\x00\x79\x00\x33\x1e\x22", 0).value.base, NB_BASE_UNSUPPORTED);
    assert_string_equal(describe(fold("\x03\x92\x07\x10", 0).value, true), "rsp+16");

    /* A frame with two SVE vectors: sp + 16 + 16 * VG */
    struct nb_arch arch = nb_arch_aarch64;
    arch.vector_length = four;
    struct nb_cursor cursor = nb_cursor_over("\x0a\x8f\x00\x92\x2e\x00\x40\x1e\x23\x10\x22", 11);
    const struct nb_expression scalable = nb_expression_fold(&cursor, &arch, 0, false);
    assert_true(nb_value_equals(scalable.value, nb_value_of(31, 80, false)) && scalable.is_guess);
}

RUN(T(expressions_with_products), T(the_c_library_through_its_search_table),
    T(a_static_program_through_a_coarse_index), T(expressions_that_compilers_and_linkers_write))
