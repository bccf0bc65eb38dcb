#include "net/tls.h"

#if NB_WITH_TLS

#include "net/certificates.h"
#include "net/resolver.h"

#include <mbedtls/net_sockets.h>
#include <mbedtls/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#if MBEDTLS_VERSION_MAJOR < 3
#define MBEDTLS_PRIVATE(member) member
#endif
#ifdef MBEDTLS_PSA_CRYPTO_C
#include <psa/crypto.h>
#endif

#ifndef MBEDTLS_ERR_SSL_ILLEGAL_PARAMETER
#define MBEDTLS_ERR_SSL_BAD_CERTIFICATE MBEDTLS_ERR_SSL_BAD_HS_CERTIFICATE
#define MBEDTLS_ERR_SSL_ILLEGAL_PARAMETER 1 /* never returned */
#endif

#define ALERT_CERTIFICATE_REQUIRED 116

/* Heap bytes beyond the two record buffers, for our key and certificate and the peer's chain. */
#define SESSION_HEAP (24 * NB_KIB)
#define HANDSHAKE_HEAP (36 * NB_KIB)

struct nb_tls {
    const struct nb_tls_files *files;
    struct nb_tls_offer offer;
    const char *protocols[2];
    struct nb_tls_io io;
    mbedtls_ssl_context ssl;
    mbedtls_ssl_config config;
    mbedtls_x509_crt no_anchors, certificate;
    mbedtls_pk_context key;

    size_t retry_size; /* the size of the last send, if that send has to be repeated */
    int failure;       /* an Mbed TLS error code, or 0 */
    bool has_received;
    bool is_not_tls; /* the peer's first byte starts no handshake or alert */
    struct nb_error verify_error;
};

size_t nb_tls_heap_size(size_t sessions)
{
    const size_t buffers = MBEDTLS_SSL_IN_CONTENT_LEN + MBEDTLS_SSL_OUT_CONTENT_LEN;
    return sessions == 0 ? 0 : HANDSHAKE_HEAP + sessions * (SESSION_HEAP + buffers);
}

/* ---- What the library calls ---- */

static int get_random(void *context, unsigned char *bytes, size_t size)
{
    (void)context;
    return getrandom(bytes, size, GRND_NONBLOCK) == (ssize_t)size ? 0 : MBEDTLS_ERR_SSL_NO_RNG;
}

#ifdef MBEDTLS_PSA_CRYPTO_EXTERNAL_RNG
psa_status_t mbedtls_psa_external_get_random(mbedtls_psa_external_random_context_t *context,
                                             uint8_t *bytes, size_t size, size_t *filled)
{
    *filled = size;
    return get_random(context, bytes, size) == 0 ? PSA_SUCCESS : PSA_ERROR_INSUFFICIENT_ENTROPY;
}
#endif

static int bio_send(void *context, const unsigned char *bytes, size_t size)
{
    const struct nb_tls *tls = context;
    ssize_t sent = tls->io.send(tls->io.fd, bytes, size);
    return sent > 0    ? (int)sent
           : sent == 0 ? MBEDTLS_ERR_SSL_WANT_WRITE
                       : MBEDTLS_ERR_NET_CONN_RESET;
}

static int bio_receive(void *context, unsigned char *bytes, size_t capacity)
{
    struct nb_tls *tls = context;
    ssize_t got = tls->io.receive(tls->io.fd, bytes, capacity);
    if (got > 0 && !tls->has_received)
        tls->is_not_tls =
            bytes[0] != MBEDTLS_SSL_MSG_HANDSHAKE && bytes[0] != MBEDTLS_SSL_MSG_ALERT;
    tls->has_received |= got > 0;
    return got > 0 ? (int)got : got == 0 ? MBEDTLS_ERR_SSL_WANT_READ : MBEDTLS_ERR_NET_CONN_RESET;
}

/* Mbed TLS wants every trusted CA in memory, and a system's bundle is a megabyte. So it gets no CA,
 * and this callback replaces its result at the leaf, which links to the whole chain. */
static int verify_peer(void *context, mbedtls_x509_crt *certificate, int depth, uint32_t *faults)
{
    struct nb_tls *tls = context;
    bool trusted = depth > 0 || nb_certificates_verify(tls->files->ca, certificate, tls->offer.host,
                                                       &tls->verify_error);
    *faults = trusted ? 0 : MBEDTLS_X509_BADCERT_NOT_TRUSTED;
    return 0;
}

/* ---- Setting up ---- */

static bool load_own_certificate(struct nb_tls *tls, struct nb_error *error)
{
    const struct nb_tls_files *files = tls->files;
    return nb_certificates_load_own(files->certificate, files->key, get_random, &tls->certificate,
                                    &tls->key, error) &&
           (mbedtls_ssl_conf_own_cert(&tls->config, &tls->certificate, &tls->key) == 0 ||
            NB_FAIL(error, "TLS is out of memory; use a shorter chain in --tls-cert"));
}

