#include "symbolize/mini_debug_info.h"

#include "compress/xz.h"
#include "elf/describe.h"
#include "elf/headers.h"

static size_t read_unpacked(const void *context, uint64_t offset, void *buffer, size_t size)
{
    struct nb_cursor bytes = *(const struct nb_cursor *)context;
    bytes.offset = offset;
    size = (size_t)NB_MIN(size, nb_cursor_left(&bytes));
    nb_cursor_read(&bytes, buffer, size);
    return size;
}

bool nb_mini_debug_info_open(struct nb_mini_debug_info *info, const struct nb_elf *file,
                             struct nb_arena memory)
{
    uint8_t buffer[2 * NB_KIB];
    const struct nb_elf_span section = nb_elf_find_section(file, ".gnu_debugdata");
    struct nb_cursor packed = nb_cursor_open(nb_elf_source(file), section.offset,
                                             section.offset + section.size, buffer, sizeof(buffer));
    info->bytes = nb_xz_decompress(&packed, memory);
    info->source = (struct nb_source){read_unpacked, &info->bytes};
    return nb_elf_read_symbols_from(&info->source, &info->elf);
}
