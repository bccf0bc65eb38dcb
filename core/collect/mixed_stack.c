#include "collect/mixed_stack.h"

#include "process/process_memory.h"

/* The interpreter's frames, leaf first. The last is a mark unless the stack is whole. */
struct interpreted {
    struct nb_frame frames[NB_BPF_FRAME_LIMIT + 1];
    uint64_t native_addresses[NB_BPF_FRAME_LIMIT + 1];
    uint16_t places[NB_BPF_FRAME_LIMIT + 1]; /* how many native frames are its callees */
    size_t count;                            /* without the mark */
    bool is_whole;
};

/* ---- Reading the frames ---- */

static size_t read_memory(const void *pid, uint64_t address, void *buffer, size_t size)
{
    return nb_process_memory_read(*(const uint32_t *)pid, address, buffer, size);
}

static struct nb_source memory_of(const struct nb_mixing *mixing)
{
    return (struct nb_source){read_memory, &mixing->sample->pid};
}

static struct nb_cached_frame *cached_frame(const struct nb_mixing *mixing, uint64_t key)
{
    key += mixing->sample->pid * UINT64_C(0x9e3779b97f4a7c15);
    struct nb_cached_frame *cached =
        &mixing->cache
             ->entries[nb_hash_pick((uint32_t)(key >> 32), NB_COUNT(mixing->cache->entries))];
    const struct nb_window *window = mixing->window;
    if (cached->key != key || cached->window_starts != window->starts || cached->window != window)
        *cached = (struct nb_cached_frame){key, .window = window, .window_starts = window->starts};
    return cached;
}

/* Returns whether the frame has names, or else stores the mark that says why not. It may set
 * `is_hidden`. Names that the BPF program sent are never taken from the cache. */
static bool name_frame(const struct nb_mixing *mixing, struct nb_cursor record,
                       struct nb_interpreted_frame *frame, struct nb_frame *made)
{
    const struct nb_runtime *runtime = &mixing->process->runtime;
    struct nb_window *window = mixing->window;
    struct nb_cached_frame *cached = frame->has_names ? NULL : cached_frame(mixing, frame->key);
    *made = (struct nb_frame){cached ? cached->names : 0, .kind = runtime->interpreter->kind};
    if (cached && cached->names != 0)
        return true;
    if (cached && !runtime->interpreter->find_names(runtime, record, memory_of(mixing), frame))
        *made = nb_frame_mark(NB_FRAME_TRUNCATED);
    else if (!frame->is_hidden && !nb_window_name_frame(window, made, frame->name, frame->path))
        *made = nb_frame_mark(NB_FRAME_DROPPED);
    else if (cached && !frame->is_hidden)
        cached->names = made->address;
    return made->kind == runtime->interpreter->kind;
}

static uint32_t line_of(const struct nb_mixing *mixing, struct nb_cursor record,
                        const struct nb_interpreted_frame *frame)
{
    const struct nb_runtime *runtime = &mixing->process->runtime;
    struct nb_cached_frame *cached = cached_frame(
        mixing, frame->key + (frame->instruction + UINT64_C(1)) * UINT64_C(0xd6e8feb86659fd93));
    if (cached->line == 0)
        cached->line = runtime->interpreter->find_line(runtime, record, memory_of(mixing));
    return cached->line;
}

static void read_frames(const struct nb_mixing *mixing, struct interpreted *stack)
{
    const struct nb_interpreter *interpreter = mixing->process->runtime.interpreter;
    const struct nb_raw_frames *source = &mixing->sample->frames;
    struct nb_interpreted_frame frame;
    struct nb_raw_frame raw;
    stack->count = 0;
    stack->is_whole = false;
    while (!stack->is_whole && stack->count < NB_BPF_FRAME_LIMIT && source->next &&
           source->next(source->context, &raw) && raw.head.status <= NB_BPF_FRAME_ROOT &&
           interpreter->read_frame(raw.body, &frame)) {
        struct nb_frame *made = &stack->frames[stack->count];
        if (!name_frame(mixing, raw.body, &frame, made))
            return;
        if (frame.is_hidden && frame.native_address != 0)
            break;
        if (frame.is_hidden)
            continue;
        made->function_offset = mixing->keeps_lines ? line_of(mixing, raw.body, &frame) : 0;
        stack->native_addresses[stack->count++] = frame.native_address;
        stack->is_whole = raw.head.status == NB_BPF_FRAME_ROOT;
    }
    stack->frames[stack->count] = nb_frame_mark(NB_FRAME_TRUNCATED);
}

/* ---- Finding their places ---- */

static bool is_in_binary(const struct nb_frame *frame, const struct nb_interpreted_process *process,
                         const struct nb_executables *executables)
{
    return frame->kind == NB_FRAME_ELF && executables->entries[frame->file].inode == process->inode;
}

bool nb_frame_is_in_loop(const struct nb_frame *frame, const struct nb_interpreted_process *process,
                         const struct nb_executables *executables)
{
    return frame->address - process->runtime.loop_address < process->runtime.loop_size &&
           is_in_binary(frame, process, executables);
}

