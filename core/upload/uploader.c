#include "upload/uploader.h"

#include "base/log.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/random.h"

#include <stdio.h>
#include <sys/stat.h>

#define DONE_TABLE_SIZE (8 * NB_KIB)
#define LEAST_SORTING_SIZE (12 * NB_KIB)

#define ATTEMPT_LIMIT 3 /* tries at sending a body, which may be large on a metered link */
#define REPLY_TIMEOUT_NS (600 * NB_NS_PER_S) /* the server may have much DWARF to read */
/* The pause before failed files may be queued again. It doubles each time, up to six hours. */
#define FIRST_RETRY_PAUSE_NS (60 * NB_NS_PER_S)
#define LONGEST_RETRY_PAUSE_NS (21600 * NB_NS_PER_S)
#define METADATA_REQUEST_BYTES 1500 /* an estimate of the cost on the wire */
#define PATH_SIZE 512

static bool makes_symbfiles(enum nb_upload_mode mode)
{
    return mode != NB_UPLOAD_BINARY;
}

size_t nb_uploader_size(enum nb_upload_mode mode)
{
    return sizeof(struct nb_uploader) + DONE_TABLE_SIZE +
           (makes_symbfiles(mode) ? NB_ZSTD_MEMORY + LEAST_SORTING_SIZE : NB_KIB);
}

struct nb_uploader *nb_uploader_new(struct nb_arena *arena, const struct nb_uploader_setup *setup)
{
    const struct nb_upload_config *config = setup->config;
    struct nb_uploader *uploader = nb_arena_take(arena, sizeof(*uploader));
    uploader->setup = *setup;
    uploader->http.connection = &uploader->connection;
    uploader->maker.debug_fd = -1;
    uploader->retry_failed_ns = NB_NEVER;
    uploader->retry_pause_ns = FIRST_RETRY_PAUSE_NS;
    uploader->fields[0] = "Authorization";
    uploader->fields[1] = config->authorization;
    uploader->backoff =
        (struct nb_backoff){"upload symbols to", "uploading symbols to",
                            config->server.endpoint.authority, .headers = uploader->fields};
    nb_connection_init(&uploader->connection, &config->server, setup->dialer);
    nb_upload_queue_init(&uploader->queue, arena, DONE_TABLE_SIZE);
    if (makes_symbfiles(config->mode))
        nb_symbfile_from_elf_init(&uploader->maker, arena, setup->debug_files, setup->guard);
    return uploader;
}

/* A full queue is not worth waiting for while the server is out of reach. */
bool nb_uploader_add(struct nb_uploader *uploader, const struct nb_named_file *file, bool is_urgent)
{
    struct nb_upload_queue *queue = &uploader->queue;
    if (uploader->now_ns >= uploader->retry_failed_ns) {
        nb_table_clear(&queue->done);
        uploader->retry_failed_ns = NB_NEVER;
        uploader->retry_pause_ns = NB_MIN(2 * uploader->retry_pause_ns, LONGEST_RETRY_PAUSE_NS);
    }
    if (nb_upload_queue_add(queue, file))
        return true;
    bool is_skipped = is_urgent || queue->count == 0 || uploader->backoff.retry_ns != 0;
    queue->gauge.overflows += is_skipped;
    return is_skipped;
}

uint64_t nb_uploader_due_ns(const struct nb_uploader *uploader)
{
    if (uploader->stage != NB_UPLOADER_IDLE)
        return 0;
    return uploader->queue.count > 0 ? uploader->backoff.retry_ns : NB_NEVER;
}

/* ---- Finishing or retrying a file ---- */

static const struct nb_queued_file *current(const struct nb_uploader *uploader)
{
    return &uploader->queue.files[0];
}

static void reset_request(struct nb_uploader *uploader)
{
    if (uploader->stage != NB_UPLOADER_IDLE)
        nb_connection_close(&uploader->connection);
    nb_symbfile_from_elf_stop(&uploader->maker);
    uploader->stage = NB_UPLOADER_IDLE;
    uploader->request = NB_REQUEST_METADATA;
}

/* Removes the current file from the queue, and adds it to `*count`. With NULL, the file is not
 * done, and the server is asked again when the file is next sampled. */
