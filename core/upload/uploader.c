#include "upload/uploader.h"

#include "base/text.h"
#include "compress/zstd.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/random.h"

#include <stdio.h>
#include <sys/stat.h>

#define DONE_SIZE (8 * NB_KIB)
#define LEAST_SORTED_SYMBOLS_SIZE (12 * NB_KIB)

#define ATTEMPT_LIMIT 3 /* at a body, which may be large, and the link metered */
#define BYTES_A_STEP (32 * NB_KIB)
#define GLANCE_NS (200 * NB_NS_PER_MS)
#define REPLY_NS (600 * NB_NS_PER_S) /* the server may have much DWARF to read */
#define FIRST_FORGET_NS (60 * NB_NS_PER_S)
#define LAST_FORGET_NS (21600 * NB_NS_PER_S)
#define QUESTION_BYTES 1500
#define PATH_SIZE 512

static bool makes_symbfiles(enum nb_upload_mode mode)
{
    return mode != NB_UPLOAD_BINARY;
}

size_t nb_uploader_size(enum nb_upload_mode mode)
{
    return sizeof(struct nb_uploader) + DONE_SIZE + LEAST_SORTED_SYMBOLS_SIZE +
           (makes_symbfiles(mode) ? NB_ZSTD_MEMORY : 0);
}

/* Each wait is for some progress, so a long upload is not cut off. */
static struct nb_wait wait_from_now(const struct nb_uploader *uploader)
{
    return nb_wait_from_now(uploader->config->timeout_ms, uploader->interlude);
}

static bool write_body(void *context, const void *bytes, size_t size)
{
    struct nb_uploader *uploader = context;
    struct nb_wait wait = wait_from_now(uploader);
    return nb_http_write(&uploader->http, bytes, size, &wait, &uploader->error);
}

struct nb_uploader *nb_uploader_new(struct nb_arena *arena, const struct nb_uploader_setup *setup)
{
    const struct nb_export_config *config = setup->config;
    struct nb_uploader *uploader = nb_arena_take(arena, sizeof(*uploader));
    uploader->config = config;
    uploader->interlude = setup->interlude;
    uploader->budget = setup->budget;
    uploader->http.connection = &uploader->connection;
    uploader->forget_ns = NB_NEVER;
    uploader->forget_pause_ns = FIRST_FORGET_NS;
    uploader->fields[0] = "Authorization";
    uploader->fields[1] = config->authorization;
    uploader->backoff =
        (struct nb_backoff){"upload symbols to", "uploading symbols to",
                            config->symbol_server.endpoint.authority, .headers = uploader->fields};
    nb_connection_init(&uploader->connection, &config->symbol_server);
    nb_upload_queue_init(&uploader->queue, arena, DONE_SIZE);
    struct nb_symbfile_tools tools = {makes_symbfiles(config->upload_mode) ? nb_zstd_init(arena)
                                                                           : NULL,
                                      setup->debug_files, setup->guard, write_body, uploader};
    nb_symbfile_from_elf_init(&uploader->maker, arena, &tools);
    return uploader;
}

/* Waiting for room is of no use while the server is out of reach. */
bool nb_uploader_add(struct nb_uploader *uploader, const struct nb_named_file *file, bool hurried)
{
    struct nb_upload_queue *queue = &uploader->queue;
    if (nb_clock_now_ns() >= uploader->forget_ns) {
        nb_table_clear(&queue->done);
        uploader->forget_ns = NB_NEVER;
        uploader->forget_pause_ns = NB_MIN(2 * uploader->forget_pause_ns, LAST_FORGET_NS);
    }
    if (nb_upload_queue_add(queue, file))
        return true;
    bool gives_way = hurried || queue->count == 0 || uploader->backoff.retry_ns != 0;
    queue->gauge.overflows += gives_way;
    return gives_way;
}

uint64_t nb_uploader_due_ns(const struct nb_uploader *uploader)
{
    return uploader->queue.count > 0 ? uploader->backoff.retry_ns : NB_NEVER;
}

/* ---- The ways that a file's turn ends ---- */

