/* All that a client can send to the agent's server. */
#include "web/request.h"
#include "fuzz.h"
#include "web/listen_address.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct nb_access_rules access_rules = {"token", {"device"}};
    static struct nb_request whole;
    static struct nb_request pieced;
    nb_request_init(&whole, &access_rules);
    nb_request_init(&pieced, &access_rules);
    nb_request_feed(&whole, (const char *)data, size);
    for (size_t done = 0, piece = 1 + size % 50; done < size; done += piece)
        nb_request_feed(&pieced, (const char *)data + done, NB_MIN(piece, size - done));
    assert(whole.status == pieced.status && strcmp(whole.target, pieced.target) == 0);
    assert(whole.status != 0 || size <= NB_REQUEST_HEAD_LIMIT);
    assert(whole.status != 200 || (whole.has_token && whole.target[0] == '/'));

    char value[64];
    struct nb_listen_address address;
    if (nb_request_parameter(&whole, "a", value, sizeof(value)) &&
        nb_listen_address_parse(value, 1, &address, &(struct nb_error){0}))
        assert(nb_listen_address_is_set(&address));
    return 0;
}
