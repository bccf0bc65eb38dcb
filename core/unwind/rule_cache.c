#include "unwind/rule_cache.h"

#include "base/hash_index.h"

void nb_rule_cache_init(struct nb_rule_cache *rules, struct nb_arena *arena)
{
    *rules = (struct nb_rule_cache){.sources.fde_cache =
                                        nb_arena_take(arena, sizeof(struct nb_fde_cache))};
    nb_block_cache_init(&rules->sources.blocks, arena, nb_percent(arena->left, 25));
    rules->gauge.capacity = 2 * nb_arena_fit(arena->left, 2 * sizeof(*rules->slots), INT32_MAX);
    rules->slots = nb_arena_take(arena, rules->gauge.capacity * sizeof(*rules->slots));
}

static uint64_t span_size(unsigned span)
{
    return UINT64_C(1) << NB_SPAN_BITS * span;
}

static uint8_t widest_span(uint64_t pc, struct nb_rule_range range)
{
    for (uint8_t span = NB_SPAN_COUNT - 1; span > 0; span--) {
        uint64_t start = pc & -span_size(span);
        if (start >= range.start && start + span_size(span) <= range.end)
            return span;
    }
    return 0;
}

static struct nb_cached_rule compile(struct nb_rule_cache *rules, const struct nb_code_site *site)
{
    const uint64_t address = (site->pc & ~(uint64_t)site->arch->thumb_bit) - !site->interrupted;
    struct nb_rule_result result = nb_rule_sources_find(&rules->sources, site);
    result.range.start = NB_MAX(result.range.start, result.function);
    uint8_t span =
        site->interrupted && !result.rule.signal ? widest_span(site->pc, result.range) : 0;
    uint64_t inside = site->pc & (span_size(span) - 1);
    return (struct nb_cached_rule){
        site->pc - inside,
        site->serial,
        (uint32_t)(address - inside - result.function),
        result.rule,
        result.function && result.function_size <= UINT16_MAX ? (uint16_t)result.function_size : 0,
        span,
        .interrupted = site->interrupted,
        .knows_function = result.function != 0};
}

static struct nb_cached_rule *pair_for(const struct nb_rule_cache *rules, uint64_t pc,
                                       uint32_t serial)
{
    uint64_t key[] = {pc, serial};
    return &rules->slots[2 * (size_t)nb_hash_pick(nb_hash(key, sizeof(key)),
                                                  rules->gauge.capacity / 2)];
}

static bool is_for(const struct nb_cached_rule *cached, const struct nb_code_site *site)
{
    return site->pc - cached->pc < span_size(cached->span) && cached->serial == site->serial &&
           cached->interrupted == site->interrupted;
}

static struct nb_cached_rule *find(struct nb_cached_rule *pair, const struct nb_code_site *site)
{
    if (is_for(&pair[0], site))
        return &pair[0];
    if (!is_for(&pair[1], site))
        return NULL;
    struct nb_cached_rule promoted = pair[1];
    pair[1] = pair[0];
    pair[0] = promoted;
    return &pair[0];
}

static struct nb_cached_rule *insert(struct nb_rule_cache *rules, struct nb_cached_rule compiled)
{
    struct nb_cached_rule *slot = pair_for(rules, compiled.pc, compiled.serial);
    slot += slot->serial != 0;
    if (slot->serial == 0)
        rules->gauge.peak++;
    else
        rules->gauge.overflows++;
    *slot = compiled;
    return slot;
}

struct nb_cached_rule *nb_rule_cache_get(struct nb_rule_cache *rules,
                                         const struct nb_code_site *site)
{
    for (unsigned span = site->interrupted ? NB_SPAN_COUNT : 1; span > 0; span--) {
        struct nb_cached_rule *cached =
            find(pair_for(rules, site->pc & -span_size(span - 1), site->serial), site);
        if (cached)
            return cached;
    }
    return insert(rules, compile(rules, site));
}

bool nb_rule_cache_follows_call(struct nb_rule_cache *rules, const struct nb_code_site *site)
{
    struct nb_cached_rule *cached = nb_rule_cache_get(rules, site);
    if (!cached->is_call_checked)
        cached->follows_call = nb_rule_sources_follows_call(&rules->sources, site);
    cached->is_call_checked = true;
    return cached->follows_call;
}

bool nb_rule_cache_may_call_generated(struct nb_rule_cache *rules, const struct nb_code_site *site)
{
    struct nb_cached_rule *cached = nb_rule_cache_get(rules, site);
    if (!cached->is_callee_checked)
        cached->may_call_generated = nb_rule_sources_may_call_generated(&rules->sources, site);
    cached->is_callee_checked = true;
    return cached->may_call_generated;
}

struct nb_rule nb_rule_cache_get_other(struct nb_rule_cache *rules, const struct nb_code_site *site)
{
    struct nb_code_site key = *site;
    key.serial |= NB_SERIAL_DERIVED;
    const struct nb_cached_rule *cached = find(pair_for(rules, key.pc, key.serial), &key);
    if (!cached)
        cached = insert(rules, (struct nb_cached_rule){
                                   key.pc, key.serial,
                                   .rule = nb_rule_sources_find_other(&rules->sources, site),
                                   .interrupted = site->interrupted});
    return cached->rule;
}
