#include "unwind/arch/x86_64_decode.h"

#include "base/cursor.h"

#define LONGEST_INSTRUCTION 15
#define NO_BASE NB_BASE_UNSUPPORTED

/* Opcodes of the second table, which follow the byte 0f, are numbered from here. */
#define ESCAPED 0x100
#define VECTOR 0x200 /* any opcode of a later table, or with a VEX, EVEX or XOP prefix */

/* An instruction's parts. Registers have their DWARF numbers. */
struct parts {
    const uint8_t *next;
    uint8_t rex;
    bool is_16_bits, has_segment;
    unsigned opcode;
    uint8_t extension; /* the ModRM byte's middle field */
    uint8_t reg;
    bool is_memory, is_relative; /* the other operand is in memory; at a distance from the pc */
    uint8_t base;                /* the other operand, or its address's only register; or NO_BASE */
    int32_t displacement;
    int64_t immediate;
};

/* ---- Finding the parts ---- */

/* What follows each opcode: m is a ModRM byte; b, w and d are 1, 2 and 4 bytes; z is 2 or 4 bytes,
 * and v 2, 4 or 8, by the operand size; o is an address; e is 3 bytes. A capital letter has a ModRM
 * byte first. x is not an instruction. */
static const char operands[] = "mmmmbzxxmmmmbzxx"
                               "mmmmbzxxmmmmbzxx"
                               "mmmmbzxxmmmmbzxx"
                               "mmmmbzxxmmmmbzxx"
                               "xxxxxxxxxxxxxxxx"
                               "................"
                               "xxxmxxxxzZbB...."
                               "bbbbbbbbbbbbbbbb"
                               "BZxBmmmmmmmmmmmm"
                               "..........x....."
                               "oooo....bz......"
                               "bbbbbbbbvvvvvvvv"
                               "BBw.xxBZe.xxxbxx"
                               "mmmmxxx.mmmmmmmm"
                               "bbbbbbbbddxb...."
                               "xxxxx.mm......mm"
                               /* After 0f */
                               "mmmmx.xxxxxxxm.B"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmxxxxmmmmmmmm"
                               "......x.xxxxxxxx"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "BBBBmmm.mmmmmmmm"
                               "dddddddddddddddd"
                               "mmmmmmmmmmmmmmmm"
                               "...mBmmm...mBmmm"
                               "mmmmmmmmmxBmmmmm"
                               "mmBmBBBm........"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmx";

/* Returns the DWARF number of a register in a 3-bit field, which a bit of the REX
 * prefix extends. */
static uint8_t register_of(const struct parts *parts, unsigned field, unsigned rex_bit)
{
    static const uint8_t first[] = {NB_X86_RAX, NB_X86_RCX, NB_X86_RDX, NB_X86_RBX,
                                    NB_X86_RSP, NB_X86_RBP, NB_X86_RSI, NB_X86_RDI};
    return parts->rex & rex_bit ? (uint8_t)(NB_X86_R8 + (field & 7)) : first[field & 7];
}

static int64_t take(struct parts *parts, size_t size)
{
    const uint64_t value = nb_little_endian(parts->next, size);
    parts->next += size;
    return size == 0 || size == 8 ? (int64_t)value
                                  : nb_sign_extend((uint32_t)value, 8 * (unsigned)size);
}

