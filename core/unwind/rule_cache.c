#include "unwind/rule_cache.h"

#include "base/hash_index.h"
#include "unwind/cfi.h"
#include "unwind/code_analysis.h"
#include "unwind/exidx.h"

/* A program's entry code often has no unwind data. On x86-64, the dynamic loader makes its calls
 * within this many bytes of its entry point. */
#define ENTRY_CODE_BYTES 64

void nb_rule_cache_init(struct nb_rule_cache *rules, struct nb_arena *arena)
{
    *rules = (struct nb_rule_cache){.fde_cache = nb_arena_take(arena, sizeof(*rules->fde_cache))};
    nb_block_cache_init(&rules->blocks, arena, nb_percent(arena->left, 25));
    rules->gauge.capacity = 2 * nb_arena_fit(arena->left, 2 * sizeof(*rules->slots), INT32_MAX);
    rules->slots = nb_arena_take(arena, rules->gauge.capacity * sizeof(*rules->slots));
}

static struct nb_code_bytes read_code(struct nb_rule_cache *rules, const struct nb_code_site *site)
{
    struct nb_code_bytes code = {0};
    uint64_t offset;
    if (!nb_elf_offset_of(site->elf, site->pc - !site->interrupted, &offset))
        return code;
    offset += !site->interrupted;

    uint8_t buffer[sizeof(code)];
    struct nb_cached_file file = {&rules->blocks, site->elf, site->serial};
    struct nb_cursor cursor = nb_cursor_open(nb_cached_source(&file), offset - sizeof(code.before),
                                             offset + sizeof(code.after), buffer, sizeof(buffer));
    nb_cursor_read(&cursor, code.before, sizeof(code.before));
    nb_cursor_read(&cursor, code.after, sizeof(code.after));
    return code;
}

static bool from_cfi(struct nb_rule_cache *rules, const struct nb_code_site *site, uint64_t address,
                     struct nb_rule_result *result)
{
    struct nb_cached_file file = {&rules->blocks, site->elf, site->serial};
    for (int is_debug = 0; is_debug <= 1; is_debug++) {
        struct nb_eh_frame section;
        struct nb_fde fde;
        nb_eh_frame_init(&section, &file, is_debug);
        if (nb_fde_index_find(&section, rules->fde_cache, address, &fde)) {
            result->rule =
                nb_cfi_compile(&section, &fde, site->arch, address,
                               site->arch->isa ? &(struct nb_rule_range){0} : &result->range);
            result->function = site->arch->isa ? nb_clear_thumb_bit(fde.start) : fde.start;
            result->function_size = fde.size;
            return true;
        }
    }
    return false;
}

static bool as_root(const struct nb_code_site *site, bool is_root, struct nb_rule_result *result)
{
    if (is_root)
        *result = (struct nb_rule_result){
            {.pc.base = NB_BASE_UNDEFINED},
            .function = site->arch->isa ? nb_clear_thumb_bit(site->elf->entry) : 0};
    return is_root;
}

static bool from_any_source(struct nb_rule_cache *rules, const struct nb_code_site *site,
                            uint64_t address, struct nb_rule_result *result)
{
    const struct nb_isa *isa = site->arch->isa;
    uint64_t entry = site->elf->entry;
    if (!isa)
        return from_cfi(rules, site, address, result) ||
               as_root(site, entry != 0 && address - entry < ENTRY_CODE_BYTES, result);

    struct nb_cached_file file = {&rules->blocks, site->elf, site->serial};
    struct nb_code_reader reader = {site->arch, &file, .prologues = &rules->prologues};
    struct nb_code_position position = {&reader, site->pc, site->interrupted};
    if (site->interrupted && isa->infer_mode)
        position.pc = isa->infer_mode(&reader, position.pc);
    if (site->interrupted)
        result->range = nb_analyse_range(position);

    /* Unwind tables describe a signal frame badly, if at all. */
    if (nb_analyse_signal(position, &result->rule))
        return true;
    if (nb_analyse_goroutine(position)) {
        result->rule.pc.base = NB_BASE_UNDEFINED;
        return true;
    }
    if (from_cfi(rules, site, address, result)) {
        nb_analyse_edges(position, result);
        return true;
    }
    struct nb_rule table_rule;
    return as_root(site, nb_analyse_entry(position, entry), result) ||
           nb_analyse(position, nb_exidx_rule(&file, address, &table_rule) ? &table_rule : NULL,
                      result);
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
    /* Looks up the byte before a return address: if the call is its function's last instruction,
     * the return address is in the next function. */
    uint64_t address =
        (site->arch->isa ? nb_clear_thumb_bit(site->pc) : site->pc) - !site->interrupted;
    struct nb_rule_result result = {0};
    if (!from_any_source(rules, site, address, &result)) {
        struct nb_code_bytes code = read_code(rules, site);
        result = (struct nb_rule_result){.rule = site->arch->guess(&code, site->interrupted)};
    }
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

struct nb_cached_rule *nb_rule_cache_get(struct nb_rule_cache *rules,
                                         const struct nb_code_site *site)
{
    for (unsigned span = site->interrupted ? NB_SPAN_COUNT : 1; span > 0; span--) {
        struct nb_cached_rule *cached =
            find(pair_for(rules, site->pc & -span_size(span - 1), site->serial), site);
        if (cached)
            return cached;
    }

    struct nb_cached_rule compiled = compile(rules, site);
    struct nb_cached_rule *slot = pair_for(rules, compiled.pc, compiled.serial);
    slot += slot->serial != 0;
    if (slot->serial == 0)
        rules->gauge.peak++;
    else
        rules->gauge.overflows++;
    *slot = compiled;
    return slot;
}

static bool follows_call(struct nb_rule_cache *rules, const struct nb_code_site *site)
{
    if (!site->arch->isa) {
        struct nb_code_bytes code = read_code(rules, site);
        return site->arch->follows_call(&code);
    }
    struct nb_cached_file file = {&rules->blocks, site->elf, site->serial};
    struct nb_code_reader reader = {site->arch, &file, .prologues = &rules->prologues};
    return nb_analyse_follows_call((struct nb_code_position){&reader, site->pc, false});
}

bool nb_rule_cache_follows_call(struct nb_rule_cache *rules, const struct nb_code_site *site)
{
    struct nb_cached_rule *cached = nb_rule_cache_get(rules, site);
    if (!cached->is_call_checked)
        cached->follows_call = follows_call(rules, site);
    cached->is_call_checked = true;
    return cached->follows_call;
}
