#include "reply.h"

#include "base/text.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static enum MHD_Result send_reply(struct MHD_Connection *connection, unsigned status,
                                  struct MHD_Response *response, const char *type)
{
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    if (status == MHD_HTTP_SERVICE_UNAVAILABLE)
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "5");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result nb_reply_json(struct MHD_Connection *connection, json_t *body)
{
    char *text = json_dumps(body, JSON_COMPACT);
    json_decref(body);
    return send_reply(
        connection, MHD_HTTP_OK,
        text ? MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE) : NULL,
        "application/json");
}

enum MHD_Result nb_reply_text(struct MHD_Connection *connection, unsigned status, const char *text)
{
    char line[512];
    size_t size = nb_text_clean(text, strlen(text), line, sizeof(line));
    line[size++] = '\n';
    return send_reply(connection, status,
                      MHD_create_response_from_buffer(size, line, MHD_RESPMEM_MUST_COPY),
                      "text/plain; charset=utf-8");
}

enum MHD_Result nb_reply_file(struct MHD_Connection *connection, const char *path, const char *type)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &status) == 0)
        return send_reply(connection, MHD_HTTP_OK,
                          MHD_create_response_from_fd64((uint64_t)status.st_size, fd), type);
    nb_close(&fd);
    /* Receivers take a 404 as final, so any other failure must have another status. */
    return errno == ENOENT
               ? nb_reply_text(connection, MHD_HTTP_NOT_FOUND, "no such file is stored")
               : nb_reply_text(connection, MHD_HTTP_INTERNAL_SERVER_ERROR, strerror(errno));
}