static void finish_file(struct nb_uploader *uploader, uint64_t *count)
{
    if (count)
        ++*count;
    uploader->failing = count == &uploader->counts.failed;
    if (uploader->failing)
        uploader->retry_failed_ns =
            NB_MIN(uploader->retry_failed_ns, uploader->now_ns + uploader->retry_pause_ns);
    uploader->attempts = 0;
    uploader->lacks_symbfiles = false;
    reset_request(uploader);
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
    finish_file(uploader, &uploader->counts.failed);
}

static void retry_later(struct nb_uploader *uploader, uint64_t delay_ns)
{
    nb_backoff_log_failure(&uploader->backoff, &uploader->error, uploader->connection.was_refused);
    nb_connection_close(&uploader->connection);
    if (uploader->attempts >= ATTEMPT_LIMIT)
        finish_file(uploader, &uploader->counts.failed);
    reset_request(uploader);
    uploader->failing = true;
    nb_backoff_start(&uploader->backoff, uploader->now_ns, delay_ns,
                     (uint32_t)nb_random_below(UINT32_MAX));
}

/* Returns whether the data budget can pay for `bytes`. If not, gives up the current file. */
static bool can_afford(struct nb_uploader *uploader, uint64_t bytes)
{
    if (bytes + bytes / 8 <= nb_data_budget_for_upload(uploader->setup.budget))
        return true;
    nb_error_set(&uploader->error,
                 "%s is left out, as --upload-budget has too little left; import it on the server",
                 current(uploader)->name);
    give_up(uploader);
    return false;
}

/* ---- Replies ---- */

static void on_refusal(struct nb_uploader *uploader)
{
    const struct nb_http_reply *reply = &uploader->http.reply;
    char reason[200];
    snprintf(reason, sizeof(reason), "%.*s", (int)reply->body_size, reply->body);
    reason[strcspn(reason, "<\r\n")] = '\0';
    nb_error_set(&uploader->error, "it answered HTTP %u: %s (%s); %s", reply->status,
                 reason[0] ? reason : "no reason", current(uploader)->name,
                 reply->status == 401 ? "give its token with --token-file"
                                      : "see the server's log");
    if (reply->status / 100 == 2)
        nb_error_set(&uploader->error, "it answered with a web page; check the address");
    if (reply->status == 401 && nb_secret_reread(uploader->setup.config->token_reader))
        retry_later(uploader, 0);
    else if (reply->status / 100 == 2 || reply->status == 500 ||
             nb_http_is_retryable(reply->status))
        retry_later(uploader, reply->retry_after_s == NB_HTTP_NO_DELAY
                                  ? NB_NEVER
                                  : reply->retry_after_s * NB_NS_PER_S);
    else
        give_up(uploader);
}

/* Chooses what to upload of a file that the server lacks, or gives the file up. */
static void choose_upload(struct nb_uploader *uploader)
{
    const enum nb_upload_mode mode = uploader->setup.config->mode;
    const int fd = current(uploader)->fd;
    const bool is_symbfile = makes_symbfiles(mode) && !uploader->lacks_symbfiles;
    struct stat status;
    uploader->size = fstat(fd, &status) == 0 ? (uint64_t)status.st_size : 0;
    uploader->is_empty =
        is_symbfile && nb_symbfile_from_elf_start(&uploader->maker, fd, &uploader->piece);
    if (mode == NB_UPLOAD_SYMBOLS && uploader->lacks_symbfiles) {
        nb_error_set(&uploader->error, "it takes no symbfiles; check the URL, or let it have whole "
                                       "programs with --symbol-upload auto");
        give_up(uploader);
    } else if (uploader->is_empty && nb_build_id_of(fd).size == 0) {
        finish_file(uploader, &uploader->counts.without_symbols);
    } else if (can_afford(uploader, is_symbfile ? nb_symbfile_from_elf_estimate(&uploader->maker)
                                                : uploader->size)) {
        uploader->request = is_symbfile ? NB_REQUEST_SYMBFILE : NB_REQUEST_BINARY;
    }
}

