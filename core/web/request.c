#include "web/request.h"

#include "base/base64.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

void nb_request_init(struct nb_request *request, const struct nb_access_rules *access_rules)
{
    memset(request, 0, sizeof(*request));
    request->access_rules = access_rules;
}

static void refuse(struct nb_request *request, uint16_t status, const char *reason)
{
    request->status = status;
    request->reason = reason;
}

static bool host_matches(const char *host, const char *name)
{
    size_t length = strlen(name);
    return strncasecmp(host, name, length) == 0 &&
           (host[length] == '\0' || strcasecmp(host + length, ".local") == 0);
}

static bool is_our_host(const struct nb_access_rules *access_rules, char *host)
{
    struct in6_addr address;
    bool is_v6 = host[0] == '[';
    char *port = host + (is_v6 ? strcspn(host, "]") : strcspn(host, ":"));
    if (is_v6 && *port == ']')
        *port++ = '\0';
    if (*port && (*port != ':' || port[1 + strspn(port + 1, "0123456789")] != '\0'))
        return false;
    *port = '\0';
    const char *const *name = access_rules->hosts;
    while (*name && !host_matches(host, *name))
        name++;
    return *name || strcasecmp(host, "localhost") == 0 ||
           inet_pton(is_v6 ? AF_INET6 : AF_INET, host + is_v6, &address) == 1;
}

/* Accepts a bearer token or, for browsers, Basic with the token as any user's password. */
static bool carries_token(const struct nb_access_rules *access_rules, char *credentials)
{
    const char *scheme = strsep(&credentials, " ");
    if (!access_rules->token || !credentials)
        return false;
    credentials = nb_text_trim(credentials);
    if (strcasecmp(scheme, "Basic") == 0) {
        size_t size = strlen(credentials);
        credentials[nb_base64_decode(credentials, size, (uint8_t *)credentials, size)] = '\0';
        strsep(&credentials, ":");
    } else if (strcasecmp(scheme, "Bearer") != 0) {
        return false;
    }
    return credentials && nb_text_equals_secret(credentials, access_rules->token);
}

static void parse_request_line(struct nb_request *request, char *line)
{
    const char *method = strsep(&line, " ");
    const char *target = strsep(&line, " ");
    request->is_head = strcmp(method, "HEAD") == 0;
    request->is_http10 = line && strcmp(line, "HTTP/1.0") == 0;
    if (!line || (!request->is_http10 && strcmp(line, "HTTP/1.1") != 0))
        refuse(request, 400, "this is not an HTTP/1 request");
    else if (!request->is_head && strcmp(method, "GET") != 0)
        refuse(request, 405, "the server is read-only; use GET");
    else if (target[0] != '/')
        refuse(request, 400, "the target is not a path");
    else
        memcpy(request->target, target, strlen(target) + 1);
}

static void parse_field(struct nb_request *request, char *line)
{
    const char *name = strsep(&line, ":");
    if (!line || name[0] == '\0' || strpbrk(name, " \t")) {
        refuse(request, 400, "a header is malformed");
    } else if (strcasecmp(name, "Host") == 0) {
        if (request->has_host || !is_our_host(request->access_rules, nb_text_trim(line)))
            refuse(request, 403, "that Host is not this device's; add it with --serve-host");
        request->has_host = true;
    } else if (strcasecmp(name, "Authorization") == 0) {
        request->has_token = carries_token(request->access_rules, nb_text_trim(line));
    } else if (strcasecmp(name, "Accept-Encoding") == 0) {
        request->accepts_gzip = strcasestr(line, "gzip") != NULL;
    }
}

static void end_head(struct nb_request *request)
{
    if (!request->has_host && !request->is_http10)
        refuse(request, 400, "the Host header is missing");
    else if (request->access_rules->token && !request->has_token)
        refuse(request, 401, "give the token, as the password or as a bearer token");
    else
        request->status = 200;
}

/* A header that is too long, such as another program's cookie, is truncated and not refused. */
static void parse_line(struct nb_request *request)
{
    char *line = request->line;
    size_t size = request->line_size;
    size -= size > 0 && line[size - 1] == '\r';
    line[size] = '\0';
    request->line_size = 0;
    if (request->target[0] && size > 0)
        parse_field(request, line);
    else if (request->target[0])
        end_head(request);
    else if (size > 0)
        parse_request_line(request, line);
}

void nb_request_feed(struct nb_request *request, const char *bytes, size_t size)
{
    for (const char *at = bytes; at < bytes + size && request->status == 0; at++) {
        if (++request->head_size > NB_REQUEST_HEAD_LIMIT)
            refuse(request, 431, "the headers are over 16 KiB");
        else if (*at == '\n')
            parse_line(request);
        else if ((uint8_t)*at < ' ' && *at != '\r' && *at != '\t')
            refuse(request, 400, "this is not an HTTP/1 request; use http://, and not https://");
        else if (request->line_size + 1 < sizeof(request->line))
            request->line[request->line_size++] = *at;
        else if (!request->target[0])
            refuse(request, 414, "the target is over 2 KiB");
    }
}

size_t nb_request_path_size(const struct nb_request *request)
{
    return strcspn(request->target, "?");
}

bool nb_request_is_for(const struct nb_request *request, const char *path)
{
    size_t size = nb_request_path_size(request);
    return size == strlen(path) && memcmp(request->target, path, size) == 0;
}

bool nb_request_parameter(const struct nb_request *request, const char *name, char *value,
                          size_t capacity)
{
    const size_t length = strlen(name);
    value[0] = '\0';
    for (const char *at = strchr(request->target, '?'); at; at = strchr(at + 1, '&')) {
        if (strncmp(at + 1, name, length) == 0 && at[1 + length] == '=')
            nb_text_percent_decode(at + 2 + length, strcspn(at + 2 + length, "&"), value, capacity);
    }
    return value[0] != '\0';
}
