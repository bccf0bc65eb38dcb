/* Parses the CIEs and FDEs of .eh_frame, or of .debug_frame, which differs only in how a CIE is
 * identified and found. They are read from the file, through a buffer in the caller's struct. */
#pragma once

#include "elf/block_cache.h"

/* A run of call frame instructions, by file offset. */
struct nb_cfi_program {
    uint64_t offset, end;
};

struct nb_cie {
    uint64_t offset;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_column;
    uint8_t address_encoding;
    bool has_augmentation;
    bool signal;
    struct nb_cfi_program program;
};

struct nb_fde {
    uint64_t start, size; /* of the function */
    struct nb_cfi_program program;
};

/* An open section. Its cursor points into its buffer, so the struct cannot be copied. */
struct nb_eh_frame {
    const struct nb_cached_file *file;
    struct nb_elf_span span;
    bool is_debug;
    struct nb_cursor cursor;
    struct nb_cie cie; /* of the FDE that was read last */
    uint8_t buffer[256];
};

enum nb_eh_entry {
    NB_EH_FDE,
    NB_EH_OTHER, /* a CIE, or an FDE that is corrupt or unused */
    NB_EH_END,
};

void nb_eh_frame_init(struct nb_eh_frame *section, const struct nb_cached_file *file,
                      bool is_debug);

/* Reads the CIE or FDE at file offset `*offset`, and advances `*offset` to the next entry. */
enum nb_eh_entry nb_eh_frame_next(struct nb_eh_frame *section, uint64_t *offset,
                                  struct nb_fde *fde);

/* Points the cursor at a range of the file, and clears its failure flag. */
struct nb_cursor *nb_eh_frame_seek(struct nb_eh_frame *section, uint64_t offset, uint64_t end);

/* Reads a DW_EH_PE-encoded value from the cursor, which is inside `span`. */
uint64_t nb_eh_frame_pointer(struct nb_eh_frame *section, struct nb_elf_span span,
                             uint8_t encoding);