static void on_metadata_reply(struct nb_uploader *uploader, const struct nb_http_reply *reply)
{
    if (reply->status == 200 && !nb_http_is_html(reply))
        finish_file(uploader, &uploader->counts.present);
    else if (reply->status == 404)
        choose_upload(uploader);
    else if (reply->status == 503 && memmem(reply->body, reply->body_size, "upload", 6))
        finish_file(uploader, NULL); /* another device is uploading the file, and may yet fail */
    else
        on_refusal(uploader);
}

static void on_upload_reply(struct nb_uploader *uploader, const struct nb_http_reply *reply)
{
    const bool is_symbfile = uploader->request == NB_REQUEST_SYMBFILE;
    if (reply->status / 100 == 2 && !nb_http_is_html(reply)) {
        finish_file(uploader, &uploader->counts.uploaded);
    } else if (is_symbfile &&
               (reply->status == 404 || reply->status == 405 || reply->status == 501)) {
        uploader->lacks_symbfiles = true;
        uploader->attempts = 0;
        if (!uploader->has_fallen_back && uploader->setup.config->mode == NB_UPLOAD_AUTO)
            nb_log("%s took no symbfile, so it gets the whole of %s, and of any others that it "
                   "refuses",
                   uploader->backoff.address, current(uploader)->name);
        uploader->has_fallen_back = true;
        nb_symbfile_from_elf_stop(&uploader->maker);
        choose_upload(uploader);
    } else if (reply->status == 422 && (!is_symbfile || uploader->is_empty)) {
        finish_file(uploader, &uploader->counts.without_symbols);
    } else {
        on_refusal(uploader);
    }
}

/* ---- Requests ---- */

static void write_path(const struct nb_uploader *uploader, char path[PATH_SIZE])
{
    const struct nb_queued_file *file = current(uploader);
    char id[NB_HTLHASH_URL_SIZE];
    char name[3 * sizeof(file->name)];
    char hex[2 * NB_BUILD_ID_LIMIT + 1];
    nb_htlhash_for_url(&file->id, id);
    nb_text_percent_encode(file->name, name);
    if (uploader->request == NB_REQUEST_METADATA) {
        snprintf(path, PATH_SIZE, "/%.2s/%.2s/%s/metadata.json", id, id + 2, id);
    } else if (uploader->request == NB_REQUEST_SYMBFILE) {
        const struct nb_build_id build_id = nb_build_id_of(file->fd);
        nb_text_hex(build_id.bytes, build_id.size, hex);
        snprintf(path, PATH_SIZE, "/symbfile/%s?build_id=%s&filename=%s", id, hex, name);
    } else {
        snprintf(path, PATH_SIZE, "/upload?filename=%s", name);
    }
}

static bool start_request(struct nb_uploader *uploader)
{
    static const char *const type[] = {"Content-Type", "application/octet-stream", NULL};
    char path[PATH_SIZE];
    write_path(uploader, path);
    struct nb_http_request request = {"GET", path, .fields = uploader->fields};
    if (uploader->request != NB_REQUEST_METADATA)
        request = (struct nb_http_request){
            "POST",
            path,
            uploader->fields,
            type,
            uploader->request == NB_REQUEST_SYMBFILE ? NB_HTTP_CHUNKED : uploader->size,
            .expects_continue = true};
    uploader->stage = NB_UPLOADER_REQUESTING;
    uploader->has_body = false;
    uploader->offset = 0;
    return nb_http_client_start(&uploader->http, &request, uploader->now_ns, &uploader->error);
}

static bool is_unchanged(const struct nb_queued_file *file)
{
    struct nb_htlhash id;
    return nb_htlhash_of(file->fd, &id) && memcmp(&id, &file->id, sizeof(id)) == 0;
}

