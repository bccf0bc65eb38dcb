#include "routes.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define OCTET_STREAM "application/octet-stream"

struct url {
    size_t count;
    const char *parts[4];
    char text[256];
};

static bool split(const char *text, struct url *url)
{
    char *rest = url->text;
    url->count = 0;
    if (text[0] != '/' ||
        (size_t)snprintf(rest, sizeof(url->text), "%s", text + 1) >= sizeof(url->text))
        return false;
    while (rest && url->count < NB_COUNT(url->parts))
        url->parts[url->count++] = strsep(&rest, "/");
    return !rest;
}

static bool has_part(const struct url *url, size_t count, size_t which, const char *text)
{
    return url->count == count && strcmp(url->parts[which], text) == 0;
}

static enum MHD_Result refuse_id(struct MHD_Connection *connection)
{
    return nb_reply_text(connection, MHD_HTTP_BAD_REQUEST,
                         "that is not an id; `nanobee id FILE` prints a file's");
}

static enum MHD_Result refuse_route(struct MHD_Connection *connection)
{
    return nb_reply_text(connection, MHD_HTTP_NOT_FOUND, "there is no such route");
}

/* ---- Reading ---- */

static void list_entry(void *entries, const struct nb_symbol_entry *entry)
{
    json_array_append_new(entries, nb_symbol_entry_json(entry));
}

static enum MHD_Result get_status(const struct nb_symbol_store *store,
                                  struct MHD_Connection *connection)
{
    json_t *entries = json_array();
    nb_symbol_store_each(store, list_entry, entries);
    return nb_reply_json(
        connection,
        json_pack("{s:I, s:o}", "count", (json_int_t)json_array_size(entries), "entries", entries));
}

/* /a/b/ID/NAME */
static enum MHD_Result get_symbols(struct nb_uploads *uploads, struct MHD_Connection *connection,
                                   const struct url *url)
{
    char path[PATH_MAX];
    struct nb_htlhash id;
    const char *text = url->parts[2];
    if (!nb_htlhash_from_url(text, &id) || strlen(url->parts[0]) != 2 ||
        strlen(url->parts[1]) != 2 || strncmp(url->parts[0], text, 2) != 0 ||
        strncmp(url->parts[1], text + 2, 2) != 0)
        return refuse_id(connection);

    nb_symbol_store_path(uploads->store, &id, url->parts[3], path);
    if (nb_uploads_pending(uploads, &id) && access(path, F_OK) != 0)
        return nb_reply_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "it is being uploaded");
    return nb_reply_file(connection, path,
                         has_part(url, 4, 3, "ranges") ? OCTET_STREAM : "application/json");
}

/* /buildid/HEX/KIND */
static enum MHD_Result get_elf(const struct nb_symbol_store *store,
                               struct MHD_Connection *connection, const struct url *url)
{
    char path[PATH_MAX];
    struct nb_build_id id;
    if (!nb_build_id_from_hex(url->parts[1], &id))
        return refuse_id(connection);
    nb_symbol_store_build_path(store, &id, url->parts[2], path);
    return nb_reply_file(connection, path, OCTET_STREAM);
}

static enum MHD_Result get(struct nb_routes *routes, struct MHD_Connection *connection,
                           const struct url *url)
{
    if (has_part(url, 1, 0, "status"))
        return get_status(routes->uploads.store, connection);
    if (has_part(url, 3, 0, "buildid") &&
        (has_part(url, 3, 2, "debuginfo") || has_part(url, 3, 2, "executable")))
        return get_elf(routes->uploads.store, connection, url);
    if (has_part(url, 4, 3, "ranges") || has_part(url, 4, 3, "metadata.json"))
        return get_symbols(&routes->uploads, connection, url);
    return refuse_route(connection);
}

/* ---- Writing ---- */

static bool carries_token(struct MHD_Connection *connection, const char *token)
{
    static const char scheme[] = "Bearer ";
    const char *given =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION);
    return given && strncasecmp(given, scheme, strlen(scheme)) == 0 &&
           nb_text_equals_secret(given + strlen(scheme), token);
}

static enum MHD_Result post(struct nb_routes *routes, struct MHD_Connection *connection,
                            const struct url *url, struct nb_upload **upload)
{
    struct nb_htlhash id;
    bool is_symbfile = url->count > 1 && strcmp(url->parts[0], "symbfile") == 0;
    if (!is_symbfile && !has_part(url, 1, 0, "upload"))
        return refuse_route(connection);
    if (routes->token && !carries_token(connection, routes->token))
        return nb_reply_text(connection, MHD_HTTP_UNAUTHORIZED,
                             "uploads need the header Authorization: Bearer TOKEN");
    if (is_symbfile && (url->count != 2 || !nb_htlhash_from_url(url->parts[1], &id)))
        return refuse_id(connection);
    return nb_upload_begin(&routes->uploads, connection, is_symbfile ? &id : NULL, upload);
}

enum MHD_Result nb_routes_handle(void *context, struct MHD_Connection *connection, const char *url,
                                 const char *method, const char *version, const char *bytes,
                                 size_t *size, void **request)
{
    (void)version;
    size_t taken = *size;
    *size = 0;
    if (*request && *request != context)
        return nb_upload_feed(*request, connection, bytes, taken);
    /* A reply in the first callback would close the connection, and an agent makes many requests.
     * So a request other than POST is marked with `context`, and answered in the next callback. */
    if (strcmp(method, MHD_HTTP_METHOD_POST) != 0 && (!*request || taken > 0)) {
        *request = context;
        return taken == 0 ? MHD_YES : MHD_NO;
    }
    struct url parts;
    if (!split(url, &parts))
        return refuse_route(connection);
    if (strcmp(method, MHD_HTTP_METHOD_POST) == 0)
        return post(context, connection, &parts, (struct nb_upload **)request);
    if (strcmp(method, MHD_HTTP_METHOD_GET) == 0 || strcmp(method, MHD_HTTP_METHOD_HEAD) == 0)
        return get(context, connection, &parts);
    return nb_reply_text(connection, MHD_HTTP_NOT_IMPLEMENTED, "use GET, HEAD or POST");
}

void nb_routes_end(void *context, struct MHD_Connection *connection, void **request,
                   enum MHD_RequestTerminationCode why)
{
    (void)connection, (void)why;
    if (*request && *request != context)
        nb_upload_end(*request);
    *request = NULL;
}