/* Returns the first frame from `place` on that is in the loop, or the count. A compiler moves the
 * loop's rare code outside its symbol; with `loop_size`, frames of that size count too. */
static size_t next_loop(const struct nb_mixing *mixing, const struct nb_native_stack *native,
                        size_t place, uint64_t loop_size)
{
    for (; place < native->count; place++) {
        const struct nb_frame *frame = &native->frames[place];
        if (nb_frame_is_in_loop(frame, mixing->process, mixing->executables) ||
            (loop_size != 0 && place + 1 < native->count &&
             native->stack_pointers[place + 1] - native->stack_pointers[place] == loop_size &&
             is_in_binary(frame, mixing->process, mixing->executables)))
            break;
    }
    return NB_MIN(place, native->count);
}

static size_t count_loops(const struct nb_mixing *mixing, const struct nb_native_stack *native,
                          uint64_t loop_size, size_t *last)
{
    size_t count = 0;
    for (size_t place = 0; (place = next_loop(mixing, native, place, loop_size)) < native->count;
         count++)
        *last = place++;
    return count;
}

/* For an interpreter that calls its loop for each frame. The innermost call may not yet have a
 * frame. */
static bool place_by_count(const struct nb_mixing *mixing, const struct nb_native_stack *native,
                           struct interpreted *stack)
{
    const bool are_whole = native->is_whole && stack->is_whole;
    uint64_t loop_size = 0;
    size_t last = 0;
    size_t loops = count_loops(mixing, native, 0, &last);
    if (are_whole && loops > 0 && loops < stack->count && last + 1 < native->count) {
        loop_size = native->stack_pointers[last + 1] - native->stack_pointers[last];
        loops = count_loops(mixing, native, loop_size, &last);
    }
    if (loops == 0 || (native->is_whole && loops < stack->count) ||
        (stack->is_whole && loops > stack->count + 1))
        return false;
    size_t place = next_loop(mixing, native, 0, loop_size);
    if (stack->is_whole && loops > stack->count)
        place = next_loop(mixing, native, place + 1, loop_size);
    for (size_t i = 0; i < stack->count; i++) {
        stack->places[i] = (uint16_t)place;
        place = next_loop(mixing, native, place + 1, loop_size);
    }
    return true;
}

/* For an interpreter whose frames say which native frame they run in. */
static bool place_by_address(const struct nb_mixing *mixing, const struct nb_native_stack *native,
                             struct interpreted *stack)
{
    size_t first = 0; /* the first frame that has no place yet */
    size_t place = 0;
    for (size_t i = 0; i < stack->count; i++) {
        const uint64_t address = stack->native_addresses[i];
        if (address == 0)
            continue;
        if (first > 0 &&
            address <= stack->native_addresses[first - 1]) { /* a stale link led back */
            stack->count = first;
            stack->frames[first] = nb_frame_mark(NB_FRAME_TRUNCATED);
            stack->is_whole = false;
            return true;
        }
        while (place + 1 < native->count && native->stack_pointers[place + 1] <= address)
            place++;
        const bool is_beyond = place + 1 >= native->count;
        if (address - native->stack_pointers[place] > NB_LARGEST_STACK ||
            (is_beyond
                 ? native->is_whole
                 : !is_in_binary(&native->frames[place], mixing->process, mixing->executables)))
            return false;
        while (first <= i)
            stack->places[first++] = (uint16_t)(place + is_beyond);
    }
    stack->is_whole &=
        first == stack->count; /* the interpreter was in the middle of changing its list */
    place = next_loop(mixing, native, first > 0 ? place + 1 : 0, 0);
    while (first < stack->count)
        stack->places[first++] = (uint16_t)place;
    return place < native->count || !native->is_whole ||
           stack->native_addresses[stack->count - 1] != 0;
}

/* ---- Merging ---- */

/* Works from the root, in place. If there is no room, the outermost native frames are left out. */
static void merge(struct nb_native_stack *native, const struct interpreted *stack)
{
    size_t left = stack->count + !stack->is_whole;
    size_t native_left = NB_MIN(native->count, native->capacity - left);
    native->is_whole &= native_left == native->count;
    native->count = native_left + left;
    while (left > 0) {
        struct nb_frame *slot = &native->frames[native_left + left - 1];
        if (stack->places[NB_MIN(left, stack->count) - 1] >= native_left)
            *slot = stack->frames[--left];
        else
            *slot = native->frames[--native_left];
    }
}

enum nb_mixed nb_mix_stack(const struct nb_mixing *mixing, struct nb_native_stack *native)
{
    struct interpreted stack;
    read_frames(mixing, &stack);
    if (stack.count == 0 || native->count == 0 ||
        !(mixing->process->runtime.calls_loop_for_each_frame ? place_by_count : place_by_address)(
            mixing, native, &stack))
        return next_loop(mixing, native, 0, 0) < native->count ? NB_MIXED_MISSED : NB_MIXED_NONE;
    if (mixing->leaves_out_native) {
        native->count = 0;
        native->is_whole = true;
    }
    merge(native, &stack);
    return stack.is_whole ? NB_MIXED_WHOLE : NB_MIXED_TRUNCATED;
}
