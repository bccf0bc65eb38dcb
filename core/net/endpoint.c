#include "net/endpoint.h"

#include "base/base64.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define PROXY_PORT 1080 /* curl's default */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define PATH_CHARACTERS NAME_CHARACTERS "/~%:@!$&'()*+,;="

static bool skip(const char **at, const char *prefix)
{
    bool found = strncasecmp(*at, prefix, strlen(prefix)) == 0;
    *at += found ? strlen(prefix) : 0;
    return found;
}

static bool parse(const char *at, struct nb_endpoint *endpoint)
{
    *endpoint = (struct nb_endpoint){.scheme = skip(&at, "https://")  ? NB_SCHEME_HTTPS
                                               : skip(&at, "http://") ? NB_SCHEME_HTTP
                                                                      : NB_SCHEME_NONE};
    bool bracketed = skip(&at, "[");
    size_t length = strspn(at, bracketed ? NAME_CHARACTERS ":%" : NAME_CHARACTERS);
    snprintf(endpoint->host, sizeof(endpoint->host), "%.*s", (int)length, at);
    at += length;
    if (length == 0 || length >= sizeof(endpoint->host) || (bracketed && !skip(&at, "]")))
        return false;

    uint64_t port;
    if (skip(&at, ":")) {
        if (!nb_text_number(&at, 10, &port) || port == 0 || port > UINT16_MAX)
            return false;
        nb_endpoint_default_port(endpoint, (uint16_t)port);
    }
    length = strspn(at, PATH_CHARACTERS);
    if (at[length] != '\0' || (length > 0 && *at != '/') || length > sizeof(endpoint->path) / 4 * 3)
        return false;
    endpoint->ends_in_slash = length > 0 && at[length - 1] == '/';
    while (length > 0 && at[length - 1] == '/')
        length--;
    memcpy(endpoint->path, at, length);
    return true;
}

bool nb_endpoint_parse(const char *text, struct nb_endpoint *endpoint, struct nb_error *error)
{
    if (parse(text, endpoint))
        return true;
    if (strpbrk(text, "@?")) /* the text may hold a secret, so it is not quoted */
        return NB_FAIL(error, "a URL here takes no user, password or query; send them in a header");
    return NB_FAIL(error,
                   "'%.100s' is not an endpoint; write HOST:PORT, as in 127.0.0.1:4317, or a URL",
                   text);
}

void nb_endpoint_default_port(struct nb_endpoint *endpoint, uint16_t port)
{
    if (endpoint->port[0])
        return;
    bool bracketed = strchr(endpoint->host, ':');
    snprintf(endpoint->port, sizeof(endpoint->port), "%u", port);
    snprintf(endpoint->authority, sizeof(endpoint->authority), "%s%s%s:%u", bracketed ? "[" : "",
             endpoint->host, bracketed ? "]" : "", port);
}

bool nb_proxy_parse(const char *text, struct nb_proxy *proxy, struct nb_error *error)
{
    char user[256];
    skip(&text, "http://");
    const char *at_sign = strrchr(text, '@');
    if (strstr(text, "://") || (at_sign && (size_t)(at_sign - text) >= sizeof(user)) ||
        !parse(at_sign ? at_sign + 1 : text, &proxy->endpoint) || proxy->endpoint.path[0])
        return NB_FAIL(error, "that is not an HTTP proxy; write http://[USER:PASSWORD@]HOST:PORT");
    nb_endpoint_default_port(&proxy->endpoint, PROXY_PORT);

    proxy->credentials[0] = '\0';
    if (at_sign) {
        nb_text_percent_decode(text, (size_t)(at_sign - text), user, sizeof(user));
        nb_base64_encode((const uint8_t *)user, strlen(user), stpcpy(proxy->credentials, "Basic "));
    }
    return true;
}

/* Stores an IP address in IPv6 form. Returns its width as written (32 or 128), or 0 if invalid. */
static size_t parse_address(const char *text, uint8_t (*bytes)[16])
{
    memcpy(*bytes, (const uint8_t[16]){[10] = 0xff, 0xff}, sizeof(*bytes));
    return inet_pton(AF_INET, text, *bytes + 12) == 1 ? 32
           : inet_pton(AF_INET6, text, *bytes) == 1   ? 128
                                                      : 0;
}

static bool is_in_subnet(const char *host, char *subnet)
{
    uint8_t own[16];
    uint8_t base[16];
    size_t width = parse_address(strsep(&subnet, "/"), &base);
    uint64_t bits = width;
    if (width == 0 || parse_address(host, &own) == 0 ||
        (subnet && !nb_text_number((const char **)&subnet, 10, &bits)) || bits > width)
        return false;
    bits += 128 - width;
    return memcmp(own, base, (size_t)bits / 8) == 0 &&
           (bits % 8 == 0 || (own[bits / 8] ^ base[bits / 8]) >> (8 - bits % 8) == 0);
}

static bool is_in_domain(const char *name, const char *domain)
{
    domain += strspn(domain, "*.");
    return *domain && nb_text_ends_with(name, domain) &&
           (strlen(name) == strlen(domain) || name[strlen(name) - strlen(domain) - 1] == '.');
}

static bool is_listed(const struct nb_endpoint *endpoint, const char *list)
{
    for (size_t length; *(list += strspn(list, ", \t")); list += length) {
        char item[sizeof(endpoint->authority)];
        length = strcspn(list, ", \t");
        snprintf(item, sizeof(item), "%.*s", (int)length, list);
        if (strcmp(item, "*") == 0 || is_in_domain(endpoint->host, item) ||
            is_in_domain(endpoint->authority, item) || is_in_subnet(endpoint->host, item))
            return true;
    }
    return false;
}

bool nb_endpoint_is_loopback(const struct nb_endpoint *endpoint)
{
    return is_listed(endpoint, "localhost,127.0.0.0/8,::1");
}

bool nb_proxy_is_bypassed(const struct nb_endpoint *endpoint, const char *no_proxy)
{
    return nb_endpoint_is_loopback(endpoint) || (no_proxy && is_listed(endpoint, no_proxy));
}
