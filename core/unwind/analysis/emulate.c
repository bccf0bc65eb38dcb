#include "unwind/analysis/emulate.h"

#include <string.h>

/* In bytes. A path runs into data only past a call that never returns, and the data shows within
 * this. */
#define DATA_AFTER_CALL 32

static const struct nb_value unknown = {.base = NB_BASE_UNSUPPORTED};

/* ---- Values ---- */

static struct nb_value read_register(const struct nb_code_path *path, uint8_t number)
{
    return number < NB_REGISTER_COUNT ? path->value[number] : nb_value_of(number, 0, false);
}

static void write_register(struct nb_code_path *path, uint8_t number, struct nb_value value)
{
    if (number < NB_REGISTER_COUNT)
        path->value[number] = value;
}

static struct nb_value plus(struct nb_value value, int64_t amount)
{
    if (amount == 0)
        return value;
    return value.load ? unknown : nb_value_of(value.base, value.offset + amount, false);
}

static bool is_address(struct nb_value value)
{
    return (value.base < NB_REGISTER_COUNT || value.base == NB_BASE_LOADED) && !value.load;
}

static struct nb_value load(const struct nb_code_path *path, struct nb_value address)
{
    if (!is_address(address))
        return unknown;
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++) {
        if (nb_value_equals(path->saved[i].address, address))
            return path->saved[i].value;
    }
    address.load = true;
    return address;
}

/* Code that realigns its stack keeps the old sp in memory. Once sp is loaded from there, what is
 * popped lies at a distance from that word. */
static struct nb_value as_sp(struct nb_code_path *path, struct nb_value value)
{
    if (!value.load)
        return value;
    if (path->loaded.load)
        return unknown;
    path->loaded = value;
    return nb_value_of(NB_BASE_LOADED, 0, false);
}

bool nb_code_path_is_misaligned(const struct nb_arch *arch, const struct nb_code_path *path)
{
    const struct nb_value sp = path->value[arch->sp];
    return !arch->has_link &&
           (path->is_misaligned || (is_address(sp) && sp.base == path->sp_at_call.base &&
                                    (sp.offset - path->sp_at_call.offset) % 16 != 0));
}

/* ---- One instruction ---- */

/* Only a register's first store saves it. A later store spills some other value. */
static void store(const struct nb_arch *arch, struct nb_code_path *path, uint8_t number,
                  struct nb_value address)
{
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++) {
        if (arch->tracked[i] == number && is_address(address) &&
            !is_address(path->saved[i].address)) {
            path->saved[i].address = address;
            path->saved[i].value = path->value[number];
        }
    }
}

static void transfer(const struct nb_arch *arch, struct nb_code_path *path,
                     const struct nb_instruction *insn)
{
    struct nb_value base = read_register(path, insn->transfer.base);
    for (uint8_t i = 0; i < insn->transfer.count; i++) {
        struct nb_value address = plus(base, insn->transfer.offset + i * arch->word_size);
        if (!insn->transfer.is_store)
            write_register(path, insn->transfer.registers[i], load(path, address));
        else if (insn->transfer.base == arch->sp)
            store(arch, path, insn->transfer.registers[i], address);
    }
}

static struct nb_value sum(const struct nb_arch *arch, struct nb_code_path *path,
                           const struct nb_instruction *insn)
{
    const struct nb_value from = read_register(path, insn->sum.from);
    struct nb_value result =
        plus(insn->sum.to == arch->sp ? as_sp(path, from) : from, insn->sum.amount);
    if (insn->sum.scale == 0)
        return result;
    struct nb_value other = read_register(path, insn->sum.other);
    return other.base == NB_BASE_ZERO ? plus(result, (int64_t)insn->sum.scale * other.offset)
                                      : unknown;
}

static void forget_popped(struct nb_code_path *path, struct nb_value sp)
{
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++) {
        if (path->saved[i].address.base == sp.base && path->saved[i].address.offset < sp.offset)
            path->saved[i].address = unknown;
    }
}

