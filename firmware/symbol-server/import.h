/* The `import` command: fills the symbol store from a build's output, so that devices need upload
 * nothing. It frees all that it allocates. */
#pragma once

#include "symbol_store.h"

/* `paths` lists files or folders, and ends in NULL. False if a path or the symbol store failed. */
NB_MUST_CHECK bool nb_import(const struct nb_symbol_store *store, char *const paths[]);
