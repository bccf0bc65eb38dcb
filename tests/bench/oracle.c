/* A library to preload into any program. At each tick of a timer, it unwinds the interrupted stack
 * three times: with libgcc's unwinder, which is the oracle; with ours; and with ours, denied all
 * unwind tables. After $ORACLE_SECONDS of CPU time it prints the counts to descriptor 3, and ends
 * the program. */
#include "elf/describe.h"
#include "unwind/unwind.h"

#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#define FILE_LIMIT 64
#define TICK_US 500

extern void *__libc_stack_end; /* NOLINT(bugprone-reserved-identifier) */

struct trial {
    struct nb_rule_cache rules;
    struct nb_elf files[FILE_LIMIT];
    unsigned long whole, frames, wrong;
};

static struct trial trials[2];
static uint64_t biases[FILE_LIMIT];
static uint16_t file_count;
static unsigned long samples;
static clock_t end_time;

static int add_file(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size, (void)context;
    struct nb_elf *elf = &trials[0].files[file_count];
    if (!nb_elf_read(open(object->dlpi_name[0] ? object->dlpi_name : "/proc/self/exe", O_RDONLY),
                     elf))
        return 0;
    struct nb_elf *bare = memcpy(&trials[1].files[file_count], elf, sizeof(*elf));
    bare->eh_frame.size = bare->debug_frame.size = bare->exidx.size = 0;
    biases[file_count++] = object->dlpi_addr;
    return file_count == FILE_LIMIT;
}

static bool locate(void *context, uint64_t address, struct nb_resolved_address *place)
{
    const struct trial *trial = context;
    for (uint16_t id = 0; id < file_count; id++) {
        if (nb_elf_segment_at(&trial->files[id], address - biases[id])) {
            *place =
                (struct nb_resolved_address){{address - biases[id], 0, id, .kind = NB_FRAME_ELF},
                                             &trial->files[id],
                                             id + 1U,
                                             false};
            return true;
        }
    }
    return false;
}

struct truth {
    uint64_t interrupted_pc;
    uint64_t pcs[NB_USER_FRAME_LIMIT];
    size_t count;
};

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *context)
{
    struct truth *truth = context;
    const uint64_t pc = _Unwind_GetIP(frame);
    if (pc != 0 && (truth->count > 0 || pc == truth->interrupted_pc))
        truth->pcs[truth->count++] = pc;
    return truth->count < NB_USER_FRAME_LIMIT ? _URC_NO_REASON : _URC_NORMAL_STOP;
}

static struct nb_registers registers_of(const mcontext_t *saved)
{
    struct nb_registers registers = {.known = UINT32_MAX};
#ifdef __x86_64__
    for (size_t i = 0; i < 16; i++)
        registers.value[i] = (uint64_t)saved->gregs[nb_arch_x86_64.isa->saved_indexes[i]];
    registers.pc = (uint64_t)saved->gregs[REG_RIP];
#else
    memcpy(registers.value, saved->regs, sizeof(saved->regs));
    registers.value[31] = saved->sp;
    registers.pc = saved->pc;
#endif
    return registers;
}

/* A frame is right if it and its callee are next to each other in the truth, so a lost caller
 * counts. */
static void judge(struct trial *trial, const struct nb_stack_capture *capture,
                  const struct truth *truth)
{
    struct nb_frame frames[NB_USER_FRAME_LIMIT];
    size_t count;
    trial->whole +=
        nb_unwind(&trial->rules, capture, (struct nb_address_space){locate, trial, NULL, NULL},
                  frames, &count, &(struct nb_stack_extent){0}) == NB_UNWIND_WHOLE;
    for (size_t i = 1; i < count; i++) {
        const uint64_t callee = frames[i - 1].address + biases[frames[i - 1].file];
        const uint64_t caller = frames[i].address + biases[frames[i].file];
        bool is_right = false;
        for (size_t j = 1; j < truth->count; j++)
            is_right |= truth->pcs[j - 1] - callee <= 1 && truth->pcs[j] - caller <= 1;
        trial->frames++;
        trial->wrong += !is_right;
    }
}

static void on_tick(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    struct nb_stack_capture capture = {&NB_ARCH_NATIVE,
                                       registers_of(&((ucontext_t *)context)->uc_mcontext),
                                       .signature_bits = nb_arch_signature_bits()};
    const uint64_t sp = capture.registers.value[NB_ARCH_NATIVE.sp];
    struct truth truth = {.interrupted_pc = capture.registers.pc};
    struct nb_resolved_address place;
    capture.stack = (const uint8_t *)sp;
    capture.stack_size = (size_t)((const uint8_t *)__libc_stack_end - capture.stack);
    capture.red_zone = (struct nb_stack_piece){sp - 128, capture.stack - 128, 128};
    _Unwind_Backtrace(note_frame, &truth);

    /* The oracle is believed only if it gets to the program's entry. Our list of files has
     * no vDSO. */
    if (truth.count > 0 && truth.pcs[truth.count - 1] - biases[0] - trials[0].files[0].entry < 64 &&
        locate(trials, truth.pcs[0], &place)) {
        samples++;
        judge(&trials[0], &capture, &truth);
        judge(&trials[1], &capture, &truth);
    }
    if (clock() < end_time) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = TICK_US}, NULL);
        return;
    }
    dprintf(3, "%lu %lu %lu %lu %lu %lu %lu\n", samples, trials[0].whole, trials[0].frames,
            trials[0].wrong, trials[1].whole, trials[1].frames, trials[1].wrong);
    _exit(0);
}

__attribute__((constructor)) static void start(void)
{
    static _Alignas(NB_ARENA_ALIGN) uint8_t memory[2][NB_MIB];
    const char *seconds = getenv("ORACLE_SECONDS");
    for (size_t i = 0; i < NB_COUNT(trials); i++) {
        struct nb_arena arena = nb_arena_over(memory[i], sizeof(memory[i]));
        nb_rule_cache_init(&trials[i].rules, &arena);
    }
    dl_iterate_phdr(add_file, NULL);
    _Unwind_Backtrace(note_frame, &(struct truth){0}); /* its first call takes locks */
    end_time = (seconds ? strtol(seconds, NULL, 10) : 1) * CLOCKS_PER_SEC;
    sigaction(SIGALRM,
              &(struct sigaction){.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = TICK_US}, NULL);
}
