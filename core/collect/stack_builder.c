#include "collect/stack_builder.h"

#include "base/text.h"
#include "collect/stack_hints.h"

#include <signal.h>
#include <stdio.h>

#define CACHE_LINE 64
#define PREFETCHED_BYTES (6 * NB_KIB)

size_t nb_stack_builder_interpreters_size(const struct nb_collect_config *config,
                                          const struct nb_map_sizes *maps)
{
    return nb_collect_wants_python(config)
               ? nb_interpreters_size(maps->interpreters) +
                     (maps->interpreters ? sizeof(struct nb_frame_cache) : 0)
               : 0;
}

static bool open_debug_file(void *files, const struct nb_elf *elf, struct nb_elf *debug)
{
    return nb_debug_file_find(files, elf, debug);
}

void nb_stack_builder_init(struct nb_stack_builder *builder, struct nb_stack_builder_setup setup,
                           struct nb_sampler *sampler)
{
    const struct nb_collect_config *config = setup.config;
    *builder = (struct nb_stack_builder){.config = config,
                                         .debug_files = {setup.debug_folders, .is_hurried = true},
                                         .sampler = sampler};
    builder->keeps_addresses = setup.keeps_addresses;
    builder->attributes = setup.attributes | 1U << NB_THREAD_NAME;
    if (config->group_by_process)
        builder->attributes |= 1U << NB_EXECUTABLE_NAME | 1U << NB_PROCESS_ID;
    builder->is_pid_optional = !(builder->attributes >> NB_PROCESS_ID & 1);
    builder->is_tid_optional = !(builder->attributes >> NB_THREAD_ID & 1);
    builder->attributes |= setup.optional_attributes;
    if (config->service)
        snprintf(builder->service, sizeof(builder->service), "%s", config->service);
    else if (config->command && config->service_source == NB_SERVICE_FROM_EXE)
        nb_executable_name(config->command[0], builder->service, sizeof(builder->service));

    enum nb_follow follow = config->command                                 ? NB_FOLLOW_CHILDREN
                            : !nb_collect_has_family(config) && config->pid ? NB_FOLLOW_NONE
                                                                            : NB_FOLLOW_MEMBERS;
    nb_processes_init(&builder->processes, &setup.for_processes, setup.file_limit, follow,
                      (struct nb_members){nb_target_membership, &sampler->config.target},
                      (struct nb_services){
                          .source = config->service ? NB_SERVICE_FROM_EXE : config->service_source,
                          .reads_containers = builder->attributes >> NB_CONTAINER_ID & 1,
                          .reads_scripts = builder->attributes >> NB_SCRIPT_NAME & 1 ||
                                           sampler->config.sizes.maps.has_signals ||
                                           nb_selection_is_on(&config->selection) ||
                                           config->service_source == NB_SERVICE_FROM_SCRIPT},
                      nb_sampler_unread_changes(sampler));
    nb_rule_cache_init(&builder->rules, &setup.for_unwinding);
    builder->rules.sources.debug_files =
        (struct nb_debug_file_finder){open_debug_file, &builder->debug_files};
    nb_interpreters_init(&builder->interpreters, &setup.for_interpreters, &builder->processes,
                         sampler);
    builder->keeps_lines = setup.keeps_lines;
    if (sampler->config.sizes.maps.interpreters > 0)
        builder->frame_cache =
            nb_arena_take(&setup.for_interpreters, sizeof(*builder->frame_cache));
}

void nb_stack_builder_deinit(struct nb_stack_builder *builder)
{
    nb_processes_deinit(&builder->processes);
}

static void pin_files(struct nb_stack_builder *builder, const struct nb_table *frames)
{
    for (uint32_t id = 0; id < frames->count; id++) {
        const struct nb_frame *frame = nb_table_at(frames, id);
        if (frame->kind < NB_FRAME_KERNEL)
            nb_executables_use(&builder->processes.executables, frame->file, builder->pin);
    }
}

