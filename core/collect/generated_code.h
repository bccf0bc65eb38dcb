/* Presents a mapping of generated code to the unwinder as if it were a file, by reading the
 * process's memory. That is later than the sample, so what the unwinder derives from it is checked
 * like any guess. */
#pragma once

#include "process/process_table.h"
#include "unwind/unwind.h"

/* Its fields point to each other, so the struct cannot be copied. */
struct nb_generated_code {
    uint32_t pid;
    struct nb_source source;
    struct nb_elf elf;
    /* For the latest processes: the last epoch in which each was looked for, and found. */
    struct nb_code_epoch {
        uint32_t pid, checked, readable;
    } epochs[8];
};

/* Sets the file and the serial in `resolved`. What is cached of the code lasts while `epoch` is the
 * same, or for good once the process has gone. */
void nb_generated_code_open(struct nb_generated_code *code, uint32_t pid,
                            const struct nb_arch *arch, const struct nb_mapping *mapping,
                            uint32_t epoch, struct nb_resolved_address *resolved);
