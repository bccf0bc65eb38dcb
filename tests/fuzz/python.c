/* Any bytes as the frames that a BPF program sent, and as the memory that they point into. */
#include "python/python.h"
#include "collect/mixed_stack.h"
#include "fuzz.h"
#include "python/layouts.h"

#define NATIVE_FRAMES 40

struct input {
    const uint8_t *data;
    size_t size;
    size_t next; /* the offset of the next frame */
};

/* Every address is mapped, to some part of the input. */
static size_t read_memory(const void *context, uint64_t address, void *buffer, size_t size)
{
    const struct input *input = context;
    const size_t start = (size_t)(address % input->size);
    size = NB_MIN(size, input->size - start);
    memcpy(buffer, input->data + start, size);
    return size;
}

/* A frame is its status, its size, and then its bytes. */
static bool next_frame(void *context, struct nb_raw_frame *frame)
{
    struct input *input = context;
    if (input->next + 2 > input->size)
        return false;
    const uint8_t *start = input->data + input->next;
    const size_t size = NB_MIN(start[1], input->size - input->next - 2);
    *frame = (struct nb_raw_frame){{.status = start[0] % 4}, nb_cursor_over(start + 2, size)};
    input->next += 2 + size;
    return true;
}

static void read_each_frame(const struct nb_runtime *runtime, struct input input)
{
    const struct nb_source memory = {read_memory, &input};
    struct nb_interpreted_frame frame;
    for (struct nb_raw_frame raw;
         next_frame(&input, &raw) && nb_python.read_frame(raw.body, &frame);) {
        if (frame.has_names || nb_python.find_names(runtime, raw.body, memory, &frame))
            assert(strlen(frame.name) < NB_NAME_SIZE && strlen(frame.path) < NB_NAME_SIZE);
        nb_python.find_line(runtime, raw.body, memory);
    }
}

/* Whatever is sent, the native frames stay in their order. */
static void mix(const struct nb_interpreted_process *process, struct input input)
{
    static _Alignas(NB_ARENA_ALIGN) uint8_t memory[32 * NB_KIB];
    static struct nb_frame_cache cache;
    static struct nb_executable binary;
    struct nb_arena arena = nb_arena_over(memset(memory, 0, sizeof(memory)), sizeof(memory));
    struct nb_window window;
    struct nb_frame frames[NB_USER_FRAME_LIMIT];
    uint64_t stack_pointers[NATIVE_FRAMES] = {0};
    memset(&cache, 0, sizeof(cache));
    nb_window_init(&window, &arena, true);
    nb_window_start(&window, 0);
    struct nb_native_stack stack = {frames, input.data[1] % NATIVE_FRAMES, NB_COUNT(frames),
                                    stack_pointers, input.data[1] > 127};
    const size_t count = stack.count;
    for (uint32_t i = 0; i < count; i++) {
        frames[i] = (struct nb_frame){input.data[i % input.size] % 2, i, .kind = NB_FRAME_ELF};
        stack_pointers[i] = UINT64_C(8) * i;
    }
    const struct nb_raw_sample sample = {.frames = {next_frame, &input}};
    nb_mix_stack(&(struct nb_mixing){process, &(struct nb_executables){.entries = &binary}, &sample,
                                     &window, &cache, false, false},
                 &stack);

    uint32_t native = 0;
    for (size_t i = 0; i < stack.count; i++) {
        assert(frames[i].kind != NB_FRAME_ELF || frames[i].function_offset == native);
        native += frames[i].kind == NB_FRAME_ELF;
    }
    assert(native == count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    const struct nb_python_layout layout =
        nb_python_versions[data[0] % nb_python_version_count].layout;
    const struct nb_interpreted_process process = {
        .runtime = {&nb_python, .loop_size = 1, .calls_loop_for_each_frame = layout.minor <= 10,
                    .for_kernel.python.layout = layout}};
    read_each_frame(&process.runtime, (struct input){data, size, 2});
    mix(&process, (struct input){data, size, 2});
    return 0;
}