void nb_stack_builder_use(struct nb_stack_builder *builder, struct nb_window *window, uint8_t pin)
{
    builder->window = window;
    builder->pin = pin;
    pin_files(builder, &builder->stack_totals.stacks.frames);
    builder->processes.executables.pinned = 0;
}

struct nb_stack_ref nb_stack_builder_copy(struct nb_stack_builder *builder,
                                          const struct nb_window *from, struct nb_stack_ref ref)
{
    ref = nb_window_copy(builder->window, from, ref);
    pin_files(builder, &builder->window->frames);
    return ref;
}

struct space {
    struct nb_stack_builder *builder;
    struct nb_process *process;
    const struct nb_raw_sample *sample;
    const struct nb_arch *arch;
    struct nb_interpreted_process *interpreted; /* or NULL */
    bool is_after_loop; /* the previous frame was in its interpreter's loop */
    uint64_t *stack_pointers;
    struct nb_observed *seen;
};

/* A JIT makes new addresses without end. So while its process has no perf map, as when the map is
 * to be written at exit, addresses are kept only in the first half of the window's table. */
static void locate_generated(const struct space *space, const struct nb_mapping *mapping,
                             uint64_t address, struct nb_resolved_address *resolved)
{
    struct nb_stack_builder *builder = space->builder;
    const struct nb_window *window = builder->window;
    nb_generated_code_open(&builder->generated, space->sample->pid, space->arch, mapping,
                           builder->sampler->drains, resolved);
    const uint32_t map =
        nb_processes_jit_map(&builder->processes, space->process, space->sample->time_ns);
    const bool has_room = space->sample->cause == NB_BPF_TICK &&
                          window->frames.count < window->frames.gauge.capacity / 2;
    if (map == NB_NONE || !(space->process->has_jit_map || has_room))
        return;
    nb_executables_use(&builder->processes.executables, map, builder->pin);
    resolved->frame = (struct nb_frame){address, 0, (uint16_t)map, .kind = NB_FRAME_JIT};
}

static bool locate(void *context, uint64_t address, struct nb_resolved_address *resolved)
{
    struct space *space = context;
    struct nb_processes *processes = &space->builder->processes;
    const struct nb_mapping *mapping =
        nb_processes_locate(processes, space->process, space->sample->tid, address);
    if (!mapping)
        return false;
    *resolved = (struct nb_resolved_address){.frame = nb_frame_mark(NB_FRAME_ANONYMOUS)};
    const bool is_after_loop = space->is_after_loop;
    space->is_after_loop = false;
    if (nb_mapping_is_probe_page(mapping)) {
        resolved->frame = nb_frame_mark(NB_FRAME_PROBE);
        return true;
    }
    if (mapping->executable == NB_NONE) {
        resolved->is_trampoline = is_after_loop; /* as under python -X perf */
        locate_generated(space, mapping, address, resolved);
        return true;
    }

    const struct nb_executable *file =
        nb_executables_use(&processes->executables, mapping->executable, space->builder->pin);
    uint64_t offset = address - mapping->start + mapping->offset;
    resolved->frame =
        (struct nb_frame){offset, 0, (uint16_t)mapping->executable, .kind = NB_FRAME_OPAQUE};
    if (file->state == NB_ELF_USABLE && !file->stale &&
        nb_elf_address_of(&file->elf, offset, &resolved->frame.address)) {
        resolved->frame.kind = NB_FRAME_ELF;
        resolved->elf = &file->elf;
        resolved->serial = file->serial;
        if (NB_WITH_PYTHON && space->interpreted)
            space->is_after_loop =
                nb_frame_is_in_loop(&resolved->frame, space->interpreted, &processes->executables);
        else if (NB_WITH_PYTHON && !file->is_no_interpreter)
            nb_interpreters_inspect(&space->builder->interpreters, space->sample->pid, mapping);
    } else if (strncmp(file->name, "memfd:", 6) == 0) { /* JIT code in a shared mapping */
        locate_generated(space, mapping, address, resolved);
    }
    return true;
}

