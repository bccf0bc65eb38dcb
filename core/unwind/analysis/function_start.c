#include "unwind/analysis/function_start.h"

#include "unwind/analysis/emulate.h"

/* In bytes. Decoding that starts inside an instruction has found the boundaries within
 * this much. */
#define LEAD_IN 32

#define LONGEST_PROLOGUE 512   /* in bytes, up to its first call or jump */
#define LARGEST_FRAMELESS 1024 /* in bytes */
#define FRAMELESS_STEPS 300

/* ---- With a frame ---- */

static bool passes_control(const struct nb_instruction *insn)
{
    return insn->flow != NB_FLOW_NEXT && insn->flow != NB_FLOW_SYSTEM_CALL && !insn->skip_size;
}

/* A function's body lowers sp too, to push arguments. But then it keeps sp's alignment for the
 * call, whereas a prologue must make up for the return address. */
static bool makes_frame(struct nb_code_reader *reader, uint64_t start)
{
    const struct nb_arch *arch = reader->arch;
    int64_t size = 0;
    for (uint64_t at = start; at - start < LONGEST_PROLOGUE;) {
        const struct nb_instruction insn = nb_code_reader_decode(reader, at);
        if (size == 0 && insn.transfer.count > 0 && insn.transfer.registers[0] >= NB_REGISTER_COUNT)
            return false; /* it pushes something other than a register */
        if (nb_lowers_sp(arch, &insn))
            size -= insn.sum.amount;
        else if ((insn.sum.present && insn.sum.to == arch->sp) || insn.clobbers >> arch->sp & 1)
            break;
        if (passes_control(&insn))
            return size > 0 && (insn.flow != NB_FLOW_CALL || size % 16 == 8);
        at += insn.size;
    }
    return size > 0;
}

/* The function before may end in a call that never returns. */
bool nb_function_start_with_frame(struct nb_code_reader *reader, uint64_t from, uint64_t to,
                                  uint64_t *start)
{
    bool may_start = false;
    *start = 0;
    for (uint64_t at = from - NB_MIN(from, LEAD_IN); at < to;) {
        const uint8_t *code = nb_code_reader_at(reader, at);
        if (may_start && code && code[0] == 0) { /* the gap between two sections */
            at++;
            continue;
        }
        const struct nb_instruction insn = nb_code_reader_decode(reader, at);
        if (may_start && at >= from && !insn.is_padding && makes_frame(reader, at))
            *start = at;
        may_start = passes_control(&insn) || (may_start && insn.is_padding);
        at += insn.size;
    }
    return *start != 0;
}

/* ---- Without a frame ---- */

bool nb_function_leads_to(struct nb_code_reader *reader, uint64_t start, uint64_t pc)
{
    struct nb_emulation emulation;
    nb_emulation_init(&emulation, (struct nb_code_position){reader, start, true}, FRAMELESS_STEPS);
    while (nb_emulation_resume(&emulation) && emulation.path.calls == 0 && emulation.path.pc != pc)
        nb_emulation_step(&emulation);
    return emulation.path.pc == pc && emulation.path.calls == 0;
}

/* A function may begin by jumping to the test at the bottom of its loop. */
static bool is_loop_body(struct nb_code_reader *reader, uint64_t body, uint64_t test)
{
    return test > body && test - body < LARGEST_FRAMELESS &&
           nb_function_leads_to(reader, body, test) && nb_function_leads_to(reader, test, body);
}

/* Extends the next pool of literals by the one that the instruction at `at` loads, if that is
 * ahead. */
static void note_literal(struct nb_rule_range *pool, uint64_t at, uint64_t literal)
{
    if (literal <= at)
        return;
    if (pool->end <= at)
        *pool = (struct nb_rule_range){literal, literal};
    *pool = (struct nb_rule_range){NB_MIN(pool->start, literal), NB_MAX(pool->end, literal + 4)};
}

/* A function goes on for as long as one of its conditional jumps leads further. On ARM, its
 * literals come after it. */
uint64_t nb_function_start_without_frame(struct nb_code_reader *reader, uint64_t pc)
{
    const uint64_t thumb_bit = pc - nb_clear_thumb_bit(reader, pc);
    const uint64_t first =
        pc - NB_MIN((pc - thumb_bit) & ~UINT64_C(3), LARGEST_FRAMELESS + LEAD_IN);
    uint64_t start = 0;
    uint64_t furthest = 0;
    uint64_t last_target = 0;
    struct nb_rule_range literals = {0};
    bool may_start = false;
    for (uint64_t at = first; at <= pc;) {
        if (at - thumb_bit >= literals.start && at - thumb_bit < literals.end) {
            at = literals.end + thumb_bit;
            continue;
        }
        const struct nb_instruction insn = nb_code_reader_decode(reader, at);
        const bool is_filler = insn.is_padding || insn.may_be_data || insn.flow == NB_FLOW_STOP;
        if (may_start && !is_filler && at > furthest && at >= first + LEAD_IN &&
            !is_loop_body(reader, at, last_target))
            start = at;
        if (!is_filler)
            last_target = insn.flow == NB_FLOW_JUMP ? insn.target : 0;
        if (insn.flow == NB_FLOW_JUMP && insn.skip_size && insn.target - at < LARGEST_FRAMELESS &&
            at >= first + LEAD_IN)
            furthest = NB_MAX(furthest, insn.target);
        note_literal(&literals, at, insn.literal);
        /* A function of one instruction may run on through padding into the next. */
        may_start = passes_control(&insn) || (may_start && is_filler) ||
                    (insn.is_padding && at - start <= 4);
        at += insn.size;
    }
    return start != 0 && nb_function_leads_to(reader, start, pc) ? start - thumb_bit : 0;
}
