/* Stacks that no compiler's unwind tables describe: odd_stacks MILLISECONDS SHAPE...
 * Each shape is a function that main calls. It is for x86-64, aarch64, Thumb-2 and riscv64. */
#include "burn.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define ROUNDS 300000

static long ms;

KEEP static void leaf(void)
{
    burn(ms);
}

/* ---- Assembly. Each function counts its argument down. ---- */

#if defined(__x86_64__)
#define LOOP "1: sub $1, %rdi; jnz 1b\n"
#define FRAMELESS LOOP "ret"
#define FRAMED "push %r15; push %r14; sub $72, %rsp\n" LOOP "add $72, %rsp; pop %r14; pop %r15; ret"
#define REALIGNED                                                                                  \
    "mov %rsp, %rdx; sub $99, %rsp; and $-32, %rsp; mov %rdx, 16(%rsp); xor %edx, %edx\n" LOOP     \
    "mov 16(%rsp), %rsp; ret"
#define IN_SCRATCH                                                                                 \
    ".cfi_startproc; lea 8(%rsp), %r11; .cfi_def_cfa %r11, 0; and $-128, %rsp; call described\n"   \
    "lea -8(%r11), %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc"
#elif defined(__aarch64__)
#define LOOP "1: subs x0, x0, #1; b.ne 1b\n"
#define FRAMELESS LOOP "ret"
#define FRAMED "stp x21, x30, [sp, #-80]!; mov x30, #0\n" LOOP "ldp x21, x30, [sp], #80; ret"
#define REALIGNED                                                                                  \
    "stp x21, x30, [sp, #-16]!; mov x9, sp; sub x10, sp, #99; and sp, x10, #-32; str x9, [sp, "    \
    "#16]\n"                                                                                       \
    "mov x9, #0; mov x30, #0\n" LOOP "ldr x9, [sp, #16]; mov sp, x9; ldp x21, x30, [sp], #16; ret"
#define IN_SCRATCH                                                                                 \
    ".cfi_startproc; str x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset 30, -16; mov x9, "  \
    "sp\n"                                                                                         \
    ".cfi_def_cfa_register 9; and sp, x9, #-128; bl described; mov sp, x9; ldr x30, [sp], #16; "   \
    "ret\n"                                                                                        \
    ".cfi_endproc"
#elif defined(__arm__)
#define LOOP "1: subs r0, #1; bne 1b\n"
#define FRAMELESS LOOP "bx lr"
#define FRAMED "push {r4, lr}; sub sp, #72; mov lr, #0\n" LOOP "add sp, #72; pop {r4, pc}"
#define REALIGNED                                                                                  \
    "push {r4, lr}; mov r3, sp; sub r2, sp, #99; bic r2, #31; mov sp, r2; str r3, [sp, #16]\n"     \
    "mov r3, #0; mov lr, #0; 1: subs r0, #1; ite ne; movne r1, #0; ldreq sp, [sp, #16]; bne 1b\n"  \
    "pop {r4, pc}"
#define IN_SCRATCH                                                                                 \
    "push {r9, lr}; mov r9, sp; bic r2, r9, #127; mov sp, r2; bl described; mov sp, r9; pop {r9, " \
    "pc}"
#else
#define LOOP "1: addi a0, a0, -1; bnez a0, 1b\n"
#define FRAMELESS LOOP "ret"
#define FRAMED                                                                                     \
    "addi sp, sp, -80; sd ra, 8(sp); li ra, 0\n" LOOP "ld ra, 8(sp); addi sp, sp, 80; ret"
#define REALIGNED                                                                                  \
    "addi sp, sp, -16; sd ra, 8(sp); mv t2, sp; addi sp, sp, -96; andi sp, sp, -32; sd t2, "       \
    "16(sp)\n"                                                                                     \
    "li t2, 0; li ra, 0\n" LOOP "ld sp, 16(sp); ld ra, 8(sp); addi sp, sp, 16; ret"
#define IN_SCRATCH                                                                                 \
    ".cfi_startproc; addi sp, sp, -16; .cfi_def_cfa_offset 16; sd ra, 8(sp); .cfi_offset 1, -8\n"  \
    "mv t2, sp; .cfi_def_cfa_register 7; andi sp, sp, -128; jal described; mv sp, t2; ld ra, "     \
    "8(sp)\n"                                                                                      \
    "addi sp, sp, 16; ret; .cfi_endproc"
#endif

#ifdef __arm__
#define MODE ".syntax unified; .thumb; .thumb_func\n"
#else
#define MODE ""
#endif

/* The symbol has no size, as often in assembly. */
#define ASSEMBLY(name, code)                                                                       \
    void name(long rounds);                                                                        \
    __asm__(".pushsection .text; .p2align 4; .globl " #name "\n" MODE #name ":\n" code             \
            "\n.popsection")

ASSEMBLY(frameless, FRAMELESS "\n.globl frameless_end; frameless_end:");
ASSEMBLY(framed, FRAMED "\n.globl framed_end; framed_end:");
ASSEMBLY(realigned, REALIGNED);
ASSEMBLY(described, ".cfi_startproc\n" FRAMELESS "\n.cfi_endproc");
ASSEMBLY(in_scratch, IN_SCRATCH);

#ifdef __x86_64__
/* CFA = *(rsp - 24) + 8, and then *(rsp + 8 * rsi) + 8. */
ASSEMBLY(in_red_zone, ".cfi_startproc; mov %rsp, %rdx; and $-256, %rsp; mov %rdx, -24(%rsp)\n"
                      ".cfi_escape 0x0f, 5, 0x77, 0x68, 0x06, 0x23, 8\n" LOOP
                      "mov -24(%rsp), %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc");