static void add_kernel_rule(void *context, const struct nb_unwind_step *step)
{
    const struct space *space = context;
    nb_kernel_rules_add(&space->builder->sampler->kernel_rules, &NB_ARCH_NATIVE,
                        space->sample->record.tick.pid, step);
}

/* If a trail does not reach the root, the kernel's rules are stale; a second pass corrects them. */
static enum nb_unwind_end unwind(struct space *space, const struct nb_stack_capture *capture,
                                 struct nb_frame *frames, size_t *count)
{
    struct nb_stack_builder *builder = space->builder;
    struct nb_address_space lookups = {locate, space, NULL, space->stack_pointers};
    struct nb_stack_extent extent;
    if (capture->trail.steps &&
        nb_unwind(&builder->rules, capture, lookups, frames, count, &extent) == NB_UNWIND_WHOLE) {
        builder->counts.walked += space->sample->weight;
        return NB_UNWIND_WHOLE;
    }
    if (builder->sampler->kernel_rules.sets && !space->sample->has_frames &&
        space->sample->cause == NB_BPF_TICK && capture->arch == &NB_ARCH_NATIVE &&
        (capture->trail.steps || capture->stack_size >= NB_BPF_MIN_WALK_BYTES))
        lookups.on_step = add_kernel_rule;
    const enum nb_unwind_end end =
        nb_unwind(&builder->rules, capture, lookups, frames, count, &extent);
    space->seen->place =
        (struct nb_user_place){capture->registers.pc, capture->registers.value[capture->arch->sp]};
    space->seen->handlers = extent.handlers;
    if (!space->sample->has_only_sp_and_pc && space->sample->cause != NB_BPF_SIGNAL)
        nb_stack_hints_update(builder->sampler, space->sample, capture->arch, extent);
    return end;
}

static size_t kernel_frames(const struct nb_raw_sample *sample, struct nb_frame *frames)
{
    size_t count = NB_MIN(sample->kernel_depth, NB_KERNEL_FRAME_LIMIT);
    for (size_t i = 0; i < count; i++)
        frames[i] = (struct nb_frame){sample->kernel_stack[i] - (i > 0), .kind = NB_FRAME_KERNEL};
    if (count == NB_KERNEL_FRAME_LIMIT)
        frames[count++] = nb_frame_mark(NB_FRAME_TRUNCATED);
    return count;
}

bool nb_signal_is_fault(const struct nb_bpf_signal *signal)
{
    return signal->code > 0 && signal->code != SI_KERNEL;
}

static enum nb_unwind_end user_frames(struct space *space, struct nb_frame *frames, size_t *count)
{
    const struct nb_raw_sample *sample = space->sample;
    const struct nb_arch *native = &NB_ARCH_NATIVE;
    bool is_native = sample->registers_are_64 == (native->word_size == 8);
    struct nb_stack_capture capture = {
        .arch = is_native || !native->compat ? native : native->compat,
        .in_kernel = sample->in_kernel,
        .signature_bits = nb_arch_signature_bits(),
        .stack = sample->stack,
        .stack_size = sample->stack_size,
        .stack_was_cut = sample->stack_was_cut,
        .red_zone = sample->red_zone,
        .probed_calls = {sample->probed_calls[0], sample->probed_calls[1]},
        .trail = sample->trail,
        .keeps_only_functions = !space->builder->keeps_addresses};
    if (sample->has_only_sp_and_pc) {
        capture.registers = (struct nb_registers){sample->registers[1], .known = 1U << native->sp};
        capture.registers.value[native->sp] = sample->registers[0];
    } else {
        capture.arch->from_perf(sample->registers, &capture.registers);
    }
    space->arch = capture.arch;
    capture.has_faulted_at_pc =
        sample->cause == NB_BPF_SIGNAL && nb_signal_is_fault(&sample->record.signal) &&
        sample->record.signal.origin == (capture.registers.pc & ~(uint64_t)capture.arch->thumb_bit);
    capture.red_zone.address = capture.registers.value[capture.arch->sp] - capture.red_zone.size;
    if (sample->pieces) {
        capture.pieces = sample->pieces->stacks;
        capture.piece_count = sample->pieces->stack_count;
        capture.goroutine = sample->pieces->goroutine;
    }

