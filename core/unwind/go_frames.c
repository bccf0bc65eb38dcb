#include "unwind/go_frames.h"

#include "elf/gopclntab.h"
#include "unwind/analysis/epilogue.h"

#include <elf.h>

enum role {
    ORDINARY,
    ROOT,
    STARTS_SCHEDULER, /* leaves its goroutine for good, so that it is the root of what it calls */
    INJECTED, /* a signal handler has made it look as if the interrupted code had called it */
    RUNS_ON_THREAD_STACK,
    CALLS_C, /* on the thread's stack, which it may be on already */
    GROWS_STACK,
    CALLED_FROM_C, /* its callers are on the thread's stack, which is not copied then */
};

static enum role role_of(const struct nb_go_function *function)
{
    static const struct {
        char name[21];
        uint8_t role;
    } roles[] = {
        {"runtime.goexit", ROOT},
        {"runtime.mstart", ROOT},
        {"runtime.rt0_go", ROOT},
        {"runtime.mcall", STARTS_SCHEDULER},
        {"runtime.asyncPreempt", INJECTED},
        {"runtime.sigpanic", INJECTED},
        {"runtime.systemstack", RUNS_ON_THREAD_STACK},
        {"runtime.asmcgocall", CALLS_C},
        {"runtime.morestack", GROWS_STACK},
        {"runtime.cgocallback", CALLED_FROM_C},
    };
    char name[sizeof(roles->name) + 1] = "";
    struct nb_cursor *cursor = function->table->cursor;
    cursor->offset = nb_gopclntab_name(function);
    nb_cursor_read(cursor, name, sizeof(roles->name));
    for (size_t i = 0; i < NB_COUNT(roles); i++) {
        if (strcmp(name, roles[i].name) == 0)
            return roles[i].role;
    }
    return strncmp(name, "_rt0_", 5) == 0 ? ROOT : ORDINARY;
}

/* A function that has a frame keeps the link register at its bottom. Go preserves no other
 * register. */
static struct nb_rule rule_for_size(const struct nb_arch *arch, int32_t size)
{
    struct nb_rule rule = nb_frameless_rule(arch);
    rule.cfa = nb_value_of(arch->sp, (int64_t)rule.cfa.offset + size, false);
    rule.guessed = false;
    if (arch->has_link && size > 0)
        rule.pc = nb_value_of(NB_BASE_CFA, -size, true);
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        rule.tracked[i].base = NB_BASE_UNDEFINED;
    return rule;
}

/* The signal handler has pushed the link register, and kept the stack's alignment. */
static void undo_injection(const struct nb_arch *arch, struct nb_rule *rule)
{
    const int32_t pushed = !arch->has_link ? 0 : arch->machine == EM_AARCH64 ? 16 : arch->word_size;
    rule->signal = true;
    rule->cfa.offset += pushed;
    rule->pc.offset -= rule->pc.load ? pushed : 0;
    if (arch->has_link)
        rule->tracked[NB_TRACKED_LINK] = nb_value_of(NB_BASE_CFA, -pushed, true);
}

/* For a function that may have switched stacks, follows its code to see how it gets sp back. The
 * functions that call the vDSO keep it in a register. */
static bool rule_from_code(struct nb_code_position position, struct nb_rule *rule)
{
    const struct nb_arch *arch = position.reader->arch;
    struct nb_rule found;
    if (nb_epilogue_find(position, &found) < NB_EVIDENCE_WEAK ||
        (found.cfa.load && found.cfa.base != arch->sp))
        return false;
    *rule = found;
    rule->go_switch = NB_GO_BY_RULE;
    return true;
}

/* `rule` comes in as the table has it. */
static void adjust(struct nb_code_position position, enum role role, bool writes_sp,
                   struct nb_rule *rule)
{
    const struct nb_rule unsupported = {.cfa.base = NB_BASE_UNSUPPORTED, .guessed = true};
    if (role == ROOT || (role == STARTS_SCHEDULER && !position.interrupted)) {
        rule->pc.base = NB_BASE_UNDEFINED;
    } else if (role == INJECTED) {
        undo_injection(position.reader->arch, rule);
    } else if (role == CALLED_FROM_C) {
        *rule = unsupported;
    } else if (role == GROWS_STACK) {
        rule->go_switch = NB_GO_SAVED_FRAME;
    } else if (role == RUNS_ON_THREAD_STACK ||
               (role == CALLS_C && !rule_from_code(position, rule))) {
        rule->go_switch = NB_GO_SAVED_SP;
        rule->guessed = true;
    } else if (role != CALLS_C && writes_sp && !rule_from_code(position, rule)) {
        rule->guessed = true;
        *rule = position.interrupted ? *rule : unsupported;
    } else if (role == ORDINARY && !position.interrupted && position.reader->arch->has_link) {
        rule_from_code(position, rule); /* assembly may move sp away from its saved link register */
    }
}

bool nb_go_rule(struct nb_code_position position, uint64_t address, struct nb_rule_result *result)
{
    const struct nb_cached_file *file = position.reader->file;
    const struct nb_elf_span span = file->elf->gopclntab;
    uint8_t buffer[128];
    struct nb_cursor cursor = nb_cursor_open(nb_cached_source(file), span.offset,
                                             span.offset + span.size, buffer, sizeof(buffer));
    struct nb_go_table table;
    struct nb_go_function function;
    struct nb_go_frame frame;
    if (span.size == 0 || !nb_gopclntab_open(&table, &cursor, span.address) ||
        !nb_gopclntab_find(&table, address, &function) ||
        !nb_gopclntab_frame(&function, address, &frame))
        return false;
    const enum role role = frame.is_special ? role_of(&function) : ORDINARY;
    /* The table also counts what these take off the other stack. Their own frame is their first. */
    if ((role == RUNS_ON_THREAD_STACK || role == CALLS_C) && frame.size > 0 &&
        !(nb_gopclntab_frame(&function, function.start, &frame) &&
          nb_gopclntab_frame(&function, frame.end, &frame)))
        return false;
    *result = (struct nb_rule_result){rule_for_size(position.reader->arch, frame.size),
                                      .function = function.start};
    if (frame.is_special)
        adjust(position, role, frame.writes_sp, &result->rule);
    if (role == ORDINARY && !frame.writes_sp)
        result->range = (struct nb_rule_range){frame.start, frame.end};
    return true;
}
