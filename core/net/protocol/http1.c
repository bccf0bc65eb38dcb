#include "net/protocol/http1.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define REPLY_LIMIT (32 * NB_KIB) /* including the head and the chunk framing */
#define MALFORMED "it broke the HTTP/1.1 protocol"

bool nb_http_add_fields(char *text, size_t capacity, const char *const *fields)
{
    for (size_t used = strlen(text); fields && fields[0]; fields += 2) {
        if (fields[1])
            used +=
                (size_t)snprintf(text + used, capacity - used, "%s: %s\r\n", fields[0], fields[1]);
        if (used >= capacity)
            return false;
    }
    return true;
}

void nb_http_reply_init(struct nb_http_reply *reply)
{
    memset(reply, 0, sizeof(*reply));
    reply->retry_after_s = NB_HTTP_NO_DELAY;
}

static bool on_status(struct nb_http_reply *reply, const char *line)
{
    const char *at = line + strnlen(line, strlen("HTTP/1.1 "));
    uint64_t status;
    if (at[-(at > line)] != ' ' || !nb_text_number(&at, 10, &status) || status < 100 ||
        status > 999)
        return false;
    reply->got_continue |= status == 100;
    reply->status = status < 200 ? 0 : (uint32_t)status;
    reply->must_close = line[strlen("HTTP/1.")] == '0';
    reply->expected = NB_HTTP_HEADER;
    return true;
}

/* Returns an HTTP date as seconds since 1970, or 0 if the text is not a date. */
static int64_t parse_date(const char *text)
{
    struct tm parts = {0};
    return strptime(text, "%a, %d %b %Y %H:%M:%S GMT", &parts) ? timegm(&parts) : 0;
}

static bool on_header(struct nb_http_reply *reply, char *line)
{
    const char *name = strsep(&line, ":");
    const char *value = line ? nb_text_trim(line) : "";
    const char *at = value;
    uint64_t number;
    bool is_number = nb_text_number(&at, 10, &number) && *at == '\0';
    if (strcasecmp(name, "content-length") == 0) {
        if (!is_number || (reply->has_length && reply->left != number))
            return false;
        reply->has_length = true;
        reply->left = number;
    } else if (strcasecmp(name, "transfer-encoding") == 0) {
        reply->is_chunked = nb_text_ends_with(value, "chunked");
    } else if (strcasecmp(name, "connection") == 0) {
        reply->must_close |= strcasestr(value, "close") != NULL;
    } else if (strcasecmp(name, "content-encoding") == 0) {
        reply->is_gzipped = strcasecmp(value, "gzip") == 0;
    } else if (strcasecmp(name, "content-type") == 0) {
        reply->is_protobuf = strcasestr(value, "protobuf") != NULL;
    } else if (strcasecmp(name, "date") == 0) {
        reply->date_s = parse_date(value);
    } else if (strcasecmp(name, "retry-after") == 0) {
        reply->retry_date_s = parse_date(value);
        reply->retry_after_s = is_number ? (uint32_t)NB_MIN(number, INT32_MAX) : NB_HTTP_NO_DELAY;
    }
    return true;
}

static void end_head(struct nb_http_reply *reply)
{
    if (reply->status == 0) {
        reply->expected = NB_HTTP_STATUS;
        reply->has_length = reply->is_chunked = false;
        return;
    }
    /* Count from the peer's Date header if there is one, since our clock may be wrong. */
    if (reply->retry_date_s) {
        int64_t delay_s = reply->retry_date_s - (reply->date_s ? reply->date_s : time(NULL));
        reply->retry_after_s = (uint32_t)NB_MIN(NB_MAX(delay_s, 0), INT32_MAX);
    }
    reply->expected = reply->is_chunked ? NB_HTTP_CHUNK_SIZE : NB_HTTP_BODY;
    reply->is_complete = reply->status == 204 || reply->status == 304 || reply->is_tunnel ||
                         (!reply->is_chunked && reply->has_length && reply->left == 0);
    if (!reply->is_complete && !reply->is_chunked && !reply->has_length) {
        reply->must_close = true;
        reply->left = UINT64_MAX;
    }
}

static bool on_chunk_size(struct nb_http_reply *reply, const char *line)
{
    if (!nb_text_number(&line, 16, &reply->left) || !strchr("; \t", *line))
        return false;
    reply->expected = reply->left > 0 ? NB_HTTP_BODY : NB_HTTP_TRAILER;
    return true;
}

static bool on_line(struct nb_http_reply *reply, char *line)
{
    switch (reply->expected) {
    case NB_HTTP_STATUS:
        return on_status(reply, line);
    case NB_HTTP_HEADER:
        if (*line != '\0')
            return on_header(reply, line);
        end_head(reply);
        return true;
    case NB_HTTP_CHUNK_SIZE:
        return on_chunk_size(reply, line);
    case NB_HTTP_CHUNK_END:
        reply->expected = NB_HTTP_CHUNK_SIZE;
        return *line == '\0';
    default:
        reply->is_complete = *line == '\0';
        return true;
    }
}

static void take_line_byte(struct nb_http_reply *reply, uint8_t byte)
{
    static const char version[] = "HTTP/1.";
    if (reply->expected == NB_HTTP_STATUS && reply->line_size < strlen(version) &&
        byte != (uint8_t)version[reply->line_size]) {
        reply->failure = "it does not speak plain HTTP/1.1";
    } else if (byte == '\n') {
        reply->line[reply->line_size] = '\0';
        reply->line_size = 0;
        reply->failure = on_line(reply, reply->line) ? NULL : MALFORMED;
    } else if (byte != '\r' && reply->line_size + 1 < sizeof(reply->line)) {
        reply->line[reply->line_size++] = (char)byte;
    }
}

static void take_body_byte(struct nb_http_reply *reply, uint8_t byte)
{
    if (reply->body_size == sizeof(reply->body)) { /* do not pay to receive the rest */
        reply->is_complete = reply->must_close = true;
        return;
    }
    reply->body[reply->body_size++] = byte;
    if (--reply->left > 0)
        return;
    reply->expected = NB_HTTP_CHUNK_END;
    reply->is_complete = !reply->is_chunked;
}

void nb_http_receive(struct nb_http_reply *reply, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size && !reply->failure; i++) {
        if (reply->is_complete)
            reply->must_close = true;
        else if (++reply->received > REPLY_LIMIT)
            reply->failure = "its reply is over 32 KiB";
        else if (reply->expected == NB_HTTP_BODY)
            take_body_byte(reply, bytes[i]);
        else
            take_line_byte(reply, bytes[i]);
    }
}

void nb_http_receive_end(struct nb_http_reply *reply)
{
    reply->must_close = true;
    if (reply->expected == NB_HTTP_BODY && !reply->is_chunked && !reply->has_length)
        reply->is_complete = !reply->failure;
}

bool nb_http_is_retryable(uint32_t status)
{
    return status / 100 == 3 || status == 429 || (status >= 502 && status <= 504);
}

bool nb_http_is_html(const struct nb_http_reply *reply)
{
    const char *body = (const char *)reply->body;
    const char *tag =
        reply->is_protobuf || reply->is_gzipped ? NULL : memchr(body, '<', reply->body_size);
    return tag && !memchr(body, '{', (size_t)(tag - body));
}
