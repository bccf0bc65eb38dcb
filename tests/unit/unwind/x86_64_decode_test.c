/* The decoder for x86-64, against objdump. */
#include "unit.h"
#include "unwind/analysis/code_reader.h"

#include <inttypes.h>

static enum nb_flow flow_of(const char *text)
{
    static const struct {
        const char *start;
        enum nb_flow flow;
    } flows[] = {{"call", NB_FLOW_CALL},         {"ret", NB_FLOW_INDIRECT},
                 {"repz ret", NB_FLOW_INDIRECT}, {"j", NB_FLOW_JUMP},
                 {"loop", NB_FLOW_JUMP},         {"syscall", NB_FLOW_SYSTEM_CALL}};
    if (strstr(text, "jmp") && strstr(text, " *"))
        return strstr(text, "(%rip)") ? NB_FLOW_INDIRECT : NB_FLOW_SWITCH;
    for (size_t i = 0; i < NB_COUNT(flows); i++) {
        if (strncmp(text, flows[i].start, strlen(flows[i].start)) == 0)
            return flows[i].flow;
    }
    return strstr(text, "call ") ? NB_FLOW_CALL : NB_FLOW_NEXT; /* after prefixes */
}

/* "  26380:\t48 83 ec 08 \tsub    $0x8,%rsp". Returns whether the line is an instruction. */
static bool check_line(char *line)
{
    char *rest;
    uint8_t code[NB_DECODE_BYTES] = {0};
    size_t size = 0;
    const uint64_t address = strtoull(line, &rest, 16);
    char *text = strncmp(rest, ":\t", 2) == 0 ? strchr(rest + 2, '\t') : NULL;
    if (!text)
        return false;
    text++;
    for (rest += 2; *rest != ' ' && *rest != '\t'; rest += 3)
        code[size++] = (uint8_t)strtoul(rest, NULL, 16);

    const struct nb_instruction insn = nb_arch_x86_64.isa->decode(code, address);
    if (strncmp(text, "hlt", 3) == 0 || strncmp(text, "ud2", 3) == 0 ||
        strncmp(text, "int3", 4) == 0)
        assert_int_equal(insn.flow, NB_FLOW_STOP);
    else if (code[0] != 0x9b &&
             (insn.size != size || insn.flow != flow_of(text))) /* fwait is listed with the next */
        fail_msg("%" PRIx64 ": size %d and flow %d for %s", address, insn.size, insn.flow, text);
    if (insn.target != 0)
        assert_int_equal(insn.target,
                         strtoull(text + strcspn(text, "<") - 1 -
                                      (size_t)snprintf(NULL, 0, "%" PRIx64, insn.target),
                                  NULL, 16));
    return true;
}

static void check_file(const char *path)
{
    char line[4096];
    size_t count = 0;
    snprintf(line, sizeof(line), "objdump -dw -j .text '%s'", path);
    FILE *reader = popen(line, "r");
    while (fgets(line, sizeof(line), reader))
        count += check_line(line);
    assert_int_equal(pclose(reader), 0);
    assert_true(count > 50000);
}

/* Between them they have x87, SSE, AVX2 and AVX-512 code. */
TEST(every_instruction_of_the_c_library)
{
    check_file("/lib/x86_64-linux-gnu/libc.so.6");
    check_file("/lib/x86_64-linux-gnu/libm.so.6");
}

static size_t read_code(const void *code, uint64_t offset, void *buffer, size_t size)
{
    size = offset < 16 ? NB_MIN(size, 16 - (size_t)offset) : 0;
    memcpy(buffer, (const char *)code + NB_MIN(offset, 16), size);
    return size;
}

static bool ends_in_call(const char *bytes, size_t size)
{
    char code[16];
    memcpy((char *)memset(code, 0x90, sizeof(code)) + sizeof(code) - size, bytes, size);
    const struct nb_elf elf = {.source = &(struct nb_source){read_code, code},
                               .code = {{0x1000, 0, sizeof(code)}}};
    struct nb_cached_file file = {&(struct nb_block_cache){&(struct nb_block){0}, 1}, &elf, 1};
    struct nb_code_reader reader = {&nb_arch_x86_64, .file = &file};
    return nb_code_reader_decode_before(&reader, 0x1000 + sizeof(code), NB_FLOW_CALL).size > 0;
}

TEST(calls_of_every_length)
{
    assert_true(ends_in_call("\xe8\1\2\3\4", 5));
    assert_true(ends_in_call("\xff\xd0", 2));             /* *%rax */
    assert_true(ends_in_call("\xff\x50\x10", 3));         /* *16(%rax) */
    assert_true(ends_in_call("\xff\x54\x24\x08", 4));     /* *8(%rsp) */
    assert_true(ends_in_call("\xff\x15\1\2\3\4", 6));     /* *slot(%rip) */
    assert_true(ends_in_call("\xff\x14\xc5\1\2\3\4", 7)); /* *table(,%rax,8) */
    assert_false(ends_in_call("\xff\xe0", 2));            /* jmp *%rax */
    assert_false(ends_in_call("\xff\xd0\x90", 3));
}

RUN(T(every_instruction_of_the_c_library), T(calls_of_every_length))
