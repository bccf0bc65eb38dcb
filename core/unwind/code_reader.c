#include "unwind/code_reader.h"

#include <string.h>

static void fill(struct nb_code_reader *reader, uint64_t offset)
{
    struct nb_source source = nb_cached_source(reader->file);
    memset(reader->bytes, 0, sizeof(reader->bytes));
    for (size_t done = 0, got = 1; got > 0 && done < sizeof(reader->bytes); done += got)
        got = source.read(source.context, offset + done, reader->bytes + done,
                          sizeof(reader->bytes) - done);
    reader->offset = offset;
    reader->filled = true;
}

const uint8_t *nb_code_reader_at(struct nb_code_reader *reader, uint64_t address)
{
    uint64_t offset;
    if (!nb_elf_offset_of(reader->file->elf, address, &offset))
        return NULL;
    if (!reader->filled || offset - reader->offset >= NB_CODE_READER_STRIDE)
        fill(reader, offset - offset % NB_CODE_READER_STRIDE);
    return reader->bytes + (offset - reader->offset);
}

struct nb_instruction nb_code_reader_decode(struct nb_code_reader *reader, uint64_t address)
{
    const uint8_t *code = nb_code_reader_at(reader, nb_clear_thumb_bit(address));
    return code ? reader->arch->isa->decode(code, address)
                : (struct nb_instruction){.size = 4, .flow = NB_FLOW_STOP};
}