    /* Another CPU wrote the copy, so unwinding would otherwise miss the cache at every frame. */
    for (size_t at = 0; at < NB_MIN(sample->stack_size, PREFETCHED_BYTES); at += CACHE_LINE)
        __builtin_prefetch(sample->stack + at);

    struct nb_resolved_address leaf;
    *count = 0;
    if (!space->process)
        return NB_UNWIND_UNKNOWN_MAPPING;
    if (is_native || native->compat)
        return unwind(space, &capture, frames, count);
    /* A 32-bit build does not sample the register that holds a 64-bit pc. */
    if (!sample->registers_are_64 && locate(space, capture.registers.pc, &leaf))
        frames[(*count)++] = leaf.frame;
    return NB_UNWIND_FOREIGN_ABI;
}

/* While the kernel replaces or tears down an address space, the saved registers belong to the old
 * address space. Looked up in the new mappings, they would give wrong names. */
static bool has_user_side(const struct nb_raw_sample *sample, const struct nb_process *process)
{
    if (!sample->in_kernel || sample->cause == NB_BPF_SIGNAL)
        return sample->registers != NULL;
    return sample->registers && (sample->stack_size > 0 || sample->trail.steps) &&
           !(process && process->in_exec);
}

static void add_interpreted(const struct space *space, struct nb_window *window,
                            struct nb_native_stack *stack)
{
    struct nb_stack_builder *builder = space->builder;
    const struct nb_mixing mixing = {space->interpreted,
                                     &builder->processes.executables,
                                     space->sample,
                                     window,
                                     builder->frame_cache,
                                     builder->keeps_lines,
                                     builder->config->python == NB_PYTHON_ONLY};
    builder->counts.mixed[nb_mix_stack(&mixing, stack)] += space->sample->weight;
}

/* `window` is where the stack will be stored. */
static size_t stack_of(struct nb_stack_builder *builder, struct nb_process *process,
                       const struct nb_raw_sample *sample, struct nb_window *window,
                       struct nb_observed *seen)
{
    struct nb_frame *frames = seen->frames;
    size_t count = sample->cause == NB_BPF_SIGNAL ? 0 : kernel_frames(sample, frames);
    if (!has_user_side(sample, process)) {
        builder->counts.kernel_only += sample->weight;
        if (count == 0)
            frames[count++] = nb_frame_mark(NB_FRAME_UNKNOWN);
        return count;
    }

    uint64_t stack_pointers[NB_USER_FRAME_LIMIT];
    struct space space = {builder,
                          process,
                          sample,
                          .interpreted = nb_interpreters_find(&builder->interpreters, sample),
                          .stack_pointers = stack_pointers,
                          .seen = seen};
    struct nb_native_stack stack = {frames + count, 0, NB_STACK_LIMIT - count, stack_pointers,
                                    false};
    stack_pointers[0] = 0;
    const enum nb_unwind_end end = user_frames(&space, stack.frames, &stack.count);
    builder->counts.stack_ends[end] += sample->weight;
    if (end == NB_UNWIND_STACK_TOO_DEEP && sample->stack_size < NB_LARGEST_STACK_COPY)
        builder->counts.cut_short += sample->weight;
    stack.is_whole = end == NB_UNWIND_WHOLE;
    if (NB_WITH_PYTHON && space.interpreted && !space.interpreted->runtime.problem)
        add_interpreted(&space, window, &stack);
    count += stack.count;
    if (count == 0)
        frames[count++] = nb_frame_mark(NB_FRAME_UNKNOWN);
    if (!stack.is_whole)
        frames[count++] = nb_frame_mark(NB_FRAME_TRUNCATED);
    return count;
}

/* The service of a sample whose executable is unknown. */
static const char *service_without_program(const struct nb_process *process,
                                           const struct nb_raw_sample *sample, const char *thread)
{
    if (sample->registers || process)
        return thread; /* the best name for a process that cannot be read */
    return sample->idle ? "idle" : "kernel";
}

