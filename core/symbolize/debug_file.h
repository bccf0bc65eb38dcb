/* Finds the file that holds a stripped program's symbol table, in the places where gdb looks. */
#pragma once

#include "elf/elf.h"
#include "elf/file_ids.h"

#define NB_DEBUG_FOLDER_LIMIT 8

struct nb_debug_files {
    const char *const *folders; /* searched before /usr/lib/debug; the list ends in NULL */

    bool is_hurried; /* the caller cannot wait for the CRC of a large file */

    /* Computing a CRC reads the whole file, so recent CRCs are cached. These fields start as 0. */
    struct nb_debug_checksum {
        uint64_t changed_ns;
        uint32_t inode, crc;
    } checksums[128];
    uint32_t checksum_count;
};

/* Looks for a debug file by build id or .gnu_debuglink. On success, the caller closes debug->fd. */
NB_MUST_CHECK bool nb_debug_file_find(struct nb_debug_files *files, const struct nb_elf *elf,
                                      struct nb_elf *debug);

/* Does that only if `elf` lacks a symbol table. `debug` then replaces it as the source
 * of symbols. */
NB_MUST_CHECK bool nb_debug_file_open(struct nb_debug_files *files, const struct nb_elf *elf,
                                      struct nb_elf *debug);

/* Looks by build id alone, for when the program itself is not available. */
NB_MUST_CHECK bool nb_debug_file_open_by_id(struct nb_debug_files *files,
                                            const struct nb_build_id *id, struct nb_elf *debug);

/* Visits every file under a folder. Links to folders are not followed. */
void nb_debug_folder_each(const char *root, void (*visit)(void *context, const char *path),
                          void *context);
