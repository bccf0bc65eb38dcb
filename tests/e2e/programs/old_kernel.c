/* Runs a command as Linux 4.9 would, as far as a seccomp filter can: newer system calls are
 * missing, and older ones refuse what they have learnt since. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LAST_CAPABILITY 37  /* CAP_AUDIT_READ */
#define LAST_RANDOM_FLAGS 3 /* GRND_NONBLOCK and GRND_RANDOM */
#define LAST_ADVICE 17      /* MADV_DODUMP */

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL(cause) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (cause))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define SKIP_UNLESS(test, value, count) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, count)

/* Five steps, of which the last two end the filter. */
#define LIMIT(call, argument, last)                                                                \
    SKIP_UNLESS(BPF_JEQ, call, 4), LOAD(args[argument]), SKIP_UNLESS(BPF_JGT, last, 1),            \
        FAIL(EINVAL), ALLOW

int main(int argc, char *argv[])
{
    struct sock_filter steps[] = {
        LOAD(nr),
        SKIP_UNLESS(BPF_JGT, SYS_pkey_free, 1), /* the newest system call of 4.9 */
        FAIL(ENOSYS),
        SKIP_UNLESS(BPF_JEQ, SYS_bpf, 1),
        FAIL(EINVAL),
        LIMIT(SYS_getrandom, 2, LAST_RANDOM_FLAGS),
        LIMIT(SYS_madvise, 2, LAST_ADVICE),
        SKIP_UNLESS(BPF_JEQ, SYS_prctl, 5),
        LOAD(args[0]),
        SKIP_UNLESS(BPF_JEQ, PR_CAPBSET_READ, 3),
        LOAD(args[1]),
        SKIP_UNLESS(BPF_JGT, LAST_CAPABILITY, 1),
        FAIL(EINVAL),
        ALLOW,
    };
    const struct sock_fprog filter = {sizeof(steps) / sizeof(*steps), steps};
    if (argc > 1 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execvp(argv[1], argv + 1);
    perror("old_kernel");
    return 1;
}