/* Fills in all of the observation but its stack. Returns the sample's process, or NULL. */
static struct nb_process *observe_origin(struct nb_stack_builder *builder,
                                         const struct nb_raw_sample *sample, bool in_gap,
                                         struct nb_observed *seen)
{
    char *thread = seen->thread;
    struct nb_processes *table = &builder->processes;
    struct nb_process *process = in_gap ? nb_processes_find_in_gap(table, sample->pid)
                                 : sample->registers
                                     ? nb_processes_get(table, sample->pid, sample->tid)
                                     : nb_processes_find(table, sample->pid);
    if (process && !sample->in_kernel)
        process->in_exec = false;

    const char *name = sample->thread[0] ? sample->thread : "[unnamed]";
    nb_text_clean(name, strlen(name), thread, sizeof(seen->thread));
    const char *program = process && process->program != NB_NONE
                              ? table->executables.entries[process->program].name
                              : NULL;
    const struct nb_groups groups = process ? nb_processes_groups(table, process) : NB_NO_GROUPS;
    const char *script = process ? nb_processes_script(table, process) : NULL;
    const char *unit = table->services.source == NB_SERVICE_FROM_SCRIPT
                           ? script
                           : nb_services_name(&table->services, groups.service);

    const uint32_t kept =
        sample->cause == NB_BPF_SIGNAL ? (1U << NB_TASK_NAME_COUNT) - 1 : builder->attributes;
    seen->place = (struct nb_user_place){0};
    seen->handlers = (struct nb_handlers){0};
    seen->observation = (struct nb_observation){
        .time_ns = sample->time_ns,
        .service = builder->service[0] ? builder->service
                   : unit              ? unit
                   : program           ? program
                                       : service_without_program(process, sample, thread),
        .names[NB_SCRIPT_NAME] = kept >> NB_SCRIPT_NAME & 1 ? script : NULL,
        .names[NB_THREAD_NAME] = thread,
        .names[NB_EXECUTABLE_NAME] = kept >> NB_EXECUTABLE_NAME & 1 ? program : NULL,
        .names[NB_CONTAINER_ID] = nb_services_name(&table->services, groups.container),
        .pid = kept >> NB_PROCESS_ID & 1 ? sample->pid : 0,
        .is_pid_optional = builder->is_pid_optional && kept >> NB_PROCESS_ID & 1,
        .is_tid_optional = builder->is_tid_optional && kept >> NB_THREAD_ID & 1,
        .tid = kept >> NB_THREAD_ID & 1 ? sample->tid : 0,
        .cpu = builder->config->group_by_cpu ? (uint16_t)sample->cpu : NB_ANY_CPU,
    };
    return process;
}

static bool is_selected(struct nb_stack_builder *builder, struct nb_process *process,
                        const struct nb_raw_sample *sample)
{
    const struct nb_selection *selection = &builder->config->selection;
    return !nb_selection_is_on(selection) || sample->cause == NB_BPF_SIGNAL ||
           nb_selection_has(selection, &builder->processes, process, sample->pid, sample->tid,
                            sample->thread);
}

/* Returns NULL if the sample's process is not selected. */
static const struct nb_observation *observe(struct nb_stack_builder *builder,
                                            const struct nb_raw_sample *sample, bool in_gap,
                                            struct nb_window *window, struct nb_observed *seen)
{
    struct nb_process *process = observe_origin(builder, sample, in_gap, seen);
    if (!is_selected(builder, process, sample))
        return NULL;
    seen->observation.frames = seen->frames;
    seen->observation.frame_count = stack_of(builder, process, sample, window, seen);
    return &seen->observation;
}

void nb_stack_builder_add(struct nb_stack_builder *builder, const struct nb_raw_sample *sample,
                          bool in_gap)
{
    struct nb_observed seen;
    if (!observe(builder, sample, in_gap, builder->window, &seen)) {
        builder->counts.left_out += sample->weight;
        return;
    }
    const struct nb_stack_ref ref = nb_window_intern(builder->window, &seen.observation);
    for (uint32_t i = 0; i < sample->weight; i++) {
        enum nb_window_result result = nb_window_add(builder->window, ref, sample->time_ns);
        builder->counts.without_stack += result == NB_WINDOW_KEPT_NO_STACK;
        builder->counts.window_full += result == NB_WINDOW_LOST;
    }
}

