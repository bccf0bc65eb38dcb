/* The script that an interpreter is running, as the interpreter's command line names it. */
#pragma once

#include "base/base.h"

/* Whether an executable of this name may be running a script. */
bool nb_may_run_script(const char *program);

/* Returns the script's base name, or for Python's -m the module, as a pointer into `words`. Returns
 * NULL if there is no script, or if an option leaves doubt about which word is the script. `words`
 * is as in /proc/PID/cmdline, and its last byte must be a terminator. */
const char *nb_script_in(const char *words, size_t size);

/* Stores the printable name of the script that a process runs, or "". */
void nb_script_read(uint32_t pid, char *name, size_t capacity);
