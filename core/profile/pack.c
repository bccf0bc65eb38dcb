/* The span, then the files, locations, nodes and samples, each list after its length. Numbers are
 * LEB128, and text follows its length. Only this process reads what it wrote. */
#include "profile/pack.h"

/* The low bits of a sample's first number say what follows it; the rest is its time. A total has
 * no time, and ends with its value. */
enum {
    NEW_ORIGIN = 1,
    NEW_STACK = 2, /* the time is then absolute, and otherwise from the sample before */
    TIME_SHIFT = 2,
};

/* ---- Packing ---- */

struct packer {
    struct nb_profile *profile;
    bool (*write)(void *context, const uint8_t *bytes, size_t size);
    void *context;
    bool failed;
    size_t used;
    uint8_t buffer[2 * NB_NAME_SIZE];
};

static void drain(struct packer *packer)
{
    packer->failed =
        packer->failed || !packer->write(packer->context, packer->buffer, packer->used);
    packer->used = 0;
}

/* It leaves room for a name. */
static void put(struct packer *packer, uint64_t number)
{
    if (packer->used + 10 + NB_NAME_SIZE > sizeof(packer->buffer))
        drain(packer);
    for (; number >= 0x80; number >>= 7)
        packer->buffer[packer->used++] = (uint8_t)(number | 0x80);
    packer->buffer[packer->used++] = (uint8_t)number;
}

static void put_string(struct packer *packer, uint16_t id)
{
    const char *text = nb_string_table_at(packer->profile->string_table, id);
    size_t length = strnlen(text, NB_NAME_SIZE - 1);
    put(packer, length);
    memcpy(packer->buffer + packer->used, text, length);
    packer->used += length;
}

static void put_files(struct packer *packer)
{
    const struct nb_profile *profile = packer->profile;
    uint16_t *used =
        memset(profile->by_node, 0, profile->string_table->files.count * sizeof(*used));
    uint32_t count = 0;
    for (uint32_t id = 0; id < profile->locations.count; id++)
        count += !used[nb_profile_location(profile, id)->function.file]++;

    put(packer, count);
    for (uint32_t id = 0; id < profile->string_table->files.count; id++) {
        const struct nb_code_file *file = nb_string_table_file(profile->string_table, id);
        if (!used[id])
            continue;
        put(packer, id);
        put(packer, file->start);
        put(packer, file->size);
        put(packer, file->offset);
        put_string(packer, file->name);
        put_string(packer, file->htlhash);
        put_string(packer, file->build_id);
    }
}

static void put_locations(struct packer *packer)
{
    put(packer, packer->profile->locations.count);
    for (uint32_t id = 0; id < packer->profile->locations.count; id++) {
        const struct nb_location *location = nb_profile_location(packer->profile, id);
        put(packer, location->function.kind);
        put(packer, location->function.file);
        put(packer, location->offset);
        put_string(packer, location->function.name);
    }
}

/* Most nodes follow their parent, and a location is most often the first that has not come yet. */
static void put_nodes(struct packer *packer)
{
    uint32_t unseen = 1;
    put(packer, packer->profile->nodes.count);
    for (uint32_t id = 0; id < packer->profile->nodes.count; id++) {
        const struct nb_node *node = nb_profile_node(packer->profile, id);
        put(packer, node->parent == NB_ROOT ? 0 : id - node->parent);
        put(packer, node->item == unseen ? 0 : node->item + 1U);
        unseen = NB_MAX(unseen, node->item + 1U);
    }
}

static void put_task(struct packer *packer, const struct nb_task *task)
{
    for (size_t i = 0; i < NB_TASK_NAME_COUNT; i++)
        put_string(packer, task->names[i]);
    put(packer, task->pid);
    put(packer, task->tid);
}

static void put_samples(struct packer *packer)
{
    const struct nb_profile *profile = packer->profile;
    const bool has_times = profile->type == NB_TYPE_CPU;
    struct nb_sample last = {.service = NB_ROOT, .task = NB_ROOT};
    put(packer, profile->count);
    for (uint32_t i = 0; i < profile->count; last = profile->samples[i++]) {
        const struct nb_sample *sample = &profile->samples[i];
        bool new_origin = sample->service != last.service || sample->task != last.task;
        bool new_stack = new_origin || sample->stack != last.stack;
        uint32_t step_ms = has_times ? sample->time_ms - (new_stack ? 0 : last.time_ms) : 0;
        put(packer, (uint64_t)step_ms << TIME_SHIFT | (new_origin ? NEW_ORIGIN : 0) |
                        (new_stack ? NEW_STACK : 0));
        if (new_origin) {
            put_string(packer, sample->service);
            put_task(packer, nb_profile_task(profile, sample->task));
        }
        if (new_stack)
            put(packer, (uint16_t)(sample->stack - last.stack));
        if (profile->is_coarse)
            put(packer, sample->count);
        if (!has_times)
            put(packer, sample->value);
    }
}

bool nb_profile_pack(struct nb_profile *profile,
                     bool (*write)(void *context, const uint8_t *bytes, size_t size), void *context)
{
    struct packer packer = {.profile = profile, .write = write, .context = context};
    put(&packer, profile->start_ns);
    put(&packer, profile->duration_ms);
    put(&packer, profile->type);
    put(&packer, profile->is_coarse);
    put_files(&packer);
    put_locations(&packer);
    put_nodes(&packer);
    put_samples(&packer);
    drain(&packer);
    return !packer.failed;
}

/* ---- Unpacking. Each list's new ids go in one scratch, for the next list to look up. ---- */

struct unpacker {
    struct nb_profile *profile;
    struct nb_cursor *in; /* it is also failed when something is full */
};

