/* The entries of Debian's 32-bit ARM C library, against what readelf makes of them. */
#include "elf/describe.h"
#include "unit.h"
#include "unwind/exidx.h"

#include <fcntl.h>

#define LIBRARY "/usr/arm-linux-gnueabihf/lib/libc.so.6"

struct expected {
    uint64_t address;
    bool usable;
    unsigned base;
    int size, link_at; /* from the base; -1 if the link register is not saved */
};

/* "0x84 0x0f pop {r4, r5, r14}", "0x02 vsp = vsp + 12", "0x97 vsp = r7", "0xc9 0x81 pop {D8-D9}" */
static void read_opcode(const char *line, struct expected *entry)
{
    const char *at;
    if ((at = strstr(line, "vsp = vsp "))) {
        entry->size += (at[10] == '+' ? 1 : -1) * (int)strtol(at + 12, NULL, 10);
    } else if ((at = strstr(line, "vsp = r"))) {
        entry->base = (unsigned)strtoul(at + 7, NULL, 10);
        entry->size = 0;
    } else if ((at = strstr(line, "pop {D"))) {
        char *end;
        long first = strtol(at + 6, &end, 10);
        entry->size += 8 * (int)(*end == '-' ? strtol(end + 2, NULL, 10) - first + 1 : 1);
    } else if ((at = strstr(line, "pop {r"))) {
        entry->usable &= !strstr(at, "r13");
        for (; (at = strchr(at + 1, 'r')); entry->size += 4)
            entry->link_at = strncmp(at, "r14", 3) == 0 ? entry->size : entry->link_at;
    }
}

static void check(const struct nb_cached_file *file, const struct expected *entry)
{
    struct nb_rule rule;
    assert_int_equal(nb_exidx_rule(file, entry->address, &rule), entry->usable);
    if (!entry->usable)
        return;
    assert_true(nb_value_equals(rule.cfa, nb_value_of(entry->base, entry->size, false)));
    assert_true(nb_value_equals(
        rule.pc, entry->link_at < 0
                     ? nb_value_of(14, 0, false)
                     : nb_value_of(NB_BASE_CFA, entry->link_at - entry->size, true)));
}

TEST(every_compact_entry)
{
    struct nb_elf elf;
    struct nb_block blocks[8] = {0};
    struct nb_cached_file file = {&(struct nb_block_cache){blocks, NB_COUNT(blocks)}, &elf, 1};
    assert_true(nb_elf_read(open(LIBRARY, O_RDONLY), &elf));

    FILE *reader = popen("readelf --unwind " LIBRARY, "r");
    struct expected entry = {0};
    size_t usable = 0;
    for (char line[256]; fgets(line, sizeof(line), reader);) {
        if (strncmp(line, "0x", 2) == 0) {
            entry =
                (struct expected){strtoull(line, NULL, 16), !strstr(line, "cantunwind"), 13, 0, -1};
        } else if (strstr(line, "Personality routine")) { /* readelf shows no opcodes for these */
            entry.address = 0;
        } else if (line[0] == '\n' && entry.address != 0) {
            check(&file, &entry);
            usable += entry.usable;
        }
        read_opcode(line, &entry);
    }
    assert_int_equal(pclose(reader), 0);
    assert_true(usable > 200);
}

RUN(T(every_compact_entry))