static const struct nb_queued_file *current(const struct nb_uploader *uploader)
{
    return &uploader->queue.files[0];
}

static void start_over(struct nb_uploader *uploader)
{
    if (uploader->stage != NB_UPLOADER_TO_ASK)
        nb_connection_close(&uploader->connection);
    nb_symbfile_from_elf_stop(&uploader->maker);
    uploader->stage = NB_UPLOADER_TO_ASK;
}

/* With no `count`, the file is asked about again when it is next sampled. */
static void move_on(struct nb_uploader *uploader, uint64_t *count)
{
    if (count)
        ++*count;
    uploader->failing = count == &uploader->counts.failed;
    if (uploader->failing)
        uploader->forget_ns =
            NB_MIN(uploader->forget_ns, nb_clock_now_ns() + uploader->forget_pause_ns);
    uploader->attempts = 0;
    uploader->lacks_symbfiles = false;
    start_over(uploader);
    nb_backoff_reset(&uploader->backoff,
                     count == &uploader->counts.uploaded ||
                         (!uploader->failing && uploader->backoff.failures > 0));
    nb_upload_queue_pop(&uploader->queue, count != NULL);
    if (uploader->queue.count == 0)
        nb_connection_close(&uploader->connection);
}

static void give_up(struct nb_uploader *uploader)
{
    nb_backoff_log_failure(&uploader->backoff, &uploader->error, true);
    move_on(uploader, &uploader->counts.failed);
}

static void retry_later(struct nb_uploader *uploader, uint64_t delay_ns)
{
    nb_backoff_log_failure(&uploader->backoff, &uploader->error, uploader->connection.was_refused);
    nb_connection_close(&uploader->connection);
    if (uploader->attempts >= ATTEMPT_LIMIT)
        move_on(uploader, &uploader->counts.failed);
    start_over(uploader);
    uploader->failing = true;
    nb_backoff_start(&uploader->backoff, nb_clock_now_ns(), delay_ns,
                     (uint32_t)nb_random_below(UINT32_MAX));
}

static void on_refusal(struct nb_uploader *uploader)
{
    const struct nb_http_reply *reply = &uploader->http.reply;
    char words[200];
    snprintf(words, sizeof(words), "%.*s", (int)reply->body_size, reply->body);
    words[strcspn(words, "<\r\n")] = '\0';
    nb_error_set(&uploader->error, "it answered HTTP %u: %s (%s); %s", reply->status,
                 words[0] ? words : "no reason", current(uploader)->name,
                 reply->status == 401 ? "give its token with --token-file"
                                      : "see the server's log");
    if (reply->status / 100 == 2)
        nb_error_set(&uploader->error, "it answered with a web page; check the address");
    if (reply->status / 100 == 2 || reply->status == 500 || nb_http_is_passing(reply->status))
        retry_later(uploader, reply->retry_after_s == NB_HTTP_NO_DELAY
                                  ? NB_NEVER
                                  : reply->retry_after_s * NB_NS_PER_S);
    else
        give_up(uploader);
}

static bool can_afford(struct nb_uploader *uploader, uint64_t bytes)
{
    if (bytes + bytes / 8 <= nb_data_budget_for_upload(uploader->budget))
        return true;
    nb_error_set(&uploader->error,
                 "%s is left out, as --upload-budget has too little left; import it on the server",
                 current(uploader)->name);
    give_up(uploader);
    return false;
}

/* ---- The stages ---- */

static void write_upload_path(const struct nb_uploader *uploader, char path[PATH_SIZE])
{
    const struct nb_queued_file *file = current(uploader);
    char id[NB_HTLHASH_URL_SIZE];
    char name[3 * sizeof(file->name)];
    char hex[2 * NB_BUILD_ID_LIMIT + 1];
    struct nb_build_id build_id = nb_build_id_of(file->fd);
    nb_htlhash_for_url(&file->id, id);
    nb_text_percent_encode(file->name, name);
    nb_text_hex(build_id.bytes, build_id.size, hex);
    if (uploader->is_symbfile)
        snprintf(path, PATH_SIZE, "/symbfile/%s?build_id=%s&filename=%s", id, hex, name);
    else
        snprintf(path, PATH_SIZE, "/upload?filename=%s", name);
}

