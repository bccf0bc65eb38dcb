/* Runs nanobee-symbol-server for what needs DWARF, which the agent itself never reads. Questions
 * and answers pass as files in memory; docs/symbol-server.md describes their lines. */
#pragma once

#include "base/error.h"
#include "os/file.h"

#define NB_DWARF_HELPER "nanobee-symbol-server"

/* Runs the command `words`, which starts with NB_DWARF_HELPER and ends in NULL, with `input` as its
 * stdin. On success, the caller reads `answers` and closes it. */
NB_MUST_CHECK bool nb_dwarf_helper_run(const char *const *words, int input,
                                       struct nb_lines *answers, struct nb_error *error);
