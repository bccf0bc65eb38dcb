/* The files in which a probe on user code looks for its function. */
#pragma once

#include "elf/elf.h"
#include "os/procfs.h"

/* With a `pid`, they are those that it has mapped. Otherwise, the `command` and, unless that
 * is static, the system's C libraries. A `library` is a path, or a name that picks among those, or
 * among the system's. */
struct nb_uprobe_search {
    uint32_t pid;
    const char *command;
    const char *library;
    void (*visit)(void *context, const struct nb_elf *elf, const char *path);
    void *context;
};

/* Each once, and only those for the agent's own architecture. */
void nb_uprobe_files_each(const struct nb_uprobe_search *search);