static void begin_upload(struct nb_uploader *uploader)
{
    char path[PATH_SIZE];
    write_upload_path(uploader, path);
    static const char *const type[] = {"Content-Type", "application/octet-stream", NULL};
    struct nb_http_request request = {"POST",
                                      path,
                                      uploader->fields,
                                      type,
                                      uploader->is_symbfile ? NB_HTTP_CHUNKED : uploader->size,
                                      .asks_first = true};
    struct nb_wait wait = wait_from_now(uploader);
    uploader->stage = uploader->is_symbfile ? NB_UPLOADER_SENDS_SYMBOLS : NB_UPLOADER_SENDS_BINARY;
    uploader->offset = 0;
    if (!nb_http_open(&uploader->http, &wait, &uploader->error) ||
        !nb_http_begin(&uploader->http, &request, &wait, &uploader->error))
        retry_later(uploader, NB_NEVER);
    else
        uploader->attempts += uploader->http.reply.status == 0; /* the body is to follow */
}

static void offer(struct nb_uploader *uploader)
{
    enum nb_upload_mode mode = uploader->config->upload_mode;
    struct stat status;
    uploader->size = fstat(current(uploader)->fd, &status) == 0 ? (uint64_t)status.st_size : 0;
    uploader->is_symbfile = makes_symbfiles(mode) && !uploader->lacks_symbfiles;
    uploader->is_empty = uploader->is_symbfile &&
                         nb_symbfile_from_elf_start(&uploader->maker, current(uploader)->fd);
    if (mode == NB_UPLOAD_SYMBOLS && uploader->lacks_symbfiles) {
        nb_error_set(&uploader->error, "it takes no symbfiles; check the URL, or let it have whole "
                                       "programs with --symbol-upload auto");
        give_up(uploader);
    } else if (uploader->is_empty && nb_build_id_of(current(uploader)->fd).size == 0) {
        move_on(uploader, &uploader->counts.without_symbols);
    } else if (can_afford(uploader, uploader->is_symbfile
                                        ? nb_symbfile_from_elf_estimate(&uploader->maker)
                                        : uploader->size)) {
        begin_upload(uploader);
    }
}

static void ask(struct nb_uploader *uploader)
{
    char id[NB_HTLHASH_URL_SIZE];
    char path[64];
    nb_htlhash_for_url(&current(uploader)->id, id);
    snprintf(path, sizeof(path), "/%.2s/%.2s/%s/metadata.json", id, id + 2, id);
    if (!can_afford(uploader,
                    QUESTION_BYTES +
                        (uploader->connection.fd < 0 ? uploader->connection.opening_bytes : 0)))
        return;

    struct nb_http_client *http = &uploader->http;
    struct nb_error *error = &uploader->error;
    struct nb_wait wait = wait_from_now(uploader);
    struct nb_http_request request = {"GET", path, .fields = uploader->fields};
    if (!nb_http_open(http, &wait, error) || !nb_http_begin(http, &request, &wait, error) ||
        !nb_http_end(http, &wait, error) || !nb_http_read_reply(http, &wait, error))
        retry_later(uploader, NB_NEVER);
    else if (http->reply.status == 200 && !nb_http_is_page(&http->reply))
        move_on(uploader, &uploader->counts.present);
    else if (http->reply.status == 404)
        offer(uploader);
    else if (http->reply.status == 503 &&
             memmem(http->reply.body, http->reply.body_size, "upload", 6))
        move_on(uploader, NULL); /* another device is at it, and may yet fail */
    else
        on_refusal(uploader);
}

static void end_body(struct nb_uploader *uploader)
{
    struct nb_htlhash id;
    struct nb_wait wait = wait_from_now(uploader);
    if (!nb_htlhash_of(current(uploader)->fd, &id) ||
        memcmp(&id, &current(uploader)->id, sizeof(id)) != 0) {
        nb_error_set(&uploader->error, "a file changed on its way: %s", current(uploader)->name);
        give_up(uploader);
    } else if (nb_http_end(&uploader->http, &wait, &uploader->error)) {
        uploader->stage = NB_UPLOADER_AWAITS_REPLY;
        uploader->deadline_ns = nb_clock_now_ns() + REPLY_NS;
    } else {
        retry_later(uploader, NB_NEVER);
    }
}