static bool configure(struct nb_tls *tls)
{
    mbedtls_ssl_config *config = &tls->config;
    if (mbedtls_ssl_config_defaults(config, MBEDTLS_SSL_IS_CLIENT, MBEDTLS_SSL_TRANSPORT_STREAM,
                                    MBEDTLS_SSL_PRESET_DEFAULT) != 0)
        return false;
#if MBEDTLS_VERSION_MAJOR < 3
    mbedtls_ssl_conf_min_version(config, MBEDTLS_SSL_MAJOR_VERSION_3, MBEDTLS_SSL_MINOR_VERSION_3);
#else
    if (tls->offer.only_1_2)
        mbedtls_ssl_conf_max_tls_version(config, MBEDTLS_SSL_VERSION_TLS1_2);
#endif
    mbedtls_ssl_conf_rng(config, get_random, NULL);
    mbedtls_ssl_conf_authmode(config, MBEDTLS_SSL_VERIFY_REQUIRED);
    mbedtls_ssl_conf_ca_chain(config, &tls->no_anchors, NULL);
    mbedtls_ssl_conf_verify(config, verify_peer, tls);
    return mbedtls_ssl_conf_alpn_protocols(config, tls->protocols) == 0;
}

static bool start_session(struct nb_tls *tls)
{
    if (mbedtls_ssl_setup(&tls->ssl, &tls->config) != 0)
        return false;
    mbedtls_ssl_set_bio(&tls->ssl, tls, bio_send, bio_receive, NULL);
    /* This only sets SNI, which must not be an IP address. verify_peer checks the host name. */
    const char *host = tls->offer.host;
    return mbedtls_ssl_set_hostname(&tls->ssl, nb_host_is_address(host) ? NULL : host) == 0;
}

static struct nb_tls *new_context(const struct nb_tls_files *files)
{
    struct nb_tls *tls = calloc(1, sizeof(*tls));
    if (!tls)
        return NULL;
    tls->files = files;
    mbedtls_ssl_init(&tls->ssl);
    mbedtls_ssl_config_init(&tls->config);
    mbedtls_x509_crt_init(&tls->no_anchors);
    mbedtls_x509_crt_init(&tls->certificate);
    mbedtls_pk_init(&tls->key);
    return tls;
}

static bool start_library(struct nb_error *error)
{
    if (get_random(NULL, &(unsigned char){0}, 1) != 0)
        return NB_FAIL(error,
                       "the kernel has no random numbers for TLS yet; wait, or seed it at boot");
#if defined(MBEDTLS_PSA_CRYPTO_C) && MBEDTLS_VERSION_MAJOR >= 3
    if (psa_crypto_init() != PSA_SUCCESS)
        return NB_FAIL(error, "the TLS library cannot start; check its configuration");
#endif
    return true;
}

/* Checking a key needs random numbers, so a device that has none yet skips that check. */
bool nb_tls_check(const struct nb_tls_files *files, struct nb_error *error)
{
    if (!nb_certificates_check_bundle(files->ca, error))
        return false;
    if (!files->certificate || !start_library(error))
        return true;
    struct nb_tls *tls = new_context(files);
    bool usable = tls ? load_own_certificate(tls, error) : NB_FAIL(error, "TLS is out of memory");
    nb_tls_free(tls);
    return usable;
}

struct nb_tls *nb_tls_new(const struct nb_tls_files *files, struct nb_tls_offer offer,
                          struct nb_tls_io io, struct nb_error *error)
{
    if (!start_library(error))
        return NULL;
    struct nb_tls *tls = new_context(files);
    nb_error_set(error, "TLS is out of memory; use a shorter chain in --tls-cert");
    if (!tls)
        return NULL;
    tls->offer = offer;
    tls->protocols[0] = offer.protocol;
    tls->io = io;
    if (configure(tls) && (!files->certificate || load_own_certificate(tls, error)) &&
        start_session(tls))
        return tls;
    nb_tls_free(tls);
    return NULL;
}

void nb_tls_free(struct nb_tls *tls)
{
    if (!tls)
        return;
    mbedtls_ssl_free(&tls->ssl);
    mbedtls_ssl_config_free(&tls->config);
    mbedtls_x509_crt_free(&tls->no_anchors);
    mbedtls_x509_crt_free(&tls->certificate);
    mbedtls_pk_free(&tls->key);
    free(tls);
}

/* ---- Running ---- */

