#include "elf/describe.h"
#include "symbolize/demangle.h"
#include "symbolize/kallsyms.h"
#include "symbolize/list_elf_functions.h"
#include "symbolize/symbol_lookup.h"
#include "unit.h"

#include <fcntl.h>

static const char *name_at(const struct nb_elf *elf, uint64_t address, uint32_t function_offset)
{
    static char name[128];
    struct nb_symbol_query query = {.address = address, .function_offset = function_offset};
    nb_symtab_find(elf, &query, 1);
    return query.name_offset &&
                   nb_symbol_name(elf, query.name_offset, query.name_limit, name, sizeof(name))
               ? name
               : "";
}

/* Where nm says that a symbol of the static sample starts and ends. */
static void ask_nm(const char *name, uint64_t *start, uint64_t *end)
{
    char line[512];
    snprintf(line, sizeof(line), "nm -P '" SAMPLES "static' | grep '^%s '", name);
    FILE *listing = popen(line, "r");
    assert_non_null(fgets(line, sizeof(line), listing));
    pclose(listing);
    char *rest;
    *start = strtoull(line + strlen(name) + 3, &rest, 16);
    *end = *start + strtoull(rest, NULL, 16);
}

TEST(a_symbol_covers_its_size_and_not_a_byte_more)
{
    struct nb_elf elf;
    assert_true(nb_elf_read(open(SAMPLES "static", O_RDONLY), &elf));
    const char *const names[] = {"main", "leaf", "malloc", "free",
                                 "read"}; /* the last have aliases */
    for (size_t i = 0; i < NB_COUNT(names); i++) {
        uint64_t start;
        uint64_t end;
        ask_nm(names[i], &start, &end);
        assert_string_not_equal(name_at(&elf, start - 1, 0), names[i]);
        assert_string_equal(name_at(&elf, start, 0), names[i]);
        assert_string_equal(name_at(&elf, end - 1, 0), names[i]);
        assert_string_not_equal(name_at(&elf, end, 0), names[i]);
    }
}

TEST(a_symbol_without_a_size_needs_the_unwind_data_to_vouch_for_it)
{
    struct nb_elf elf;
    uint64_t start;
    uint64_t end;
    assert_true(nb_elf_read(open(SAMPLES "static", O_RDONLY), &elf));
    ask_nm("frame_dummy", &start, &end);
    assert_int_equal(start, end);
    assert_string_equal(name_at(&elf, start + 4, 4), "frame_dummy");
    assert_string_equal(name_at(&elf, start + 4, 0), "");

    /* Another address in the batch, for which it does not vouch, must not hide it. */
    struct nb_symbol_query queries[] = {{.address = start + 2}, {start + 4, .function_offset = 4}};
    nb_symtab_find(&elf, queries, NB_COUNT(queries));
    assert_true(queries[0].name_offset == 0 && queries[1].name_offset != 0);
}

TEST(demangling)
{
    static const char *const cases[][2] = {
        {"_ZN2ns3BoxIiE3getEv", "ns::Box<int>::get"},
        {"_ZN2ns1fEi.cold", "ns::f"},
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"},
        {"_RNvNtCs1234_4core3fmt5write", "core::fmt::write"},
        {"_RNvNtCs1234_4core3fmt5write.llvm.123", "core::fmt::write"},
        {"main", NULL},
        {"_Zebra", NULL},
        {"_RINvC1a1fFGzzzzzzzzzz_EuE", NULL},        /* asks for endless output */
        {"_RNvC1a1fINvC1a1fFGzzzzzzzzzz_EuE", NULL}, /* asks for endless work, with no output */
    };
    static struct nb_fault_guard guard;
    nb_fault_guard_init(&guard);
    for (size_t i = 0; i < NB_COUNT(cases); i++) {
        char name[NB_NAME_SIZE];
        assert_int_equal(nb_demangle(&guard, cases[i][0], name), cases[i][1] != NULL);
        if (cases[i][1])
            assert_string_equal(name, cases[i][1]);
    }
    nb_fault_guard_deinit(&guard);
}

TEST(kernel_names_from_an_unsorted_list)
{
    const char *list = test_file("ffffffff81000100 T second\n"
                                 "ffffffff81000000 T first\n"
                                 "ffffffff81000200 T _etext\n"
                                 "ffffffffc0000000 t driver\t[module]\n"
                                 "ffffffffc0000008 t $a\t[module]\n"
                                 "ffffffffc0000100 d data\t[module]\n");
    static const struct {
        uint64_t address;
        const char *name;
    } cases[] = {{0xffffffff80ffffff, ""},      {0xffffffff81000000, "first"},
                 {0xffffffff810000ff, "first"}, {0xffffffff81000100, "second"},
                 {0xffffffff81000201, ""},      {0xffffffffc0000010, "driver"},
                 {0xffffffffc0000110, ""},      {0xffffffffc0900000, ""}};
    struct nb_kernel_query queries[NB_COUNT(cases)] = {0};
    for (size_t i = 0; i < NB_COUNT(cases); i++)
        queries[i].address = cases[i].address;
    nb_kallsyms_find(list, queries, NB_COUNT(queries));
    for (size_t i = 0; i < NB_COUNT(cases); i++)
        assert_string_equal(queries[i].name, cases[i].name);
    assert_true(queries[5].in_module && !queries[3].in_module);
}

TEST(long_kernel_names_stay_apart)
{
    char list[512];
    snprintf(list, sizeof(list), "1000 T %0200d\n2000 T %0200d\n", 1, 2);
    struct nb_kernel_query queries[] = {{.address = 0x1000}, {.address = 0x2000}};
    nb_kallsyms_find(test_file(list), queries, NB_COUNT(queries));
    assert_string_not_equal(queries[0].name, queries[1].name);
}

/* Whatever their length, and so wherever the demangler's input is cut. */
TEST(instances_of_a_long_template_stay_apart)
{
    static struct nb_fault_guard guard;
    nb_fault_guard_init(&guard);
    for (int length = 490; length < 1100; length++) {
        char mangled[1200];
        char names[2][NB_NAME_SIZE];
        for (int i = 0; i < 2; i++) {
            snprintf(mangled, sizeof(mangled), "_Z%df%0*dI%cEvv", length, length - 1, 0, "il"[i]);
            nb_readable_name(&guard, mangled, names[i]);
        }
        assert_string_not_equal(names[0], names[1]);
    }
    nb_fault_guard_deinit(&guard);
}

TEST(hidden_kernel_addresses_name_nothing)
{
    struct nb_kernel_query query = {.address = 0x10};
    nb_kallsyms_find(test_file("0000000000000000 T hidden\n"), &query, 1);
    assert_string_equal(query.name, "");
}

RUN(T(a_symbol_covers_its_size_and_not_a_byte_more),
    T(a_symbol_without_a_size_needs_the_unwind_data_to_vouch_for_it), T(demangling),
    T(kernel_names_from_an_unsorted_list), T(hidden_kernel_addresses_name_nothing),
    T(long_kernel_names_stay_apart), T(instances_of_a_long_template_stay_apart))
