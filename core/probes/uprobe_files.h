/* Lists the ELF files in which to look for a uprobe's function. Each is open only for its visit. */
#pragma once

#include "elf/elf.h"
#include "os/procfs.h"

/* With a `pid`, the files are those that the process has mapped. Otherwise they are `command` and,
 * unless that is statically linked, the system's C libraries. `library` narrows the search: it is a
 * path, or the name of one of those files; with no `pid`, it may name any system library. */
struct nb_uprobe_search {
    uint32_t pid;
    const char *command;
    const char *library;
    void (*visit)(void *context, const struct nb_elf *elf, const char *path);
    void *context;
};

/* Visits each file once, and skips the files of other architectures than the agent's. */
void nb_uprobe_files_each(const struct nb_uprobe_search *search);
