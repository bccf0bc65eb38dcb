/* Caches the unwind rules of instructions. All memory comes from the arena that is given at the
 * start. */
#pragma once

#include "unwind/rule_sources.h"

/* A leaf can be sampled at any instruction, so its rule is cached for the largest span that it
 * holds in. Span number N is an aligned run of 1 << (NB_SPAN_BITS * N) bytes: 1, 8, 64 or 512. */
#define NB_SPAN_BITS 3
#define NB_SPAN_COUNT 4

struct nb_cached_rule {
    uint64_t pc;              /* the first address of its span */
    uint32_t serial;          /* of the file; 0 while unused */
    uint32_t function_offset; /* as nb_rule_cache_function_offset gives it for `pc` */
    struct nb_rule rule;
    uint16_t function_size; /* 0 unless CFI gives it, and it fits */
    uint8_t span;
    bool interrupted : 1, knows_function : 1;
    /* Each answer about the call before `pc` is valid once its check has been made. */
    bool is_call_checked : 1, follows_call : 1;
    bool is_callee_checked : 1, may_call_generated : 1;
};

/* A two-way set-associative cache. Once a pair's first slot is taken, a new rule enters the second,
 * and moves up when it is used again. So leaves that are seen once cannot evict the callers that
 * are seen in every stack. */
struct nb_rule_cache {
    struct nb_cached_rule *slots;
    struct nb_gauge gauge; /* an overflow is an eviction */
    struct nb_rule_sources sources;
};

/* Takes all of the arena. */
void nb_rule_cache_init(struct nb_rule_cache *rules, struct nb_arena *arena);

/* Never fails: the last resort is a guess. The result is valid until the next call. */
struct nb_cached_rule *nb_rule_cache_get(struct nb_rule_cache *rules,
                                         const struct nb_code_site *site);

/* Returns how far into its function the pc lies, or for a return address, the byte before it.
 * Returns 0 if the function's start is not known. */
static inline uint32_t nb_rule_cache_function_offset(const struct nb_cached_rule *cached,
                                                     const struct nb_code_site *site)
{
    return cached->knows_function ? cached->function_offset + (uint32_t)(site->pc - cached->pc) : 0;
}

/* As nb_rule_sources_may_call_generated. */
bool nb_rule_cache_may_call_generated(struct nb_rule_cache *rules, const struct nb_code_site *site);

/* Whether a call instruction ends just before the site. */
bool nb_rule_cache_follows_call(struct nb_rule_cache *rules, const struct nb_code_site *site);

/* As nb_rule_sources_find_other. */
struct nb_rule nb_rule_cache_get_other(struct nb_rule_cache *rules,
                                       const struct nb_code_site *site);
