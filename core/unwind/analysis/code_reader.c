#include "unwind/analysis/code_reader.h"

#include <string.h>

bool nb_code_reader_fill(struct nb_code_reader *reader, uint64_t address)
{
    const struct nb_elf_span *code = nb_elf_segment_at(reader->file->elf, address);
    if (!code)
        return false;
    const uint64_t inside = address - code->address;
    const uint64_t first = inside - NB_MIN((code->offset + inside) % NB_CODE_READER_STRIDE, inside);
    const struct nb_source source = nb_cached_source(reader->file);
    size_t done = 0;
    for (size_t got = 1; got > 0 && done < sizeof(reader->bytes); done += got)
        got = source.read(source.context, code->offset + first + done, reader->bytes + done,
                          sizeof(reader->bytes) - done);
    memset(reader->bytes + done, 0, sizeof(reader->bytes) - done);
    reader->address = code->address + first;
    reader->size = (uint32_t)NB_MIN(code->size - first, NB_CODE_READER_STRIDE);
    return true;
}

struct nb_instruction nb_code_reader_decode(struct nb_code_reader *reader, uint64_t address)
{
    const uint8_t *code = nb_code_reader_at(reader, nb_clear_thumb_bit(reader, address));
    return code ? reader->arch->isa->decode(code, address)
                : (struct nb_instruction){.size = 4, .flow = NB_FLOW_STOP};
}

/* On x86-64, the end of a direct call can also read as an indirect one; so that size goes first. */
struct nb_instruction nb_code_reader_decode_before(struct nb_code_reader *reader, uint64_t pc,
                                                   enum nb_flow flow)
{
    static const uint8_t sizes[] = {5, 4, 2, 3, 6, 7};
    const struct nb_isa *isa = reader->arch->isa;
    for (const uint8_t *size = sizes; size < sizes + NB_COUNT(sizes); size++) {
        if (*size > isa->longest_call || *size % isa->alignment != 0)
            continue;
        const struct nb_instruction insn = nb_code_reader_decode(reader, pc - *size);
        if (insn.flow == flow && insn.size == *size)
            return insn;
    }
    return (struct nb_instruction){0};
}
