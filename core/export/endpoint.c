#include "export/endpoint.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define DEFAULT_PORT 4317
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define NAME_CHARACTERS HEX_DIGITS "ghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ.-_"

bool nb_endpoint_parse(const char *text, struct nb_endpoint *endpoint, struct nb_error *error)
{
    if (strncasecmp(text, "https://", 8) == 0)
        return NB_FAIL(error,
                       "cannot use %s: this build has no TLS; send to a Collector or a proxy "
                       "nearby, over http://",
                       text);

    const char *host = text + (strncasecmp(text, "http://", 7) == 0 ? 7 : 0);
    bool bracketed = *host == '[';
    host += bracketed;
    size_t length = strspn(host, bracketed ? NAME_CHARACTERS ":%" : NAME_CHARACTERS);
    const char *at = host + length;
    bool valid = length > 0 && length < sizeof(endpoint->host) && (!bracketed || *at++ == ']');

    uint64_t port = DEFAULT_PORT;
    if (valid && *at == ':') {
        at++;
        valid = nb_text_number(&at, 10, &port) && port > 0 && port <= UINT16_MAX;
    }
    if (!valid || (*at != '\0' && strcmp(at, "/") != 0))
        return NB_FAIL(error, "'%.100s' is not an endpoint; write HOST:PORT, as in 127.0.0.1:4317",
                       text);

    snprintf(endpoint->host, sizeof(endpoint->host), "%.*s", (int)length, host);
    snprintf(endpoint->port, sizeof(endpoint->port), "%u", (uint16_t)port);
    snprintf(endpoint->authority, sizeof(endpoint->authority), "%s%.*s%s:%u", bracketed ? "[" : "",
             (int)length, host, bracketed ? "]" : "", (uint16_t)port);
    return true;
}
