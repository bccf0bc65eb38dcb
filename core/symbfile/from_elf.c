#include "symbfile/from_elf.h"

#include "elf/describe.h"
#include "os/file.h"
#include "symbolize/demangle.h"

#define FUNCTIONS_PER_STEP 128

void nb_symbfile_from_elf_init(struct nb_symbfile_from_elf *maker, struct nb_arena *arena,
                               struct nb_debug_files *debug_files, struct nb_fault_guard *guard)
{
    *maker = (struct nb_symbfile_from_elf){debug_files, guard, .debug_fd = -1};
    nb_zstd_init(&maker->encoder.zstd, arena);
    nb_sorted_symbols_init(&maker->symbols, arena, arena->left);
}

const char *nb_symbfile_from_elf_start(struct nb_symbfile_from_elf *maker, int fd,
                                       struct nb_writer *output)
{
    struct nb_elf debug;
    maker->symbols.lookahead = (struct nb_symbol){0};
    nb_symbfile_begin(&maker->encoder, output);
    if (!nb_elf_read(fd, &maker->elf))
        return "it is not a little-endian ELF program or library";
    if (nb_debug_file_open(maker->debug_files, &maker->elf, &debug)) {
        maker->elf = debug;
        maker->debug_fd = debug.fd;
    }
    return nb_sorted_symbols_start(&maker->symbols, &maker->elf) ? NULL : "it has no symbols";
}

void nb_symbfile_from_elf_stop(struct nb_symbfile_from_elf *maker)
{
    nb_close(&maker->debug_fd);
}

uint64_t nb_symbfile_from_elf_estimate(const struct nb_symbfile_from_elf *maker)
{
    const struct nb_elf *elf = &maker->elf;
    struct nb_elf_symbols table = elf->symtab.size > 0 ? elf->symtab : elf->dynsym;
    return (table.size + (uint64_t)table.names_size) / 3 +
           (elf->symtab.size > 0 ? 0 : elf->gopclntab.size / 8);
}

bool nb_symbfile_from_elf_step(struct nb_symbfile_from_elf *maker)
{
    const struct nb_writer *output = maker->encoder.zstd.output;
    const uint64_t offset = nb_writer_offset(output);
    struct nb_symbol function;
    char name[NB_NAME_SIZE];
    for (size_t i = 0; i < FUNCTIONS_PER_STEP && nb_writer_offset(output) == offset; i++) {
        if (!nb_sorted_symbols_next(&maker->symbols, &function)) {
            nb_symbfile_finish(&maker->encoder);
            return false;
        }
        if (nb_readable_symbol_name(maker->guard, &maker->elf, function.name_offset,
                                    function.name_limit, name))
            nb_symbfile_put(&maker->encoder,
                            &(struct nb_range){function.start, function.size, .function = name});
    }
    return !output->failed;
}
