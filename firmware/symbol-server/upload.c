#include "upload.h"

#include "base/log.h"
#include "base/text.h"
#include "ingest.h"
#include "list.h"
#include "os/clock.h"
#include "os/file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

struct nb_upload {
    struct nb_uploads *uploads;
    struct nb_upload *next; /* in the list of pending uploads */
    struct nb_symbol_entry entry;
    struct nb_temp_file temp;
    bool is_symbfile;
    uint64_t size, deadline_ns;
    int cause; /* 0, or the errno of the upload's failure */
    struct nb_error error;
};

void nb_uploads_init(struct nb_uploads *uploads, const struct nb_symbol_store *store,
                     uint64_t size_limit)
{
    *uploads = (struct nb_uploads){store, size_limit, .mutex = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&uploads->ingest_slots, 0, (unsigned)NB_MAX(sysconf(_SC_NPROCESSORS_ONLN), 1));
}

/* ---- Pending uploads ---- */

bool nb_uploads_pending(struct nb_uploads *uploads, const struct nb_htlhash *id)
{
    pthread_mutex_lock(&uploads->mutex);
    const struct nb_upload *upload = uploads->pending;
    while (upload && memcmp(&upload->entry.id, id, sizeof(*id)) != 0)
        upload = upload->next;
    pthread_mutex_unlock(&uploads->mutex);
    return upload != NULL;
}

static void set_pending(struct nb_upload *upload, bool is_pending)
{
    pthread_mutex_lock(&upload->uploads->mutex);
    struct nb_upload **link = &upload->uploads->pending;
    while (*link && *link != upload)
        link = &(*link)->next;
    if (is_pending || *link)
        *link = is_pending ? upload : upload->next;
    pthread_mutex_unlock(&upload->uploads->mutex);
}

/* ---- Replies ---- */

json_t *nb_symbol_entry_json(const struct nb_symbol_entry *entry)
{
    char id[NB_HTLHASH_URL_SIZE];
    char hex[2 * NB_HTLHASH_SIZE + 1];
    nb_htlhash_for_url(&entry->id, id);
    nb_text_hex(entry->id.bytes, NB_HTLHASH_SIZE, hex);
    return json_pack("{s:s, s:s, s:s, s:I}", "file_id", id, "file_id_hex", hex, "filename",
                     entry->filename, "num_symbols", (json_int_t)entry->summary.functions);
}

static enum MHD_Result refuse(const struct nb_upload *upload, struct MHD_Connection *connection)
{
    int cause = upload->cause;
    unsigned status = cause == ENODATA                     ? MHD_HTTP_UNPROCESSABLE_CONTENT
                      : cause == EINVAL                    ? MHD_HTTP_BAD_REQUEST
                      : cause == EAGAIN                    ? MHD_HTTP_SERVICE_UNAVAILABLE
                      : cause == EFBIG                     ? MHD_HTTP_CONTENT_TOO_LARGE
                      : cause == ENOSPC || cause == EDQUOT ? MHD_HTTP_INSUFFICIENT_STORAGE
                                                           : MHD_HTTP_INTERNAL_SERVER_ERROR;
    struct nb_error message;
    nb_error_set(&message, "cannot take %s: %s", upload->entry.filename, upload->error.message);
    nb_log("%s", message.message);
    return nb_reply_text(connection, status, message.message);
}

static enum MHD_Result accept_file(const struct nb_symbol_entry *entry, bool placed,
                                   struct MHD_Connection *connection)
{
    json_t *body = nb_symbol_entry_json(entry);
    json_object_set_new(body, "status", json_string(placed ? "ok" : "already_exists"));
    json_object_set_new(body, "ranges_size", json_integer((json_int_t)entry->ranges_size));
    if (placed)
        nb_log("stored %s: %" PRIu64 " functions, %" PRIu64 " lines", entry->filename,
               entry->summary.functions, entry->summary.lines);
    return nb_reply_json(connection, body);
}

/* ---- One upload ---- */

static void check_size(struct nb_upload *upload, uint64_t size)
{
    if (size > upload->uploads->size_limit) {
        upload->cause = EFBIG;
        nb_error_set(&upload->error, "it is over the limit of %" PRIu64 " bytes (--max-upload)",
                     upload->uploads->size_limit);
    }
}