static bool is_prefix(uint8_t byte)
{
    return (byte & 0xf0) == 0x40 || (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 ||
           byte == 0xf0 || (byte & 0xfe) == 0xf2;
}

static void read_prefixes(struct parts *parts)
{
    for (int left = LONGEST_INSTRUCTION; left > 0 && is_prefix(*parts->next); left--) {
        const uint8_t byte = *parts->next++;
        parts->rex = (byte & 0xf0) == 0x40 ? byte : 0;
        parts->is_16_bits |= byte == 0x66;
        parts->has_segment |= (byte & 0xfe) == 0x64;
    }
}

/* Returns the opcode's character, as in `operands`. */
static char read_opcode(struct parts *parts)
{
    const uint8_t first = *parts->next++;
    const uint8_t second = *parts->next;
    unsigned table = 1;
    size_t more_bytes = 0; /* before the opcode itself */
    if (first == 0xc5) {
        more_bytes = 1;
    } else if (first == 0xc4 || (first == 0x8f && second & 0x18)) {
        table = second & 0x1f;
        more_bytes = 2;
    } else if (first == 0x62) {
        table = second & 7;
        more_bytes = 3;
    } else if (first == 0x0f && (second == 0x38 || second == 0x3a)) {
        table = second == 0x38 ? 2 : 3;
        more_bytes = 1;
    } else {
        parts->opcode = first == 0x0f ? ESCAPED + *parts->next++ : first;
        return operands[parts->opcode];
    }
    parts->opcode = VECTOR;
    parts->next += more_bytes + 1;
    if (table == 1)
        return operands[ESCAPED + parts->next[-1]];
    return table == 3 || table == 8 ? 'B' : 'm';
}

static void read_modrm(struct parts *parts)
{
    const uint8_t modrm = *parts->next++;
    const unsigned mode = modrm >> 6;
    const bool has_sib = mode != 3 && (modrm & 7) == 4;
    const uint8_t last = has_sib ? *parts->next++ : modrm;
    const bool has_no_base = mode == 0 && (last & 7) == 5;
    const bool has_index = has_sib && register_of(parts, last >> 3, 2) != NB_X86_RSP;
    parts->extension = modrm >> 3 & 7;
    parts->reg = register_of(parts, parts->extension, 4);
    parts->is_memory = mode != 3;
    parts->is_relative = has_no_base && !has_sib;
    parts->base =
        has_no_base || has_index || parts->has_segment ? NO_BASE : register_of(parts, last, 1);
    parts->displacement = (int32_t)take(parts, mode == 1 ? 1 : mode == 2 || has_no_base ? 4 : 0);
}

static bool is_64_bits(const struct parts *parts)
{
    return parts->rex & 8;
}

static size_t immediate_size(const struct parts *parts, char form)
{
    if ((parts->opcode == 0xf6 || parts->opcode == 0xf7) && parts->extension < 2) /* test */
        form = parts->opcode & 1 ? 'z' : 'b';
    const size_t usual = parts->is_16_bits && !is_64_bits(parts) ? 2 : 4;
    switch (form | 0x20) { /* in lower case */
    case 'b':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'd':
        return 4;
    case 'z':
        return usual;
    case 'v':
        return is_64_bits(parts) ? 8 : usual;
    case 'o':
        return 8;
    default:
        return 0;
    }
}

/* ---- Effects ---- */

static void push(struct nb_instruction *insn, uint8_t number)
{
    nb_op_transfer(insn, number);
    nb_op_address(insn, true, NB_X86_RSP, -8, true, true);
}

static void pop(struct nb_instruction *insn, uint8_t number)
{
    nb_op_transfer(insn, number);
    nb_op_address(insn, false, NB_X86_RSP, 8, false, number != NB_X86_RSP);
}

static void leave_function(struct nb_instruction *insn)
{
    pop(insn, NB_X86_RIP);
    nb_op_jump_via(insn, NB_X86_RIP);
}

static void clobber_other(struct nb_instruction *insn, const struct parts *parts)
{
    insn->clobbers = parts->is_memory ? 0 : 1U << (parts->base % NB_REGISTER_COUNT);
}

/* The opcodes 01, 03, 09, 0b and so on up to 3b: add, or, adc, sbb, and, sub, xor and cmp. */
static void combine(struct nb_instruction *insn, const struct parts *parts)
{
    const unsigned op = parts->opcode >> 3;
    const uint8_t to = parts->opcode & 2 ? parts->reg : parts->base;
    const uint8_t other = parts->opcode & 2 ? parts->base : parts->reg;
    if (op == 7 || (parts->is_memory && !(parts->opcode & 2)))
        return;
    if (!parts->is_memory && op == 6 && to == other)
        nb_op_set(insn, to, NB_BASE_ZERO, 0);
    else
        insn->clobbers = 1U << (to % NB_REGISTER_COUNT);
}

static void combine_immediate(struct nb_instruction *insn, const struct parts *parts)
{
    const uint32_t amount = (uint32_t)parts->immediate;
    if (!parts->is_memory && is_64_bits(parts) && (parts->extension == 0 || parts->extension == 5))
        nb_op_set(insn, parts->base, parts->base,
                  (int32_t)(parts->extension ? 0 - amount : amount));
    else if (parts->extension != 7)
        clobber_other(insn, parts);
}

/* mov, either way, and lea. */
static void move(struct nb_instruction *insn, const struct parts *parts)
{
    const bool is_store = parts->opcode == 0x89;
    if (!is_64_bits(parts) || parts->base == NO_BASE) {
        if (is_store)
            clobber_other(insn, parts);
        else
            insn->clobbers = 1U << parts->reg;
    } else if (parts->is_memory && parts->opcode != 0x8d) {
        nb_op_transfer(insn, parts->reg);
        nb_op_address(insn, is_store, parts->base, parts->displacement, true, false);
    } else {
        nb_op_set(insn, is_store ? parts->base : parts->reg, is_store ? parts->reg : parts->base,
                  parts->displacement);
    }
}

/* The opcode ff. A jump through a fixed pointer is a tail call, which is as good as a return. */
static void decode_indirect(struct nb_instruction *insn, const struct parts *parts)
{
    if (parts->extension < 2)
        clobber_other(insn, parts);
    else if (parts->extension == 2)
        insn->flow = NB_FLOW_CALL;
    else if (parts->extension == 4 && parts->is_relative)
        leave_function(insn);
    else if (parts->extension == 4)
        insn->flow = NB_FLOW_SWITCH;
    else if (parts->extension == 6)
        push(insn, NO_BASE);
    else
        insn->flow = NB_FLOW_STOP;
}

/* Decodes the opcodes that come in runs. False for any other. */
static bool decode_run(struct nb_instruction *insn, const struct parts *parts, uint64_t next)
{
    const unsigned opcode = parts->opcode;
    const uint8_t named = register_of(parts, opcode, 1);
    if (opcode < 0x40 && (opcode & 5) == 1)
        combine(insn, parts);
    else if (opcode >> 3 == 0x50 >> 3)
        push(insn, named);
    else if (opcode >> 3 == 0x58 >> 3)
        pop(insn, named);
    else if (opcode >> 4 == 0x7 || opcode >> 4 == (ESCAPED + 0x80) >> 4 || opcode >> 2 == 0xe0 >> 2)
        nb_op_jump(insn, next, (int32_t)parts->immediate, true);
    else if (opcode == 0xb0 ||
             opcode >> 3 == 0xb8 >> 3) /* musl puts a system call's number in al */
        nb_op_set(insn, named,
                  parts->immediate == (int32_t)parts->immediate ? NB_BASE_ZERO : NO_BASE,
                  (int32_t)parts->immediate);
    else if (opcode >> 4 == (ESCAPED + 0x40) >> 4) /* cmov */
        insn->clobbers = 1U << parts->reg;
    else
        return false;
    return true;
}

static void decode_single(struct nb_instruction *insn, const struct parts *parts, uint64_t next)
{
    switch (parts->opcode) {
    case 0x68:
    case 0x6a:
    case 0x9c:
        push(insn, NO_BASE);
        break;
    case 0x8f:
    case 0x9d:
        pop(insn, NO_BASE);
        break;
    case 0x81:
    case 0x83:
        combine_immediate(insn, parts);
        break;
    case 0x89:
    case 0x8b:
    case 0x8d:
        move(insn, parts);
        break;
    case 0x87: /* xchg */
        clobber_other(insn, parts);
        insn->clobbers |= 1U << parts->reg;
        break;
    case 0x90:
    case ESCAPED + 0x1f:
        insn->is_padding = true;
        break;
    case 0xc2: /* the caller counts the arguments that this pops as part of its own frame */
    case 0xc3:
        leave_function(insn);
        break;
    case 0xc7:
        if (!parts->is_memory && parts->extension == 0)
            nb_op_set(insn, parts->base, NB_BASE_ZERO, (int32_t)parts->immediate);
        break;
    case 0xc8: /* enter */
        insn->clobbers = 1U << NB_X86_RSP | 1U << NB_X86_RBP;
        break;
    case 0xc9: /* leave */
        nb_op_transfer(insn, NB_X86_RBP);
        nb_op_address(insn, false, NB_X86_RBP, 0, true, false);
        nb_op_set(insn, NB_X86_RSP, NB_X86_RBP, 8);
        break;
    case 0xe8:
        nb_op_call(insn, next, (int32_t)parts->immediate);
        break;
    case 0xe9:
    case 0xeb:
        nb_op_jump(insn, next, (int32_t)parts->immediate, false);
        break;
    case 0xff:
        decode_indirect(insn, parts);
        break;
    case ESCAPED + 0x05:
        insn->flow = NB_FLOW_SYSTEM_CALL;
        break;
    default:
        break;
    }
}

struct nb_instruction nb_decode_x86_64(const uint8_t *code, uint64_t address)
{
    uint8_t bytes[2 * NB_DECODE_BYTES] = {
        0}; /* room to read past an instruction that is too long */
    memcpy(bytes, code, NB_DECODE_BYTES);
    struct parts parts = {.next = bytes};
    read_prefixes(&parts);
    const char form = read_opcode(&parts);
    if (form == 'm' || form == 'B' || form == 'Z')
        read_modrm(&parts);
    parts.immediate = take(&parts, immediate_size(&parts, form));

    struct nb_instruction insn = {.size = (uint8_t)(parts.next - bytes)};
    if (form == 'x' || insn.size > LONGEST_INSTRUCTION || nb_half_at(code) == 0) {
        insn.size = nb_half_at(code) == 0x0b0f ? 2 : 1; /* ud2 */
        insn.flow = NB_FLOW_STOP;
    } else if (!decode_run(&insn, &parts, address + insn.size)) {
        decode_single(&insn, &parts, address + insn.size);
    }
    return insn;
}