static void apply(const struct nb_arch *arch, struct nb_code_path *path,
                  const struct nb_instruction *insn)
{
    const struct nb_value result = insn->sum.present ? sum(arch, path, insn) : unknown;
    transfer(arch, path, insn);
    if (insn->sum.present)
        write_register(path, insn->sum.to, result);
    path->value[arch->sp] = as_sp(path, path->value[arch->sp]);
    if (insn->sum.present && insn->sum.to == arch->sp)
        forget_popped(path, path->value[arch->sp]);
    for (uint32_t left = insn->clobbers; left != 0; left &= left - 1)
        path->value[__builtin_ctz(left)] = unknown;
    if (insn->flow != NB_FLOW_CALL)
        return;
    if (arch->has_link)
        path->value[arch->tracked[NB_TRACKED_LINK]] = unknown;
    path->is_misaligned = nb_code_path_is_misaligned(arch, path);
    path->sp_at_call = path->value[arch->sp];
    path->after_call = path->pc + insn->size;
    path->calls++;
}

/* ---- The paths ---- */

/* Marks `address` as visited. Returns false if it was visited before. */
static bool first_visit(struct nb_emulation *emulation, uint64_t address)
{
    const size_t place = (size_t)address >> emulation->reader->arch->isa->alignment / 2;
    uint8_t *byte = &emulation->visited[place / 8 % sizeof(emulation->visited)];
    uint8_t bit = (uint8_t)(1U << place % 8);
    bool is_new = !(*byte & bit);
    *byte |= bit;
    return is_new;
}

/* Queues the current path, to continue at `pc`. A full queue evicts the path with most calls. */
static void queue_path(struct nb_emulation *emulation, uint64_t pc)
{
    if (!first_visit(emulation, pc))
        return;
    struct nb_code_path *slot = emulation->pending + emulation->pending_count;
    if (emulation->pending_count < NB_COUNT(emulation->pending)) {
        emulation->pending_count++;
    } else {
        emulation->has_gaps = true;
        for (struct nb_code_path *other = --slot; other-- > emulation->pending;)
            slot = other->calls >= slot->calls ? other : slot;
    }
    *slot = emulation->path;
    slot->pc = pc;
}

void nb_emulation_init(struct nb_emulation *emulation, struct nb_code_position start,
                       uint32_t step_limit)
{
    const struct nb_arch *arch = start.reader->arch;
    memset(emulation, 0, offsetof(struct nb_emulation, pending));
    memset(emulation->visited, 0, sizeof(emulation->visited));
    emulation->reader = start.reader;
    emulation->steps_left = step_limit;
    emulation->on_path = first_visit(emulation, start.pc);

    struct nb_code_path *path = &emulation->path;
    path->pc = start.pc;
    for (uint8_t number = 0; number < NB_REGISTER_COUNT; number++)
        path->value[number] = nb_value_of(number, 0, false);
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        path->saved[i].address = unknown;
    path->after_call = start.interrupted ? 0 : start.pc;
    path->sp_at_call = start.interrupted ? unknown : path->value[arch->sp];
    if (arch->has_link && !start.interrupted)
        path->value[arch->tracked[NB_TRACKED_LINK]] = unknown;
}

bool nb_emulation_resume(struct nb_emulation *emulation)
{
    if (!emulation->on_path && emulation->pending_count > 0) {
        struct nb_code_path *last = &emulation->pending[--emulation->pending_count];
        struct nb_code_path *best = last;
        for (struct nb_code_path *other = last; other-- > emulation->pending;)
            best = other->calls < best->calls ? other : best;
        emulation->path = *best;
        *best = *last;
        emulation->on_path = true;
    }
    emulation->has_gaps |= emulation->on_path && emulation->steps_left == 0;
    return emulation->on_path && emulation->steps_left > 0;
}

struct nb_instruction nb_emulation_step(struct nb_emulation *emulation)
{
    struct nb_code_path *path = &emulation->path;
    struct nb_instruction insn = nb_code_reader_decode(emulation->reader, path->pc);
    if (insn.may_go_on && path->pc - path->after_call >= DATA_AFTER_CALL)
        insn.flow = NB_FLOW_NEXT;
    emulation->steps_left--;
    emulation->has_forked |= insn.skip_size != 0;
    if (insn.skip_size)
        queue_path(emulation, path->pc + insn.skip_size);
    if (insn.literal) /* so that no path runs into the data */
        first_visit(emulation, insn.literal);
    apply(emulation->reader->arch, path, &insn);

    path->pc = insn.flow == NB_FLOW_JUMP ? insn.target : path->pc + insn.size;
    if (insn.flow == NB_FLOW_CALL)
        queue_path(emulation, path->pc);
    bool goes_on =
        insn.flow == NB_FLOW_NEXT || insn.flow == NB_FLOW_JUMP || insn.flow == NB_FLOW_SYSTEM_CALL;
    emulation->on_path = goes_on && first_visit(emulation, path->pc);
    return insn;
}