bool nb_tls_was_refused(const struct nb_tls *tls, struct nb_error *error)
{
    if (tls->failure != MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE)
        return false;
    unsigned alert = tls->ssl.MBEDTLS_PRIVATE(in_msg)[1];
    bool is_about_us =
        alert == ALERT_CERTIFICATE_REQUIRED ||
        (alert >= MBEDTLS_SSL_ALERT_MSG_NO_CERT && alert <= MBEDTLS_SSL_ALERT_MSG_CERT_UNKNOWN) ||
        alert == MBEDTLS_SSL_ALERT_MSG_UNKNOWN_CA;
    if (is_about_us && tls->files->certificate)
        nb_error_set(error, "it refused our certificate (TLS alert %u); check --tls-cert", alert);
    else if (is_about_us)
        nb_error_set(error, "it wants a client certificate; give --tls-cert and --tls-key");
    else if (alert == MBEDTLS_SSL_ALERT_MSG_NO_APPLICATION_PROTOCOL)
        nb_error_set(error, "it does not offer %s over TLS; check the port and --otlp-protocol",
                     tls->protocols[0]);
    else
        nb_error_set(
            error,
            "it refused the TLS handshake (alert %u); it may want a client certificate, or "
            "have no version or cipher in common with us",
            alert);
    return true;
}

/* When it offers TLS 1.3, Mbed TLS 3.6.6 also offers RSA-PSS signatures. It then refuses such a
 * signature from a server that only has TLS 1.2. */
static bool needs_tls_1_2(const struct nb_tls *tls)
{
    return tls->failure == MBEDTLS_ERR_SSL_ILLEGAL_PARAMETER && !tls->offer.only_1_2 &&
           strcmp(mbedtls_ssl_get_version(&tls->ssl), "TLSv1.2") == 0;
}

static enum nb_handshake explain_failure(const struct nb_tls *tls, struct nb_error *error)
{
    if (tls->verify_error.message[0]) {
        *error = tls->verify_error;
    } else if (tls->failure == MBEDTLS_ERR_SSL_BAD_CERTIFICATE) {
        nb_error_set(error,
                     "its certificate is not meant for a TLS server, or cannot be read; renew it");
    } else if (tls->is_not_tls) {
        nb_error_set(
            error,
            "it does not speak TLS; check the port, or use http:// and no --otlp-insecure=false");
    } else if (tls->failure == MBEDTLS_ERR_NET_CONN_RESET) {
        nb_error_set(error, "it closed the connection in the TLS handshake; check that this port "
                            "takes TLS, and whether it wants a client certificate");
        return NB_HANDSHAKE_BROKEN;
    } else if (!nb_tls_was_refused(tls, error)) {
        nb_error_set(error,
                     "the TLS handshake failed with Mbed TLS error -0x%04x; see the server's log",
                     (unsigned)-tls->failure);
    }
    return needs_tls_1_2(tls) ? NB_HANDSHAKE_RETRY_1_2 : NB_HANDSHAKE_REFUSED;
}

enum nb_handshake nb_tls_handshake(struct nb_tls *tls, struct nb_error *error)
{
    int result = mbedtls_ssl_handshake(&tls->ssl);
    if (result == MBEDTLS_ERR_SSL_WANT_READ || result == MBEDTLS_ERR_SSL_WANT_WRITE)
        return result == MBEDTLS_ERR_SSL_WANT_READ ? NB_HANDSHAKE_WANT_READ
                                                   : NB_HANDSHAKE_WANT_WRITE;
    tls->failure = result;
    return result == 0 ? NB_HANDSHAKE_DONE : explain_failure(tls, error);
}

static bool is_pending(int result)
{
#ifdef MBEDTLS_ERR_SSL_RECEIVED_NEW_SESSION_TICKET
    if (result == MBEDTLS_ERR_SSL_RECEIVED_NEW_SESSION_TICKET)
        return true;
#endif
    return result == MBEDTLS_ERR_SSL_WANT_READ || result == MBEDTLS_ERR_SSL_WANT_WRITE;
}

ssize_t nb_tls_send(struct nb_tls *tls, const uint8_t *bytes, size_t size)
{
    size = tls->retry_size ? tls->retry_size : size;
    int result = mbedtls_ssl_write(&tls->ssl, bytes, size);
    tls->retry_size = is_pending(result) ? size : 0;
    if (result < 0 && !is_pending(result) && result != MBEDTLS_ERR_NET_CONN_RESET)
        tls->failure = result; /* the socket is sound, so the next receive would not fail */
    return is_pending(result) ? 0 : NB_MAX(result, -1);
}

ssize_t nb_tls_receive(struct nb_tls *tls, uint8_t *bytes, size_t capacity)
{
    int result = tls->failure ? tls->failure : mbedtls_ssl_read(&tls->ssl, bytes, capacity);
    if (result > 0 || is_pending(result))
        return NB_MAX(result, 0);
    tls->failure = result ? result : MBEDTLS_ERR_SSL_CONN_EOF;
    return -1;
}

bool nb_tls_has_input(struct nb_tls *tls)
{
    return mbedtls_ssl_check_pending(&tls->ssl);
}

#else

/* A build without TLS refuses the TLS options, so no session ever exists. */
size_t nb_tls_heap_size(size_t sessions)
{
    (void)sessions;
    return 0;
}

#endif