/* Passes the body's next piece to the HTTP client. False if the file was given up instead. */
static bool give_piece(struct nb_uploader *uploader)
{
    struct nb_writer *piece = &uploader->piece;
    bool is_last;
    if (!can_afford(uploader, sizeof(uploader->buffer) / 2))
        return false;
    uploader->attempts += !uploader->has_body;
    uploader->has_body = true;
    *piece = nb_writer_over(uploader->buffer, sizeof(uploader->buffer));
    if (uploader->request == NB_REQUEST_SYMBFILE) {
        is_last = !nb_symbfile_from_elf_step(&uploader->maker);
    } else {
        piece->size =
            nb_file_read_at(current(uploader)->fd, uploader->offset, piece->bytes,
                            (size_t)NB_MIN(piece->capacity, uploader->size - uploader->offset));
        uploader->offset += piece->size;
        is_last = piece->size == 0 || uploader->offset == uploader->size;
    }
    if (is_last && (piece->failed || !is_unchanged(current(uploader)))) {
        nb_error_set(&uploader->error, "a file changed on its way: %s", current(uploader)->name);
        give_up(uploader);
        return false;
    }
    nb_http_client_feed(&uploader->http, piece->bytes, piece->size, is_last);
    return true;
}

static void extend_deadline(struct nb_uploader *uploader)
{
    uploader->connection.deadline_ns = uploader->now_ns + uploader->setup.timeout_ms * NB_NS_PER_MS;
}

static enum nb_progress exchange(struct nb_uploader *uploader)
{
    struct nb_http_client *http = &uploader->http;
    struct nb_connection *connection = &uploader->connection;
    const uint64_t bytes_sent = connection->bytes_sent;
    if (nb_http_client_needs_piece(http)) {
        if (!give_piece(uploader))
            return NB_PENDING;
        extend_deadline(uploader);
    }
    const enum nb_progress progress = nb_http_client_step(http, uploader->now_ns, &uploader->error);
    if (connection->bytes_sent > bytes_sent)
        extend_deadline(uploader);
    if (connection->bytes_sent > bytes_sent && http->is_sent && uploader->has_body)
        connection->deadline_ns = uploader->now_ns + REPLY_TIMEOUT_NS;
    return progress;
}

struct nb_await nb_uploader_step(struct nb_uploader *uploader, bool may_dial, uint64_t now_ns)
{
    struct nb_connection *connection = &uploader->connection;
    enum nb_progress progress = NB_PENDING;
    uploader->now_ns = now_ns;
    if (uploader->stage == NB_UPLOADER_IDLE && nb_uploader_due_ns(uploader) <= now_ns) {
        nb_http_client_keep_alive(&uploader->http);
        if (connection->state == NB_CLOSED && !may_dial)
            return (struct nb_await){-1, 0, NB_NEVER};
        if (connection->route->tls && !nb_clock_is_set()) /* no certificate is valid yet */
            uploader->backoff.retry_ns = now_ns + NB_NS_PER_S;
        else if (can_afford(uploader,
                            METADATA_REQUEST_BYTES +
                                (connection->state == NB_CLOSED ? connection->opening_bytes : 0)))
            uploader->stage = NB_UPLOADER_CONNECTING;
        extend_deadline(uploader);
    }
    if (uploader->stage == NB_UPLOADER_CONNECTING) {
        progress = nb_connection_open(connection, NB_HTTP_PROTOCOL, now_ns, &uploader->error);
        if (progress == NB_DONE && !start_request(uploader))
            progress = NB_FAILED;
    }
    if (uploader->stage == NB_UPLOADER_REQUESTING && progress != NB_FAILED)
        progress = exchange(uploader);

    if (progress == NB_FAILED) {
        retry_later(uploader, NB_NEVER);
    } else if (progress == NB_DONE) {
        uploader->stage = NB_UPLOADER_IDLE;
        (uploader->request == NB_REQUEST_METADATA ? on_metadata_reply : on_upload_reply)(
            uploader, &uploader->http.reply);
    }
    return uploader->stage == NB_UPLOADER_IDLE
               ? (struct nb_await){-1, 0, nb_uploader_due_ns(uploader)}
               : connection->await;
}

void nb_uploader_finish(struct nb_uploader *uploader)
{
    const bool is_unanswered = uploader->stage != NB_UPLOADER_IDLE && !uploader->has_body;
    nb_error_set(&uploader->error,
                 is_unanswered ? NB_TIMEOUT_MESSAGE : "the run ended first; raise --exit-timeout");
    if (uploader->queue.count > 0)
        nb_backoff_log_failure(&uploader->backoff, &uploader->error, false);
    while (uploader->queue.count > 0)
        finish_file(uploader, &uploader->counts.failed);
    nb_connection_close(&uploader->connection);
}
