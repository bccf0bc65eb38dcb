#include "unwind/emulate.h"

#include <string.h>

static const struct nb_value unknown = {.base = NB_BASE_UNSUPPORTED};

/* ---- Values ---- */

static struct nb_value read_register(const struct nb_path *path, uint8_t number)
{
    return number < NB_REGISTER_COUNT ? path->value[number] : nb_value_of(number, 0, false);
}

static void write_register(struct nb_path *path, uint8_t number, struct nb_value value)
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
    return value.base < NB_REGISTER_COUNT && !value.load;
}

static struct nb_value load(const struct nb_path *path, struct nb_value address)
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

/* ---- One instruction ---- */

/* Only a register's first store saves it. Any later one spills some other value. */
static void store(const struct nb_arch *arch, struct nb_path *path, uint8_t number,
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

static void transfer(const struct nb_arch *arch, struct nb_path *path,
                     const struct nb_instruction *it)
{
    struct nb_value base = read_register(path, it->transfer.base);
    for (uint8_t i = 0; i < it->transfer.count; i++) {
        struct nb_value address = plus(base, it->transfer.offset + i * arch->word_size);
        if (!it->transfer.is_store)
            write_register(path, it->transfer.registers[i], load(path, address));
        else if (it->transfer.base == arch->sp)
            store(arch, path, it->transfer.registers[i], address);
    }
}

static struct nb_value sum(const struct nb_path *path, const struct nb_instruction *it)
{
    struct nb_value result = plus(read_register(path, it->sum.from), it->sum.amount);
    if (it->sum.scale == 0)
        return result;
    struct nb_value other = read_register(path, it->sum.other);
    return other.base == NB_BASE_ZERO ? plus(result, (int64_t)it->sum.scale * other.offset)
                                      : unknown;
}

static void forget_popped(struct nb_path *path, struct nb_value sp)
{
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++) {
        if (path->saved[i].address.base == sp.base && path->saved[i].address.offset < sp.offset)
            path->saved[i].address = unknown;
    }
}

static void apply(const struct nb_arch *arch, struct nb_path *path, const struct nb_instruction *it)
{
    transfer(arch, path, it);
    if (it->sum.present)
        write_register(path, it->sum.to, sum(path, it));
    if (it->sum.present && it->sum.to == arch->sp)
        forget_popped(path, path->value[arch->sp]);
    for (uint32_t left = it->clobbers; left != 0; left &= left - 1)
        path->value[__builtin_ctz(left)] = unknown;
    if (it->flow == NB_FLOW_CALL) {
        path->value[arch->tracked[NB_TRACKED_LINK]] = unknown;
        path->calls++;
    }
}

/* ---- The paths ---- */

/* False if it had been claimed before. */
static bool claim(struct nb_emulation *emulation, uint64_t address)
{
    uint8_t *byte = &emulation->visited[(size_t)(address / 16) % sizeof(emulation->visited)];
    uint8_t bit = (uint8_t)(1U << address / 2 % 8);
    bool is_new = !(*byte & bit);
    *byte |= bit;
    return is_new;
}

/* With no room, the newcomer takes the place of the one with most calls. */
static void postpone(struct nb_emulation *emulation, uint64_t pc)
{
    if (!claim(emulation, pc))
        return;
    struct nb_path *slot = emulation->waiting + emulation->waiting_count;
    if (emulation->waiting_count < NB_COUNT(emulation->waiting)) {
        emulation->waiting_count++;
    } else {
        emulation->has_gaps = true;
        for (struct nb_path *other = --slot; other-- > emulation->waiting;)
            slot = other->calls >= slot->calls ? other : slot;
    }
    *slot = emulation->path;
    slot->pc = pc;
}

void nb_emulation_init(struct nb_emulation *emulation, struct nb_code_reader *reader, uint64_t pc,
                       bool link_is_live, uint32_t step_limit)
{
    memset(emulation, 0, offsetof(struct nb_emulation, waiting));
    memset(emulation->visited, 0, sizeof(emulation->visited));
    emulation->reader = reader;
    emulation->steps_left = step_limit;
    emulation->on_path = claim(emulation, pc);

    struct nb_path *path = &emulation->path;
    path->pc = pc;
    for (uint8_t number = 0; number < NB_REGISTER_COUNT; number++)
        path->value[number] = nb_value_of(number, 0, false);
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        path->saved[i].address = unknown;
    if (!link_is_live)
        path->value[reader->arch->tracked[NB_TRACKED_LINK]] = unknown;
}

bool nb_emulation_resume(struct nb_emulation *emulation)
{
    if (!emulation->on_path && emulation->waiting_count > 0) {
        struct nb_path *last = &emulation->waiting[--emulation->waiting_count];
        struct nb_path *best = last;
        for (struct nb_path *other = last; other-- > emulation->waiting;)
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
    struct nb_path *path = &emulation->path;
    struct nb_instruction it = nb_code_reader_decode(emulation->reader, path->pc);
    emulation->steps_left--;
    emulation->has_forked |= it.bypass != 0;
    if (it.bypass)
        postpone(emulation, path->pc + it.bypass);
    if (it.literal) /* so that no path runs into it */
        claim(emulation, it.literal);
    apply(emulation->reader->arch, path, &it);

    path->pc = it.flow == NB_FLOW_JUMP ? it.target : path->pc + it.size;
    if (it.flow == NB_FLOW_CALL)
        postpone(emulation, path->pc);
    bool goes_on =
        it.flow == NB_FLOW_NEXT || it.flow == NB_FLOW_JUMP || it.flow == NB_FLOW_SYSTEM_CALL;
    emulation->on_path = goes_on && claim(emulation, path->pc);
    return it;
}
