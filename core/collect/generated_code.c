#include "collect/generated_code.h"

#include "base/hash_index.h"
#include "process/process_memory.h"

static size_t read_code(const void *context, uint64_t offset, void *buffer, size_t size)
{
    const struct nb_generated_code *code = context;
    return nb_process_memory_read(code->pid, code->elf.code[0].address + offset, buffer, size);
}

static uint32_t last_readable_epoch(struct nb_generated_code *code, uint64_t address,
                                    uint32_t epoch)
{
    struct nb_code_epoch *known = &code->epochs[code->pid % NB_COUNT(code->epochs)];
    uint8_t byte;
    if (known->pid != code->pid ||
        (known->checked != epoch && nb_process_memory_read(code->pid, address, &byte, 1) == 1))
        *known = (struct nb_code_epoch){code->pid, .readable = epoch};
    known->checked = epoch;
    return known->readable;
}

void nb_generated_code_open(struct nb_generated_code *code, uint32_t pid,
                            const struct nb_arch *arch, const struct nb_mapping *mapping,
                            uint32_t epoch, struct nb_resolved_address *resolved)
{
    code->pid = pid;
    const uint64_t key[] = {mapping->start,
                            (uint64_t)last_readable_epoch(code, mapping->start, epoch) << 32 | pid};
    code->source = (struct nb_source){read_code, code};
    code->elf = (struct nb_elf){
        -1, arch->machine, .source = &code->source,
        .code = {{mapping->start, 0, (uint32_t)NB_MIN(mapping->end - mapping->start, UINT32_MAX)}}};
    resolved->elf = &code->elf;
    resolved->serial = NB_SERIAL_GENERATED | nb_hash(key, sizeof(key)) % NB_SERIAL_LIMIT;
}
