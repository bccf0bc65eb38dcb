#include "elf/describe.h"
#include "unit.h"

#include <elf.h>
#include <fcntl.h>

TEST(program_headers_alone_lead_to_the_same_tables)
{
    struct nb_elf whole;
    struct nb_elf bare;
    assert_true(nb_elf_read(open(SAMPLES "dynamic", O_RDONLY), &whole));
    assert_true(nb_elf_read(open(SAMPLES "sectionless", O_RDONLY), &bare));
    assert_true(whole.machine == EM_X86_64 && whole.is_64);
    assert_true(whole.symtab.size > 0 && whole.dynsym.size > 0 && bare.symtab.size == 0);
    assert_memory_equal(&whole.dynsym, &bare.dynsym, sizeof(whole.dynsym));
    assert_int_equal(whole.eh_frame.offset, bare.eh_frame.offset);
}

TEST(offsets_and_addresses_differ_in_a_fixed_executable)
{
    struct nb_elf elf;
    uint64_t offset;
    uint64_t address;
    assert_true(nb_elf_read(open(SAMPLES "static", O_RDONLY), &elf));
    assert_true(nb_elf_offset_of(&elf, elf.entry, &offset));
    assert_int_equal(offset, elf.entry - 0x400000);
    assert_true(nb_elf_address_of(&elf, offset, &address));
    assert_int_equal(address, elf.entry);
    assert_false(nb_elf_address_of(&elf, elf.eh_frame.offset, &address));
}

TEST(other_files_are_refused)
{
    struct nb_elf elf;
    const char *const contents[] = {"", "#!/bin/sh\n", "\177ELF\2\1\1", "!<arch>\n"};
    for (size_t i = 0; i < NB_COUNT(contents); i++)
        assert_false(nb_elf_read(open(test_file(contents[i]), O_RDONLY), &elf));
}

RUN(T(program_headers_alone_lead_to_the_same_tables),
    T(offsets_and_addresses_differ_in_a_fixed_executable), T(other_files_are_refused))