ASSEMBLY(indexed,
         ".cfi_startproc; mov $5, %esi; mov %rsp, %rdx; sub $64, %rsp; mov %rdx, (%rsp, %rsi, 8)\n"
         ".cfi_escape 0x0f, 10, 0x77, 0, 0x74, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8\n" LOOP
         "mov (%rsp, %rsi, 8), %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc");
ASSEMBLY(misdescribed, ".cfi_startproc; push %rbp; push $0; xor %ebp, %ebp\n" LOOP
                       "pop %rax; pop %rbp; ret; .cfi_endproc");
ASSEMBLY(pushes_return, "pop %r8\n" LOOP "push %r8; ret; .size pushes_return, . - pushes_return");
ASSEMBLY(tests_last, "jmp 2f; .p2align 4; 1: sub $1, %rdi; 2: test %rdi, %rdi; jnz 1b; ret");
#endif

KEEP static void assembly(void)
{
    FOR_MS(ms)
    {
        frameless(ROUNDS);
        framed(ROUNDS);
        realigned(ROUNDS);
        in_scratch(ROUNDS);
#ifdef __x86_64__
        in_red_zone(ROUNDS);
        indexed(ROUNDS);
        misdescribed(ROUNDS);
        pushes_return(ROUNDS);
        tests_last(ROUNDS);
#endif
    }
}

/* ---- Generated code ---- */

extern const char framed_end[], frameless_end[];

static void write_perf_map(const char *code)
{
    char path[32];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *file = fopen(path, "w");
    if (file) {
        fprintf(file, "%lx 100 copy of framed\n", (unsigned long)code);
        fclose(file);
    }
}

typedef void counter(long rounds);

static char *map_code(int sharing)
{
    return mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, sharing | MAP_ANONYMOUS, -1, 0);
}

static counter *copy_code(char *code, counter *function, const char *end)
{
    const size_t thumb_bit = (size_t)function % 2 && sizeof(long) == 4;
    const char *original = (const char *)function - thumb_bit;
    memcpy(code, original, (size_t)(end - original));
    __builtin___clear_cache(code, code + 4096);
    return (counter *)(code + thumb_bit);
}

/* The code keeps no frame pointer. */
KEEP static void run_copy(counter *copy)
{
    FOR_MS(ms)
    {
        copy(ROUNDS);
    }
}

KEEP static void private_code(void)
{
    char *code = map_code(MAP_PRIVATE);
    run_copy(copy_code(code, framed, framed_end));
    write_perf_map(code);
}

KEEP static void shared_code(void)
{
    char *code = map_code(MAP_SHARED);
    run_copy(copy_code(code, framed, framed_end));
    write_perf_map(code);
}

/* By the time that a sample is read, its code has often been replaced, or is gone. */
KEEP static void changing_code(void)
{
    char *code = map_code(MAP_PRIVATE);
    for (int round = 0; round < 5; round++) {
        run_copy(copy_code(code, framed, framed_end));
        run_copy(copy_code(code, frameless, frameless_end));
    }
    munmap(code, 4096);
}

/* ---- Other stacks ---- */

static _Alignas(16) char other_stack[128 * 1024];

KEEP static void handler(int signal_number)
{
    (void)signal_number;
    leaf();
}

KEEP static void alternate_stack(void)
{
    sigaltstack(&(stack_t){other_stack, 0, sizeof(other_stack)}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    kill(getpid(), SIGUSR2);
}

KEEP static void in_fiber(void)
{
    leaf();
}

KEEP static void fiber(void)
{
    static ucontext_t own;
    static ucontext_t other;
    getcontext(&other);
    other.uc_stack = (stack_t){other_stack, 0, sizeof(other_stack)};
    other.uc_link = &own;
    makecontext(&other, in_fiber, 0);
    swapcontext(&own, &other);
}

/* ---- Pages that are never touched ---- */

KEEP static void nap(void)
{
    for (long left = ms; left > 0; left -= 10)
        usleep(10000);
}

KEEP static void with_buffer(void (*work)(void))
{
    char buffer[40000];
    __asm__ volatile("" : : "r"(buffer));
    work();
}

KEEP static void hole(void)
{
    with_buffer(leaf);
}

/* Its caller can be found only from the frame pointer. */
KEEP static void hole_of_any_size(void)
{
    static volatile size_t size = 30000;
    char buffer[size];
    __asm__ volatile("" : : "r"(buffer));
    leaf();
}

KEEP static void hole_in_wait(void)
{
    with_buffer(nap);
}

/* ---- Under the allocator's probes ---- */

KEEP static void allocating(void)
{
    FOR_MS(ms)
    {
        for (size_t size = 1; size < 99; size++) {
            void *volatile memory = malloc(size);
            memory = realloc(memory, 9 * size);
            free(memory);
            memory = calloc(size, 3);
            free(memory);
        }
    }
}

#define SHAPE(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }

int main(int argc, char *argv[])
{
    static const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {
        SHAPE(assembly),   SHAPE(private_code), SHAPE(shared_code),  SHAPE(alternate_stack),
        SHAPE(fiber),      SHAPE(hole),         SHAPE(hole_in_wait), SHAPE(hole_of_any_size),
        SHAPE(allocating), SHAPE(changing_code)};
    ms = number(argv[1]);
    for (int word = 2; word < argc; word++) {
        for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++) {
            if (strcmp(argv[word], shapes[i].name) == 0)
                shapes[i].run();
        }
    }
    return 0;
}
