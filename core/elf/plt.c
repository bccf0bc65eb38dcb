#include "elf/plt.h"

#include "elf/headers.h"

#define LONGEST_STUB 24 /* in bytes, for aarch64 with branch protection */

/* ---- Stubs. Each decoder reads LONGEST_STUB bytes, and sets `size` for a stub. ---- */

static uint32_t word_at(const uint8_t *code, size_t index)
{
    return (uint32_t)nb_little_endian(code + 4 * index, 4);
}

static uint64_t extended(uint32_t value)
{
    return (uint64_t)(int64_t)(int32_t)value;
}

static void decode_x86_64(const uint8_t *code, struct nb_plt_stub *stub)
{
    const uint8_t *at = code;
    at += word_at(at, 0) == 0xfa1e0ff3 ? 4 : 0;   /* endbr64 */
    at += at[0] == 0x41 && at[1] == 0xbb ? 6 : 0; /* mov $index,%r11d, from mold */
    at += at[0] == 0xf2;                          /* bnd */
    if (at[0] != 0xff || at[1] != 0x25)           /* jmp *slot(%rip) */
        return;
    stub->slot = stub->start + (size_t)(at + 6 - code) + extended(word_at(at + 2, 0));
    stub->size = at + 6 - code > 8 || at[6] == 0x68 ? 16 : 8; /* push $index, for lazy binding */
}

/* [bti c]; adrp x16, page; ldr x17, [x16, #offset]; add x16, x16, #offset; [autia1716]; br x17 */
static void decode_aarch64(const uint8_t *code, struct nb_plt_stub *stub)
{
    const size_t first = word_at(code, 0) == 0xd503245f;
    const uint32_t adrp = word_at(code, first);
    const uint32_t load = word_at(code, first + 1);
    const size_t last = first + 3 + (word_at(code, first + 3) == 0xd503219f);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211 ||
        word_at(code, last) != 0xd61f0220)
        return;
    const uint64_t pages = extended((adrp >> 5 << 2 | (adrp >> 29 & 3)) << 11) << 1;
    stub->slot =
        ((stub->start + 4 * first) & ~UINT64_C(0xfff)) + pages + (load >> 10 & 0xfff) * UINT64_C(8);
    stub->size = 4 * ((uint32_t)last + 1);
}

/* add ip, pc, #high; up to two of add ip, ip, #middle; ldr pc, [ip, #low]! */
static void decode_arm(const uint8_t *code, struct nb_plt_stub *stub)
{
    uint32_t slot = (uint32_t)stub->start + 8;
    size_t count = 0;
    for (; count < 3 && (word_at(code, count) & 0xfffff000) == (count ? 0xe28cc000 : 0xe28fc000);
         count++) {
        const uint32_t byte = word_at(code, count) & 0xff;
        const uint32_t rotation = 2 * (word_at(code, count) >> 8 & 15);
        slot += byte >> rotation | byte << (32 - rotation) % 32;
    }
    if (count == 0 || (word_at(code, count) & 0xfffff000) != 0xe5bcf000)
        return;
    stub->slot = slot + (word_at(code, count) & 0xfff);
    stub->size = 4 * ((uint32_t)count + 1);
}

/* auipc t3, high; ld t3, low(t3); jalr t1, t3 */
static void decode_riscv64(const uint8_t *code, struct nb_plt_stub *stub)
{
    if ((word_at(code, 0) & 0xfff) != 0xe17 || (word_at(code, 1) & 0xfffff) != 0xe3e03 ||
        word_at(code, 2) != 0xe0367)
        return;
    stub->slot = stub->start + extended(word_at(code, 0) & 0xfffff000) +
                 (uint64_t)((int32_t)word_at(code, 1) >> 20);
    stub->size = 12;
}