/* The longest stack gives up its outermost frame for the event's. */
static void add_event_frame(struct nb_stack_builder *builder, uint32_t event,
                            struct nb_observed *seen)
{
    char label[NB_PROBE_LABEL_SIZE];
    size_t *count = &seen->observation.frame_count;
    struct nb_frame frame = {.kind = NB_FRAME_EVENT};
    nb_probe_label(&builder->config->tracing.events[event % NB_EVENT_LIMIT], label);
    if (!nb_window_name_frame(&builder->stack_totals.stacks, &frame, label, ""))
        frame = nb_frame_mark(NB_FRAME_DROPPED);
    if (*count > NB_STACK_LIMIT)
        seen->frames[--*count - 1] = nb_frame_mark(NB_FRAME_TRUNCATED);
    seen->frames[(*count)++] = frame;
}

static uint32_t open_account(struct nb_stack_builder *builder, struct nb_observed *seen,
                             enum nb_type type, uint32_t event)
{
    if (type == NB_TYPE_EVENTS && nb_tracing_names_events(&builder->config->tracing))
        add_event_frame(builder, event, seen);
    return nb_stack_totals_open(&builder->stack_totals, &seen->observation, type);
}

uint32_t nb_stack_builder_open_account(struct nb_stack_builder *builder,
                                       const struct nb_raw_sample *sample, bool in_gap,
                                       enum nb_type type)
{
    struct nb_observed seen;
    if (!observe(builder, sample, in_gap, &builder->stack_totals.stacks, &seen))
        return NB_LEFT_OUT;
    builder->counts.probed_stacks++;
    return open_account(builder, &seen, type, (uint32_t)sample->record.event.index);
}

uint32_t nb_stack_builder_open_dropped(struct nb_stack_builder *builder, uint32_t pid, uint32_t tid,
                                       enum nb_type type, uint32_t event)
{
    struct nb_raw_sample sample = {.pid = pid, .tid = tid};
    struct nb_observed seen;
    nb_procfs_thread_name(tid, sample.thread, sizeof(sample.thread));
    if (!sample.thread[0] && builder->sampler->filter.names)
        memcpy(sample.thread, nb_sample_filter_name_of(&builder->sampler->filter, tid).name,
               NB_THREAD_NAME_SIZE);
    if (!is_selected(builder, observe_origin(builder, &sample, false, &seen), &sample))
        return NB_LEFT_OUT;
    seen.frames[0] = nb_frame_mark(NB_FRAME_DROPPED);
    seen.observation.frames = seen.frames;
    seen.observation.frame_count = 1;
    return open_account(builder, &seen, type, event);
}

struct nb_stack_ref nb_stack_builder_add_signal(struct nb_stack_builder *builder,
                                                const struct nb_raw_sample *sample, bool in_gap,
                                                struct nb_observed *seen)
{
    builder->counts.probed_stacks++;
    return nb_window_intern(builder->window,
                            observe(builder, sample, in_gap, builder->window, seen));
}

void nb_stack_builder_identify(struct nb_stack_builder *builder, uint32_t pid, const char *thread,
                               struct nb_observed *seen)
{
    struct nb_raw_sample sample = {.pid = pid, .cause = NB_BPF_SIGNAL, .in_kernel = true};
    snprintf(sample.thread, sizeof(sample.thread), "%s", thread);
    observe_origin(builder, &sample, false, seen);
}

bool nb_stack_builder_is_filling(const struct nb_stack_builder *builder, uint32_t fraction)
{
    return nb_window_is_filling(builder->window, fraction) ||
           nb_executables_are_filling(&builder->processes.executables) ||
           nb_stack_totals_is_filling(&builder->stack_totals);
}
