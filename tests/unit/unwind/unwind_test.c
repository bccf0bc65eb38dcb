/* Unwinds a copy of this test's own stack, against the compiler's unwinder. */
#include "elf/describe.h"
#include "unit.h"
#include "unwind/unwind.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <ucontext.h>
#include <unwind.h>

static struct {
    struct nb_stack_capture capture;
    uint8_t stack[256 * NB_KIB];
    uint64_t expected[NB_USER_FRAME_LIMIT];
    size_t depth;
    const struct link_map *objects[8];
    struct nb_elf files[8];
} taken;

static bool locate(void *context, uint64_t address, struct nb_resolved_address *place)
{
    (void)context;
    Dl_info info;
    struct link_map *object;
    if (!dladdr1((void *)address, &info, (void **)&object, RTLD_DL_LINKMAP))
        return false;
    uint16_t file = 0;
    while (taken.objects[file] && taken.objects[file] != object)
        file++;
    if (!taken.objects[file]) {
        const char *path = object->l_name[0] ? object->l_name : "/proc/self/exe";
        taken.objects[file] = object;
        assert_true(nb_elf_read(open(path, O_RDONLY), &taken.files[file]));
    }
    *place = (struct nb_resolved_address){{address - object->l_addr, 0, file, .kind = NB_FRAME_ELF},
                                          &taken.files[file],
                                          file + 1U,
                                          false};
    return true;
}

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *frame, void *context)
{
    (void)context;
    if (_Unwind_GetIP(frame))
        taken.expected[taken.depth++] = _Unwind_GetIP(frame);
    return _URC_NO_REASON;
}

static void take_snapshot(int number)
{
    (void)number;
    ucontext_t context;
    getcontext(&context);
    const greg_t *saved = context.uc_mcontext.gregs;
    const uint64_t sampled[17] = {[1] = saved[REG_RBX],
                                  [6] = saved[REG_RBP],
                                  saved[REG_RSP],
                                  saved[REG_RIP],
                                  [13] = saved[REG_R12]};
    taken.capture = (struct nb_stack_capture){.arch = &nb_arch_x86_64, .stack = taken.stack};
    nb_arch_x86_64.from_perf(sampled, &taken.capture.registers);
    taken.capture.stack_size = (size_t)pread(open("/proc/self/mem", O_RDONLY), taken.stack,
                                             sizeof(taken.stack), saved[REG_RSP]);
    taken.depth = 0;
    _Unwind_Backtrace(note_frame, NULL);
}

static enum nb_unwind_end unwind(struct nb_frame *frames, size_t *count)
{
    static struct nb_rule_cache rules;
    if (!rules.slots) {
        struct nb_arena arena = test_arena(24 * NB_KIB);
        nb_rule_cache_init(&rules, &arena);
    }
    return nb_unwind(&rules, &taken.capture, (struct nb_address_space){.locate = locate}, frames,
                     count, &(struct nb_stack_extent){0});
}

/* The leaf is at another instruction of the same function, and callers are a byte early. */
static void check_frames(const struct nb_frame *frames, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        uint64_t address = frames[i].address + taken.objects[frames[i].file]->l_addr;
        assert_in_range(address, taken.expected[i] - 1, taken.expected[i]);
    }
}

TEST(through_a_signal_handler_and_libraries)
{
    struct nb_frame frames[NB_USER_FRAME_LIMIT];
    size_t count;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = take_snapshot}, NULL);
    raise(SIGUSR1);
    assert_int_equal(unwind(frames, &count), NB_UNWIND_WHOLE);
    assert_int_equal(count, taken.depth);
    assert_true(count >= 8);
    check_frames(frames, count);
}

TEST(a_copy_cut_anywhere_gives_the_right_frames_and_says_that_it_was_cut)
{
    struct nb_frame frames[NB_USER_FRAME_LIMIT];
    size_t count = 0;
    take_snapshot(0);
    taken.capture.stack_was_cut = true;
    enum nb_unwind_end end = NB_UNWIND_STACK_TOO_DEEP;
    for (taken.capture.stack_size = 0; end == NB_UNWIND_STACK_TOO_DEEP;
         taken.capture.stack_size += 4) {
        assert_true(count < taken.depth && taken.capture.stack_size < sizeof(taken.stack));
        end = unwind(frames, &count);
        check_frames(frames, count);
    }
    assert_int_equal(end, NB_UNWIND_WHOLE);
    assert_int_equal(count, taken.depth);
}

RUN(T(through_a_signal_handler_and_libraries),
    T(a_copy_cut_anywhere_gives_the_right_frames_and_says_that_it_was_cut))
