/* The formats and opcodes are those of the Exception Handling ABI for the Arm Architecture. */
#include "unwind/exidx.h"

#include "unwind/analysis/code_reader.h"

#define ENTRY_SIZE 8
#define CANNOT_UNWIND 1
#define COMPACT (1U << 31)
#define FINISH 0xb0

enum {
    SP = 13,
    LR,
    PC
};

struct machine {
    const struct nb_elf *elf;
    struct nb_cursor cursor;

    /* The opcodes are packed into words, most significant byte first. */
    uint32_t word;
    uint32_t bytes_in_word, words_left;

    /* The stack pointer is base + offset, and each popped register was at base + slot. */
    uint32_t base;
    int64_t offset;
    uint32_t popped;
    int64_t slots[16];
};

/* ---- Finding the opcodes ---- */

/* Reads a word by ELF address. .ARM.extab is in the same segment as .ARM.exidx. */
static uint32_t word_at(struct machine *m, uint32_t address)
{
    struct nb_elf_span index = m->elf->exidx;
    m->cursor.offset = (uint32_t)(index.offset + (address - index.address));
    return (uint32_t)nb_cursor_le(&m->cursor, 4);
}

static uint32_t pointer_at(struct machine *m, uint32_t address)
{
    return address + (uint32_t)nb_sign_extend(word_at(m, address) & ~COMPACT, 31);
}

static bool find_entry(struct machine *m, uint64_t address, uint32_t *entry)
{
    uint32_t low = 0;
    uint32_t first = (uint32_t)m->elf->exidx.address;
    for (uint32_t high = m->elf->exidx.size / ENTRY_SIZE; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if ((pointer_at(m, first + middle * ENTRY_SIZE) & ~UINT64_C(1)) > address)
            high = middle;
        else
            low = middle + 1;
    }
    *entry = first + (low - 1) * ENTRY_SIZE;
    return low > 0;
}

static bool open_opcodes(struct machine *m, uint32_t entry)
{
    uint32_t at = entry + 4;
    m->word = word_at(m, at);
    if (m->word == CANNOT_UNWIND)
        return false;
    if (!(m->word & COMPACT)) {
        at = pointer_at(m, at);
        m->word = word_at(m, at);
    }

    m->bytes_in_word = 3;
    uint32_t model = nb_bits(m->word, 30, 24);
    if (!(m->word & COMPACT)) { /* a personality routine; gcc's and clang's look alike */
        m->word = word_at(m, at + 4);
        m->words_left = m->word >> 24;
    } else if (model == 1 || model == 2) {
        m->bytes_in_word = 2;
        m->words_left = nb_bits(m->word, 23, 16);
    } else if (model != 0) {
        return false;
    }
    return true;
}

static uint32_t next_byte(struct machine *m)
{
    if (m->bytes_in_word == 0 && m->words_left == 0)
        return FINISH;
    if (m->bytes_in_word == 0) {
        m->word = (uint32_t)nb_cursor_le(&m->cursor, 4);
        m->words_left--;
        m->bytes_in_word = 4;
    }
    return m->word >> 8 * --m->bytes_in_word & 0xff;
}

/* ---- Running the opcodes ---- */

static bool pop(struct machine *m, uint32_t registers)
{
    for (uint32_t left = registers; left != 0; left &= left - 1, m->offset += 4)
        m->slots[__builtin_ctz(left)] = m->offset;
    m->popped |= registers;
    return registers != 0 && !(registers >> SP & 1);
}

static bool skip(struct machine *m, int64_t size)
{
    m->offset += size;
    return true;
}

static bool skip_far(struct machine *m)
{
    uint32_t words = 0;
    for (unsigned shift = 0; shift < 21; shift += 7) {
        uint32_t byte = next_byte(m);
        words |= (byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return skip(m, 0x204 + 4 * (int64_t)words);
    }
    return false;
}

static bool take_sp_from(struct machine *m, uint32_t number)
{
    m->base = number;
    m->offset = 0;
    return m->popped == 0 && number != SP && number != PC;
}

static bool execute(struct machine *m, uint32_t op)
{
    const int64_t doubles = 8 * (int64_t)((op & 7) + 1);
    if (op < 0x80)
        return skip(m, (op < 0x40 ? 4 : -4) * (int64_t)((op & 0x3f) + 1));
    if (op < 0x90)
        return pop(m, (op & 15) << 12 | next_byte(m) << 4);
    if (op < 0xa0)
        return take_sp_from(m, op & 15);
    if (op < 0xb0)
        return pop(m, ((2U << (op & 7)) - 1) << 4 | (op & 8 ? 1U << LR : 0));
    if (op == 0xb1)
        return pop(m, next_byte(m) & 15);
    if (op == 0xb2)
        return skip_far(m);

    /* Pops of floating-point registers. The older form, FSTMFDX, has a word of padding. */
    if (op == 0xb3 || op == 0xc8 || op == 0xc9)
        return skip(m, 8 * (int64_t)((next_byte(m) & 15) + 1) + (op == 0xb3 ? 4 : 0));
    if ((op & 0xf8) == 0xb8 || (op & 0xf8) == 0xd0)
        return skip(m, doubles + (op < 0xd0 ? 4 : 0));
    return false;
}

static struct nb_value value_of(const struct machine *m, uint32_t number)
{
    return m->popped >> number & 1 ? nb_value_of(NB_BASE_CFA, m->slots[number] - m->offset, true)
                                   : nb_value_of(number, 0, false);
}

bool nb_exidx_rule(const struct nb_cached_file *file, uint64_t address, struct nb_rule *rule)
{
    uint8_t buffer[16];
    struct machine m = {
        .elf = file->elf,
        .cursor = nb_cursor_open(nb_cached_source(file), 0, UINT32_MAX, buffer, sizeof(buffer)),
        .base = SP,
    };
    uint32_t entry;
    if (!find_entry(&m, address, &entry) || !open_opcodes(&m, entry))
        return false;
    for (uint32_t op; (op = next_byte(&m)) != FINISH;) {
        if (!execute(&m, op))
            return false;
    }

    *rule = (struct nb_rule){.cfa = nb_value_of(m.base, m.offset, false),
                             .pc = value_of(&m, m.popped >> PC & 1 ? PC : LR)};
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        rule->tracked[i] = value_of(&m, nb_arch_arm.tracked[i]);
    return !m.cursor.failed;
}