static void send_symbols(struct nb_uploader *uploader)
{
    if (uploader->http.reply.status == 0 && nb_symbfile_from_elf_step(&uploader->maker))
        return;
    if (uploader->maker.encoder.failed)
        retry_later(uploader, NB_NEVER);
    else
        end_body(uploader);
}

static void send_binary(struct nb_uploader *uploader)
{
    uint8_t bytes[4 * NB_KIB];
    for (size_t done = 0, size; done < BYTES_A_STEP; done += size, uploader->offset += size) {
        size = nb_file_read_at(current(uploader)->fd, uploader->offset, bytes,
                               (size_t)NB_MIN(sizeof(bytes), uploader->size - uploader->offset));
        if (size == 0 || uploader->http.reply.status != 0) {
            end_body(uploader);
            return;
        }
        if (!write_body(uploader, bytes, size)) {
            retry_later(uploader, NB_NEVER);
            return;
        }
    }
}

static void on_reply(struct nb_uploader *uploader)
{
    uint32_t status = uploader->http.reply.status;
    uploader->stage = NB_UPLOADER_TO_ASK;
    if (status / 100 == 2 && !nb_http_is_page(&uploader->http.reply)) {
        move_on(uploader, &uploader->counts.uploaded);
    } else if (uploader->is_symbfile && (status == 404 || status == 405 || status == 501)) {
        uploader->lacks_symbfiles = true;
        uploader->attempts = 0;
        if (!uploader->has_fallen_back && uploader->config->upload_mode == NB_UPLOAD_AUTO)
            nb_log("%s took no symbfile, so it gets the whole of %s, and of any others that it "
                   "refuses",
                   uploader->backoff.address, current(uploader)->name);
        uploader->has_fallen_back = true;
        nb_symbfile_from_elf_stop(&uploader->maker);
        offer(uploader);
    } else if (status == 422 && (!uploader->is_symbfile || uploader->is_empty)) {
        move_on(uploader, &uploader->counts.without_symbols);
    } else {
        on_refusal(uploader);
    }
}

static void await_reply(struct nb_uploader *uploader)
{
    uint64_t now_ns = nb_clock_now_ns();
    struct nb_wait glance = {now_ns + GLANCE_NS, uploader->interlude};
    bool has_begun = uploader->http.reply.status != 0 ||
                     nb_connection_wait(&uploader->connection, false, &glance, &uploader->error);
    struct nb_wait wait = wait_from_now(uploader);
    if (has_begun && nb_http_read_reply(&uploader->http, &wait, &uploader->error))
        on_reply(uploader);
    else if (has_begun || now_ns >= uploader->deadline_ns)
        retry_later(uploader, NB_NEVER);
}

void nb_uploader_step(struct nb_uploader *uploader)
{
    if (uploader->connection.route->tls && !nb_clock_is_set()) /* no certificate is valid yet */
        uploader->backoff.retry_ns = nb_clock_now_ns() + NB_NS_PER_S;
    else if (uploader->stage == NB_UPLOADER_TO_ASK)
        ask(uploader);
    else if (uploader->stage == NB_UPLOADER_AWAITS_REPLY)
        await_reply(uploader);
    else if (can_afford(uploader, BYTES_A_STEP / 8))
        (uploader->is_symbfile ? send_symbols : send_binary)(uploader);
}

void nb_uploader_finish(struct nb_uploader *uploader)
{
    nb_error_set(&uploader->error, "the run ended first; raise --exit-timeout");
    if (uploader->queue.count > 0)
        nb_backoff_log_failure(&uploader->backoff, &uploader->error, false);
    while (uploader->queue.count > 0)
        move_on(uploader, &uploader->counts.failed);
    nb_connection_close(&uploader->connection);
}
