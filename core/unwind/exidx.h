/* Reads 32-bit ARM's unwind tables, .ARM.exidx and .ARM.extab, through the caller's block
 * cache. The tables are meant for exceptions, so they hold only between a function's
 * prologue and its epilogue. Linkers merge neighbouring entries, so an entry does not tell
 * where a function starts. */
#pragma once

#include "elf/block_cache.h"
#include "unwind/rule.h"

/* False if the address has no entry, or one that cannot be used. */
NB_MUST_CHECK bool nb_exidx_rule(const struct nb_cached_file *file, uint64_t address,
                                 struct nb_rule *rule);
