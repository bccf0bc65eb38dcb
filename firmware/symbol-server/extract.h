/* Writes a symbfile from an executable and its debug file. The caller owns
 * the output descriptor. */
#pragma once

#include "base/error.h"

#define NB_EXTRACT_SECONDS 600 /* the limit on the child's CPU time */

/* Extracts in a child process, which is this program run with `extract`, so that no file can crash
 * or stall the caller. `debug` may be NULL. Sets errno to ENODATA if the files are at fault. */
NB_MUST_CHECK bool nb_extract_in_child(const char *executable, const char *debug, int output,
                                       struct nb_error *error);

/* The `extract` command, which writes the symbfile to stdout. Returns its exit status. */
int nb_extract_command(const char *executable, const char *debug);
