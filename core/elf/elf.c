#include "elf/elf.h"

#include "os/file.h"

bool nb_elf_address_of(const struct nb_elf *elf, uint64_t offset, uint64_t *address)
{
    for (const struct nb_elf_span *code = elf->code; code < elf->code + NB_COUNT(elf->code);
         code++) {
        if (offset - code->offset < code->size) {
            *address = code->address + (offset - code->offset);
            return true;
        }
    }
    return false;
}

const struct nb_elf_span *nb_elf_segment_at(const struct nb_elf *elf, uint64_t address)
{
    for (size_t i = 0; i < NB_COUNT(elf->code); i++) {
        if (address - elf->code[i].address < elf->code[i].size)
            return &elf->code[i];
    }
    return NULL;
}

bool nb_elf_offset_of(const struct nb_elf *elf, uint64_t address, uint64_t *offset)
{
    const struct nb_elf_span *code = nb_elf_segment_at(elf, address);
    if (code)
        *offset = code->offset + (address - code->address);
    return code != NULL;
}

size_t nb_elf_read_at(const struct nb_elf *elf, uint64_t offset, void *buffer, size_t size)
{
    return elf->source ? elf->source->read(elf->source->context, offset, buffer, size)
                       : nb_file_read_at(elf->fd, offset, buffer, size);
}

static size_t read_uncached(const void *elf, uint64_t offset, void *buffer, size_t size)
{
    return nb_elf_read_at(elf, offset, buffer, size);
}

struct nb_source nb_elf_source(const struct nb_elf *elf)
{
    return (struct nb_source){read_uncached, elf};
}
