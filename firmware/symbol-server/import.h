/* Filling the store from a build's output, so that devices need upload nothing. */
#pragma once

#include "store.h"

/* `paths` are files or folders, and end in NULL. False if a path or the store failed. */
NB_MUST_CHECK bool nb_import(const struct nb_symbol_store *store, char *const paths[]);