static uint32_t take(const struct unpacker *unpacker)
{
    return (uint32_t)nb_cursor_uleb(unpacker->in);
}

static const char *take_text(const struct unpacker *unpacker, char (*text)[NB_NAME_SIZE])
{
    size_t length = take(unpacker) % sizeof(*text);
    nb_cursor_read(unpacker->in, *text, length);
    (*text)[length] = '\0';
    return *text;
}

static uint16_t checked(const struct unpacker *unpacker, uint32_t id)
{
    unpacker->in->failed |= id == NB_NONE;
    return (uint16_t)id;
}

static uint16_t take_string(const struct unpacker *unpacker)
{
    char text[NB_NAME_SIZE];
    struct nb_string_set *strings = &unpacker->profile->string_table->strings;
    return checked(unpacker, nb_string_set_intern(strings, take_text(unpacker, &text)));
}

static void take_files(const struct unpacker *unpacker)
{
    for (uint32_t left = take(unpacker); left > 0 && !unpacker->in->failed; left--) {
        uint32_t id = take(unpacker);
        struct nb_code_file file = {.start = nb_cursor_uleb(unpacker->in)};
        file.size = take(unpacker);
        file.offset = take(unpacker);
        file.name = take_string(unpacker);
        file.htlhash = take_string(unpacker);
        file.build_id = take_string(unpacker);
        if (!unpacker->in->failed)
            unpacker->profile->by_node[id] =
                checked(unpacker, nb_table_intern(&unpacker->profile->string_table->files, &file));
    }
}

static void take_locations(const struct unpacker *unpacker)
{
    struct nb_profile *profile = unpacker->profile;
    for (uint32_t id = 0, count = take(unpacker); id < count && !unpacker->in->failed; id++) {
        struct nb_location location = {.function.kind = (uint16_t)take(unpacker)};
        location.function.file = profile->by_node[take(unpacker)];
        location.offset = take(unpacker);
        location.function.name = take_string(unpacker);
        if (!unpacker->in->failed)
            profile->by_location[id] =
                checked(unpacker, nb_table_intern(&profile->locations, &location));
    }
}

static void take_nodes(const struct unpacker *unpacker)
{
    struct nb_profile *profile = unpacker->profile;
    uint32_t unseen = 1;
    for (uint32_t id = 0, count = take(unpacker); id < count && !unpacker->in->failed; id++) {
        uint32_t distance = take(unpacker);
        uint32_t item = take(unpacker);
        item = item == 0 ? unseen : item - 1;
        unseen = NB_MAX(unseen, item + 1);
        struct nb_node node = {distance == 0 ? NB_ROOT : profile->by_node[id - distance],
                               profile->by_location[item]};
        profile->by_node[id] = checked(unpacker, nb_table_intern(&profile->nodes, &node));
    }
}

static uint16_t take_task(const struct unpacker *unpacker)
{
    struct nb_task task = {0};
    for (size_t i = 0; i < NB_TASK_NAME_COUNT; i++)
        task.names[i] = take_string(unpacker);
    task.pid = take(unpacker);
    task.tid = take(unpacker);
    return unpacker->in->failed
               ? NB_TASK_DROPPED
               : checked(unpacker, nb_table_intern(&unpacker->profile->tasks, &task));
}

/* Returns where they end. */
static uint32_t take_samples(const struct unpacker *unpacker, enum nb_type type, bool are_coarse)
{
    struct nb_profile *profile = unpacker->profile;
    struct nb_sample sample = {0};
    uint16_t stack = 0;
    uint32_t end = profile->count + take(unpacker);
    unpacker->in->failed |= end > profile->capacity;
    for (uint32_t i = profile->count; i < end && !unpacker->in->failed; i++) {
        uint64_t head = nb_cursor_uleb(unpacker->in);
        sample.time_ms = (head & NEW_STACK ? 0 : sample.time_ms) + (uint32_t)(head >> TIME_SHIFT);
        if (head & NEW_ORIGIN) {
            sample.service = take_string(unpacker);
            sample.task = take_task(unpacker);
        }
        stack = (uint16_t)(stack + (head & NEW_STACK ? take(unpacker) : 0));
        sample.stack = profile->by_node[stack];
        sample.count = are_coarse ? (uint16_t)take(unpacker) : 1;
        if (type != NB_TYPE_CPU)
            sample.value = nb_cursor_uleb(unpacker->in);
        profile->samples[i] = sample;
    }
    return end;
}

bool nb_profile_unpack(struct nb_profile *profile, struct nb_cursor *packed)
{
    const struct unpacker unpacker = {profile, packed};
    uint64_t start_ns = nb_cursor_uleb(packed);
    uint64_t end_ns = start_ns + take(&unpacker) * NB_NS_PER_MS;
    enum nb_type type = take(&unpacker);
    bool is_coarse = take(&unpacker);
    take_files(&unpacker);
    take_locations(&unpacker);
    take_nodes(&unpacker);
    uint32_t count = take_samples(&unpacker, type, is_coarse);
    if (packed->failed)
        return false;

    if (profile->count > 0) {
        end_ns = NB_MAX(end_ns, profile->start_ns + profile->duration_ms * NB_NS_PER_MS);
        start_ns = NB_MIN(start_ns, profile->start_ns);
    }
    if ((end_ns - start_ns) / NB_NS_PER_MS > NB_SPAN_LIMIT_MS)
        return false;
    profile->start_ns = start_ns;
    profile->duration_ms = (uint32_t)((end_ns - start_ns) / NB_NS_PER_MS);
    profile->type = type;
    profile->is_coarse |= is_coarse;
    profile->count = count;
    nb_profile_sort(profile);
    return true;
}