bool nb_plt_stub_at(const struct nb_elf *elf, struct nb_source source, uint64_t address,
                    struct nb_plt_stub *stub)
{
    uint64_t offset;
    if (!nb_elf_offset_of(elf, address, &offset) ||
        (elf->has_sections && offset - elf->plt_offset >= elf->plt_size))
        return false;
    void (*const decode)(const uint8_t *, struct nb_plt_stub *) =
        elf->machine == EM_X86_64    ? decode_x86_64
        : elf->machine == EM_AARCH64 ? decode_aarch64
        : elf->machine == EM_ARM     ? decode_arm
                                     : decode_riscv64;
    const uint64_t alignment = elf->machine == EM_X86_64 ? 8 : 4;
    uint8_t buffer[2 * LONGEST_STUB];
    struct nb_cursor cursor = nb_cursor_open(source, 0, UINT32_MAX, buffer, sizeof(buffer));
    for (uint64_t back = LONGEST_STUB - alignment + address % alignment; back < LONGEST_STUB;
         back -= alignment) {
        uint8_t code[LONGEST_STUB];
        *stub = (struct nb_plt_stub){.start = address - back};
        cursor.offset = offset - back;
        nb_cursor_read(&cursor, code, sizeof(code));
        decode(code, stub);
        if (stub->size > back)
            return true;
    }
    return false;
}

/* ---- Relocations ---- */

static bool name_symbol(struct nb_elf_headers *headers, const struct nb_elf *elf, uint64_t index,
                        struct nb_plt_target *target)
{
    /* Without sections, `dynsym` may leave out the undefined symbols, so its size is not
     * a limit. */
    const struct nb_elf_symbols *table = &elf->dynsym;
    struct nb_cursor *cursor = nb_elf_headers_seek(
        headers, (struct nb_elf_span){0, table->offset, UINT32_MAX - table->offset});
    nb_cursor_skip(cursor, index * (elf->is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym)));
    const uint32_t name = (uint32_t)nb_cursor_le(cursor, 4);
    *target = (struct nb_plt_target){table->names_offset + name, table->names_size - name, 0};
    return name != 0 && name < table->names_size;
}

/* Of the supported architectures, only the 64-bit ones have an addend in each relocation. Without
 * one, the addend is in the slot. */
static bool search_relocations(struct nb_elf_headers *headers, const struct nb_elf *elf,
                               struct nb_elf_span table, uint64_t slot,
                               struct nb_plt_target *target)
{
    const size_t word = elf->is_64 ? 8 : 4;
    for (struct nb_cursor *cursor = nb_elf_headers_seek(headers, table);
         nb_cursor_left(cursor) > 0;) {
        const uint64_t address = nb_cursor_le(cursor, word);
        const uint64_t symbol = nb_cursor_le(cursor, word) >> (elf->is_64 ? 32 : 8);
        uint64_t addend = elf->is_64 ? nb_cursor_le(cursor, word) : 0;
        if (address != slot)
            continue;
        if (symbol != 0)
            return name_symbol(headers, elf, symbol, target);
        if (!elf->is_64)
            addend =
                nb_cursor_le(nb_elf_headers_seek(headers, nb_elf_rest_of_segment(headers, slot)),
                             word) &
                ~UINT64_C(1);
        *target = (struct nb_plt_target){.resolver = addend};
        return true;
    }
    return false;
}

static struct nb_elf_span dynamic_table(struct nb_elf_headers *headers, uint64_t tag,
                                        uint64_t size_tag)
{
    const uint64_t size = nb_elf_dynamic_value(headers, size_tag);
    struct nb_elf_span table = nb_elf_rest_of_segment(headers, nb_elf_dynamic_value(headers, tag));
    table.size = (uint32_t)NB_MIN(table.size, size);
    return table;
}

/* A tail call can look like a stub. Without sections, only the PLT's own relocations tell. */
bool nb_plt_target_of(const struct nb_elf *elf, const struct nb_plt_stub *stub,
                      struct nb_plt_target *target)
{
    struct nb_elf_headers headers;
    struct nb_elf_section section;
    if (!nb_elf_headers_open(&headers, elf))
        return false;
    if (search_relocations(&headers, elf, dynamic_table(&headers, DT_JMPREL, DT_PLTRELSZ),
                           stub->slot, target))
        return true;
    for (uint32_t i = 0; nb_elf_section(&headers, i, &section); i++) {
        if (section.type == (elf->is_64 ? SHT_RELA : SHT_REL) && section.flags & SHF_ALLOC &&
            search_relocations(&headers, elf, section.span, stub->slot, target))
            return true;
    }
    return false;
}
