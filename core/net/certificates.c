#include "base/base.h"

#if NB_WITH_TLS

#include "net/certificates.h"

#include "net/pem.h"

#include <errno.h>
#include <mbedtls/platform_util.h>
#include <string.h>
#include <unistd.h>

#define ANCHOR_LIMIT 4 /* the most CA certificates that are loaded for one chain */

static const char *system_bundle(void)
{
    static const char *const paths[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/pki/tls/certs/ca-bundle.crt",
                                        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    for (size_t i = 0; i < NB_COUNT(paths); i++) {
        if (access(paths[i], F_OK) == 0)
            return paths[i];
    }
    return paths[0];
}

static bool open_pem(struct nb_pem *pem, const char *path, const char *remedy,
                     struct nb_error *error)
{
    return nb_pem_open(pem, path) ||
           NB_FAIL(error, "cannot read %s: %s; %s", path, nb_file_strerror(errno), remedy);
}

static bool open_bundle(struct nb_pem *pem, const char *bundle, struct nb_error *error)
{
    return open_pem(pem, bundle ? bundle : system_bundle(),
                    bundle ? "check --tls-ca" : "install ca-certificates, or give --tls-ca", error);
}

bool nb_certificates_check_bundle(const char *bundle, struct nb_error *error)
{
    struct nb_pem pem;
    if (!open_bundle(&pem, bundle, error))
        return false;
    bool found = nb_pem_next(&pem, "CERTIFICATE");
    nb_pem_close(&pem);
    return found || NB_FAIL(error, "%s holds no certificate; give --tls-ca a PEM file",
                            bundle ? bundle : system_bundle());
}

static bool may_be_issuer(const mbedtls_x509_crt *chain, const struct nb_pem *pem)
{
    for (; chain; chain = chain->next) {
        if (memmem(pem->bytes, pem->size, chain->issuer_raw.p, chain->issuer_raw.len))
            return true;
    }
    return false;
}

static bool load_anchors(const char *bundle, const mbedtls_x509_crt *chain,
                         mbedtls_x509_crt *anchors, struct nb_error *error)
{
    struct nb_pem pem;
    if (!open_bundle(&pem, bundle, error))
        return false;
    int failure = 0;
    for (size_t count = 0; count < ANCHOR_LIMIT && nb_pem_next(&pem, "CERTIFICATE");) {
        if (may_be_issuer(chain, &pem))
            count += (failure = mbedtls_x509_crt_parse_der(anchors, pem.bytes, pem.size)) == 0;
    }
    nb_pem_close(&pem);
    return anchors->raw.p || failure == 0 ||
           NB_FAIL(error,
                   "Mbed TLS cannot read its CA (error -0x%04x); use one with no critical name "
                   "constraints, and an RSA or ECDSA key",
                   (unsigned)-failure);
}

static bool explain_failure(uint32_t faults, const mbedtls_x509_crt *leaf, const char *host,
                            struct nb_error *error)
{
    char issuer[128] = "";
    const mbedtls_x509_crt *top = leaf;
    while (top->next)
        top = top->next;
    mbedtls_x509_dn_gets(issuer, sizeof(issuer), &top->issuer);
    if (faults & MBEDTLS_X509_BADCERT_BAD_MD)
        return NB_FAIL(error,
                       "its chain has a signature with a weak hash, such as SHA-1; renew that "
                       "certificate or, if it is the root (%s), give it with --tls-ca",
                       issuer);
    if (faults & MBEDTLS_X509_BADCERT_NOT_TRUSTED)
        return NB_FAIL(error,
                       "its certificate is from an unknown CA (%s); give that CA with --tls-ca",
                       issuer);
    if (faults & MBEDTLS_X509_BADCERT_CN_MISMATCH)
        return NB_FAIL(
            error, "its certificate is not for the host name %s; use a name that it lists", host);
    if (faults & MBEDTLS_X509_BADCERT_EXPIRED)
        return NB_FAIL(error, "its certificate has expired, or its CA's; renew it, or set this "
                              "device's clock");
    if (faults & MBEDTLS_X509_BADCERT_FUTURE)
        return NB_FAIL(error, "its certificate is not valid yet; set this device's clock");
    return NB_FAIL(error, "its certificate is too weak or unusable (Mbed TLS flags 0x%x); renew it",
                   (unsigned)faults);
}

bool nb_certificates_verify(const char *bundle, mbedtls_x509_crt *chain, const char *host,
                            struct nb_error *error)
{
    mbedtls_x509_crt anchors;
    uint32_t faults = 0;
    mbedtls_x509_crt_init(&anchors);
    bool trusted = load_anchors(bundle, chain, &anchors, error) &&
                   (mbedtls_x509_crt_verify(chain, anchors.raw.p ? &anchors : NULL, NULL, host,
                                            &faults, NULL, NULL) == 0 ||
                    explain_failure(faults, chain, host, error));
    mbedtls_x509_crt_free(&anchors);
    return trusted;
}

static bool load_chain(const char *path, mbedtls_x509_crt *chain, struct nb_error *error)
{
    struct nb_pem pem;
    if (!open_pem(&pem, path, "check --tls-cert", error))
        return false;
    bool is_valid = true;
    while (is_valid && nb_pem_next(&pem, "CERTIFICATE"))
        is_valid = mbedtls_x509_crt_parse_der(chain, pem.bytes, pem.size) == 0;
    nb_pem_close(&pem);
    return (is_valid && chain->raw.p) ||
           NB_FAIL(error,
                   "%s holds no usable certificate; give --tls-cert an RSA or ECDSA one, in PEM",
                   path);
}

/* Before version 3, these Mbed TLS functions take no random number generator. */
#if MBEDTLS_VERSION_MAJOR < 3
#define WITH_RANDOM(function, ...) ((void)random, function(__VA_ARGS__))
#else
#define WITH_RANDOM(function, ...) function(__VA_ARGS__, random, NULL)
#endif

bool nb_certificates_load_own(const char *chain_path, const char *key_path,
                              int (*random)(void *, unsigned char *, size_t),
                              mbedtls_x509_crt *chain, mbedtls_pk_context *key,
                              struct nb_error *error)
{
    struct nb_pem pem;
    if (!load_chain(chain_path, chain, error) ||
        !open_pem(&pem, key_path, "check --tls-key", error))
        return false;
    bool parsed = nb_pem_next(&pem, "PRIVATE KEY") &&
                  WITH_RANDOM(mbedtls_pk_parse_key, key, pem.bytes, pem.size, NULL, 0) == 0;
    nb_pem_close(&pem);
    mbedtls_platform_zeroize(&pem, sizeof(pem));
    if (!parsed)
        return NB_FAIL(error,
                       "%s holds no usable key; give --tls-key an RSA or ECDSA one, in PEM and "
                       "with no password",
                       key_path);
    return WITH_RANDOM(mbedtls_pk_check_pair, &chain->pk, key) == 0 ||
           NB_FAIL(error, "%s is not the key of %s; give a matching pair", key_path, chain_path);
}

#endif
