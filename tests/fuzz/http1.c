/* All that a symbol server, a proxy or a receiver can say over HTTP/1.1, and what is made of it. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct nb_http_reply whole;
    static struct nb_http_reply pieced;
    nb_http_reply_init(&whole);
    nb_http_reply_init(&pieced);
    nb_http_receive(&whole, data, size);
    for (size_t done = 0, piece = 1 + size % 50; done < size; done += piece)
        nb_http_receive(&pieced, data + done, NB_MIN(piece, size - done));
    assert(whole.is_complete == pieced.is_complete && whole.status == pieced.status);
    assert(whole.body_size == pieced.body_size && whole.failure == pieced.failure);

    struct nb_response_status verdict;
    nb_http_receive_end(&whole);
    if (whole.is_complete) {
        assert(whole.status >= 200);
        nb_response_status_of_http(&whole, an_inflater(), &verdict);
        assert(verdict.outcome == NB_OUTCOME_DELIVERED || verdict.error.message[0] != '\0');
    }
    return 0;
}