static void read_request(struct nb_upload *upload, struct MHD_Connection *connection)
{
    const char *name = "unknown";
    size_t size = strlen(name);
    MHD_lookup_connection_value_n(connection, MHD_GET_ARGUMENT_KIND, "filename", strlen("filename"),
                                  &name, &size);
    name = name ? name : "";
    nb_text_clean(name, size, upload->entry.filename, sizeof(upload->entry.filename));
    if (size == 0 || size >= NB_FILENAME_SIZE || memchr(name, '/', size) ||
        strcmp(name, "..") == 0) {
        upload->cause = EINVAL;
        nb_error_set(&upload->error, "filename must be a name of up to 255 bytes, and not a path");
    }

    const char *hex = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "build_id");
    if (hex && *hex && !nb_build_id_from_hex(hex, &upload->entry.build_id)) {
        upload->cause = EINVAL;
        nb_error_set(&upload->error, "build_id must be up to %d bytes, in hex", NB_BUILD_ID_LIMIT);
    }

    uint64_t length;
    const char *text =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (text && nb_text_number(&text, 10, &length))
        check_size(upload, length);
}

enum MHD_Result nb_upload_begin(struct nb_uploads *uploads, struct MHD_Connection *connection,
                                const struct nb_htlhash *id, struct nb_upload **upload)
{
    struct nb_upload *created = nb_check_alloc(malloc(sizeof(*created)));
    *created =
        (struct nb_upload){uploads, .temp.fd = -1, .is_symbfile = id != NULL,
                           .deadline_ns = nb_clock_now_ns() + NB_UPLOAD_SECONDS * NB_NS_PER_S};
    read_request(created, connection);
    if (!created->cause && !nb_temp_file_init(&created->temp, uploads->store, &created->error))
        created->cause = errno;
    if (created->cause) {
        enum MHD_Result result = refuse(created, connection);
        nb_upload_end(created);
        return result;
    }
    if (id) {
        created->entry.id = *id;
        set_pending(created, true);
    }
    *upload = created;
    return MHD_YES;
}

static bool ingest(struct nb_upload *upload, bool *placed)
{
    const struct nb_symbol_store *store = upload->uploads->store;
    if (upload->is_symbfile)
        return nb_ingest_symbfile(store, &upload->temp, &upload->entry, placed, &upload->error);
    return nb_ingest_executable(store, upload->temp.path, NULL, &upload->entry, placed,
                                &upload->error);
}

static enum MHD_Result finish(struct nb_upload *upload, struct MHD_Connection *connection)
{
    bool placed = false;
    if (!upload->cause && !upload->is_symbfile && nb_htlhash_of(upload->temp.fd, &upload->entry.id))
        set_pending(upload, true);
    if (!upload->cause) {
        while (sem_wait(&upload->uploads->ingest_slots) != 0)
            continue;
        upload->cause = ingest(upload, &placed) ? 0 : errno;
        sem_post(&upload->uploads->ingest_slots);
    }
    set_pending(upload, false);
    nb_temp_file_deinit(&upload->temp);
    return upload->cause ? refuse(upload, connection)
                         : accept_file(&upload->entry, placed, connection);
}

/* libmicrohttpd cannot reply in the middle of a body. So after a failure the rest of the body is
 * read and discarded, up to twice the size limit. */
enum MHD_Result nb_upload_feed(struct nb_upload *upload, struct MHD_Connection *connection,
                               const char *bytes, size_t size)
{
    if (size == 0)
        return finish(upload, connection);
    upload->size += size;
    check_size(upload, upload->size);
    if (!upload->cause && !nb_file_write(upload->temp.fd, bytes, size)) {
        upload->cause = errno;
        nb_error_set(&upload->error, "cannot write to the store: %s", strerror(errno));
    }
    if (upload->cause)
        nb_temp_file_deinit(&upload->temp);
    return upload->size / 2 <= upload->uploads->size_limit &&
                   nb_clock_now_ns() < upload->deadline_ns
               ? MHD_YES
               : MHD_NO;
}

void nb_upload_end(struct nb_upload *upload)
{
    set_pending(upload, false);
    nb_temp_file_deinit(&upload->temp);
    free(upload);
}
