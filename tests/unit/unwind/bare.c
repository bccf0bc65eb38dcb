/* Stands in for the C library under graph.c, so that a recording is short and always the same.
 * It runs the graph from main, and before that takes a signal. */
#include <asm/unistd.h>

int main(int argc, char *argv[]);

#define STRING(text) #text
#define NUMBER(macro) STRING(macro)

#if defined(__aarch64__)
#define SYSTEM_CALL(number) "mov x8, #" NUMBER(number) "\n svc #0\n"
#define START "mov x29, #0\n mov x30, #0\n bl start\n"
#define JUMP "b"
#elif defined(__arm__)
#define SYSTEM_CALL(number) "mov r7, #" NUMBER(number) "\n svc #0\n"
#define START "bl start\n"
#define JUMP "b"
#else
#define SYSTEM_CALL(number) "li a7, " NUMBER(number) "\n ecall\n"
#define START "jal start\n"
#define JUMP "j"
#endif

#ifdef __thumb__
#define MODE ".syntax unified\n.thumb\n"
#else
#define MODE ""
#endif
#define FUNCTION(name, code)                                                                       \
    ".pushsection .text.bare, \"ax\"\n" MODE ".global " #name "\n.type " #name                     \
    ", %function\n" #name ":\n" code ".popsection\n"

__asm__(FUNCTION(_start, START "1: " JUMP " 1b\n"));
__asm__(FUNCTION(_exit, SYSTEM_CALL(__NR_exit_group)));

#ifndef __riscv /* whose kernel takes no restorer, and QEMU's is in no file */
/* QEMU steps over a system call and the next instruction at once. */
#ifdef __arm__
#define RETURN "nop\n nop\n pop {r7, pc}\n"
#define ENTER "push {r7, lr}\n"
#else
#define RETURN "nop\n nop\n ret\n"
#define ENTER ""
#endif

long set_action(long number, const void *action, void *old, long mask_size);
long send_signal(long pid, long number);
long own_pid(void);
void restorer(void);
__asm__(FUNCTION(set_action, ENTER SYSTEM_CALL(__NR_rt_sigaction) RETURN));
__asm__(FUNCTION(send_signal, ENTER SYSTEM_CALL(__NR_kill) RETURN));
__asm__(FUNCTION(own_pid, ENTER SYSTEM_CALL(__NR_getpid) RETURN));
__asm__(FUNCTION(restorer, SYSTEM_CALL(__NR_rt_sigreturn)));

static volatile long handled;

static void handler(int number)
{
    handled = own_pid() + number;
}

static void take_a_signal(void)
{
    static const struct {
        void (*handler)(int);
        unsigned long flags;
        void (*restorer)(void);
        unsigned long long mask;
    } action = {handler, 0x04000004 /* SA_RESTORER | SA_SIGINFO */, restorer, 0};
    const long user_signal = 10;
    set_action(user_signal, &action, 0, sizeof(action.mask));
    send_signal(own_pid(), user_signal);
}
#else
static void take_a_signal(void)
{
}
#endif

/* ARM's unwind tables refer to these. */
char __aeabi_unwind_cpp_pr0[1], __aeabi_unwind_cpp_pr1[1];

__attribute__((used)) static void start(void)
{
    static char *arguments[] = {"graph", "8", 0};
    take_a_signal();
    main(2, arguments);
    __asm__ volatile(""); /* not a tail call */
}
