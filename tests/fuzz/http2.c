/* All that a receiver can say to a call, up through gRPC to the OTLP response. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct nb_h2 h2;
    static struct nb_grpc_call call;
    static uint8_t body[100];
    nb_h2_init(&h2);
    nb_grpc_start(&call, &h2,
                  &(struct nb_grpc_request){"a:1", "/b", 1, body, 90, .coding = "zstd"});

    for (size_t done = 0, piece = 1 + size % 50; done < size; done += piece) {
        nb_h2_receive(&h2, data + done, NB_MIN(piece, size - done));
        nb_h2_sent(&h2, nb_h2_pending(&h2) / 2);
        assert(h2.output_size <= sizeof(h2.output) && h2.block_size <= sizeof(h2.input));
    }

    struct nb_response_status verdict;
    nb_response_status_of_grpc(&call, an_inflater(), &verdict);
    assert(verdict.outcome == NB_OUTCOME_DELIVERED || verdict.error.message[0] != '\0');
    return 0;
}
