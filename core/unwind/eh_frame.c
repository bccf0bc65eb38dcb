#include "unwind/eh_frame.h"

/* DW_EH_PE: a format in the low bits, and what the value is relative to in the high ones. */
enum {
    FORMAT_MASK = 0x0f,
    FORMAT_WORD = 0x00,
    FORMAT_ULEB = 0x01,
    FORMAT_2 = 0x02,
    FORMAT_4 = 0x03,
    FORMAT_8 = 0x04,
    FORMAT_SIGNED = 0x08,
    RELATIVE_TO_NOTHING = 0x00,
    RELATIVE_TO_ITSELF = 0x10,
    RELATIVE_TO_SECTION = 0x30,
};

#define NO_CIE UINT64_MAX

void nb_eh_frame_init(struct nb_eh_frame *section, const struct nb_cached_file *file, bool is_debug)
{
    section->file = file;
    section->span = is_debug ? file->elf->debug_frame : file->elf->eh_frame;
    section->is_debug = is_debug;
    section->cie.offset = NO_CIE;
    section->cursor =
        nb_cursor_open(nb_cached_source(file), 0, 0, section->buffer, sizeof(section->buffer));
}

struct nb_cursor *nb_eh_frame_seek(struct nb_eh_frame *section, uint64_t offset, uint64_t end)
{
    section->cursor.offset = offset;
    section->cursor.end = end;
    section->cursor.failed = false;
    return &section->cursor;
}

static uint64_t read_number(struct nb_eh_frame *section, uint8_t encoding)
{
    struct nb_cursor *cursor = &section->cursor;
    bool is_signed = encoding & FORMAT_SIGNED;
    size_t size;
    switch (encoding & FORMAT_MASK & ~FORMAT_SIGNED) {
    case FORMAT_ULEB:
        return is_signed ? (uint64_t)nb_cursor_sleb(cursor) : nb_cursor_uleb(cursor);
    case FORMAT_WORD:
        size = section->file->elf->is_64 ? 8 : 4;
        break;
    case FORMAT_2:
        size = 2;
        break;
    case FORMAT_4:
        size = 4;
        break;
    case FORMAT_8:
        size = 8;
        break;
    default:
        cursor->failed = true;
        return 0;
    }
    return is_signed ? (uint64_t)nb_cursor_signed_le(cursor, size) : nb_cursor_le(cursor, size);
}

uint64_t nb_eh_frame_pointer(struct nb_eh_frame *section, struct nb_elf_span span, uint8_t encoding)
{
    uint64_t here = span.address + (section->cursor.offset - span.offset);
    uint64_t value = read_number(section, encoding);
    switch (encoding & ~FORMAT_MASK) {
    case RELATIVE_TO_NOTHING:
        return value;
    case RELATIVE_TO_ITSELF:
        return here + value;
    case RELATIVE_TO_SECTION:
        return span.address + value;
    default:
        section->cursor.failed = true;
        return 0;
    }
}

/* Confines the cursor to the body of the CIE or FDE at `offset`. False at the section's end. */
static bool enter_entry(struct nb_eh_frame *section, uint64_t offset)
{
    struct nb_elf_span span = section->span;
    struct nb_cursor *cursor = nb_eh_frame_seek(section, offset, span.offset + span.size);
    uint64_t length = offset >= span.offset ? nb_cursor_le(cursor, 4) : 0;
    if (length == 0 || length > nb_cursor_left(cursor))
        return false;
    cursor->end = cursor->offset + length;
    return true;
}

static void read_augmentation(struct nb_eh_frame *section, const char *letters, struct nb_cie *cie)
{
    struct nb_cursor *cursor = &section->cursor;
    uint64_t size = nb_cursor_uleb(cursor);
    uint64_t start = cursor->offset;
    for (; *letters; letters++) {
        if (*letters == 'R')
            cie->address_encoding = nb_cursor_u8(cursor);
        else if (*letters == 'S')
            cie->signal = true;
        else if (*letters == 'P') /* the personality routine */
            read_number(section, nb_cursor_u8(cursor));
        else if (*letters == 'L') /* the encoding of exception tables */
            nb_cursor_skip(cursor, 1);
    }
    cursor->offset = start;
    nb_cursor_skip(cursor, size);
}

static uint64_t cie_id(const struct nb_eh_frame *section)
{
    return section->is_debug ? UINT32_MAX : 0;
}

static bool read_cie(struct nb_eh_frame *section, uint64_t offset)
{
    struct nb_cursor *cursor = &section->cursor;
    if (offset == section->cie.offset)
        return offset != NO_CIE;
    if (!enter_entry(section, offset) || nb_cursor_le(cursor, 4) != cie_id(section))
        return false;

    uint8_t version = nb_cursor_u8(cursor);
    char letters[12] = "";
    for (size_t i = 0; (letters[i] = (char)nb_cursor_u8(cursor)) != '\0'; i++) {
        if (i + 1 == sizeof(letters))
            return false;
    }
    if ((version != 1 && version != 3 && version != 4) || (letters[0] != '\0' && letters[0] != 'z'))
        return false;
    if (version == 4)
        nb_cursor_skip(cursor, 2); /* the sizes of an address and of a segment */

    struct nb_cie cie = {.offset = offset, .has_augmentation = letters[0] == 'z'};
    cie.code_alignment = nb_cursor_uleb(cursor);
    cie.data_alignment = nb_cursor_sleb(cursor);
    cie.return_column = version == 1 ? nb_cursor_u8(cursor) : nb_cursor_uleb(cursor);
    if (cie.has_augmentation)
        read_augmentation(section, letters + 1, &cie);
    cie.program = (struct nb_cfi_program){cursor->offset, cursor->end};
    if (!cursor->failed)
        section->cie = cie;
    return !cursor->failed;
}

enum nb_eh_entry nb_eh_frame_next(struct nb_eh_frame *section, uint64_t *offset, struct nb_fde *fde)
{
    struct nb_cursor *cursor = &section->cursor;
    if (!enter_entry(section, *offset))
        return NB_EH_END;
    uint64_t body = cursor->offset;
    *offset = cursor->end;

    uint64_t cie = nb_cursor_le(cursor, 4);
    if (cie == cie_id(section) ||
        !read_cie(section, section->is_debug ? section->span.offset + cie : body - cie))
        return NB_EH_OTHER;

    nb_eh_frame_seek(section, body + 4, *offset);
    uint8_t encoding = section->cie.address_encoding;
    fde->start = nb_eh_frame_pointer(section, section->span, encoding);
    fde->size = read_number(section, encoding);
    if (section->cie.has_augmentation)
        nb_cursor_skip(cursor, nb_cursor_uleb(cursor));
    fde->program = (struct nb_cfi_program){cursor->offset, cursor->end};
    /* In .debug_frame, a function that the linker has discarded starts at 0. */
    return cursor->failed || fde->start == 0 ? NB_EH_OTHER : NB_EH_FDE;
}
