# The static dependencies, built for size from Debian's source packages and installed into a sysroot.
#
# But for musl's, their own build systems are bypassed: elfutils' will not configure against musl without three
# libraries that libelf never calls, and of libiberty only the demanglers are wanted.
cmake_minimum_required(VERSION 3.21)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY) # there is no C library to link with yet
project(nanobee_dependencies C)

set(SOURCES "" CACHE PATH "Folder with each source package unpacked under its own name")
set(KERNEL_HEADERS "" CACHE STRING "The target's linux/, asm/ and asm-generic/ header folders")

file(COPY ${KERNEL_HEADERS} DESTINATION "${CMAKE_INSTALL_PREFIX}/include")
add_compile_options(-w "-ffile-prefix-map=${SOURCES}/=")
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)

include(ExternalProject)
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
string(JOIN " " musl_flags ${NANOBEE_CPU_FLAGS} -Os -fno-pie -fcallgraph-info=su)
ExternalProject_Add(musl
  SOURCE_DIR "${SOURCES}/musl"
  BINARY_DIR musl
  CONFIGURE_COMMAND <SOURCE_DIR>/configure "--target=${NANOBEE_TRIPLE}" --prefix=/
                    --disable-shared --disable-wrapper "CFLAGS=${musl_flags}"
  BUILD_COMMAND make -j ${cores} install "DESTDIR=${CMAKE_INSTALL_PREFIX}"
  INSTALL_COMMAND "")

# dependency(NAME FOLDER CODE globs... HEADERS files... [HEADER_FOLDER name])
function(dependency name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" HEADER_FOLDER "CODE;HEADERS")
  list(TRANSFORM arg_CODE PREPEND "${SOURCES}/${folder}/")
  list(TRANSFORM arg_HEADERS PREPEND "${SOURCES}/${folder}/")
  file(GLOB code ${arg_CODE})
  add_library(${name} STATIC ${code})
  add_dependencies(${name} musl)
  target_include_directories(${name} PUBLIC "${SOURCES}/${folder}")
  install(TARGETS ${name} ARCHIVE DESTINATION lib)
  install(FILES ${arg_HEADERS} DESTINATION "include/${arg_HEADER_FOLDER}")
endfunction()

dependency(z zlib CODE *.c HEADERS zlib.h zconf.h)
target_compile_definitions(z PRIVATE HAVE_UNISTD_H Z_TESTW=4 Z_TESTN=1)

dependency(elf elfutils/libelf
  CODE elf*.c gelf_*.c libelf_*.c ../lib/eu-search.c
  HEADERS libelf.h gelf.h)
target_include_directories(elf PRIVATE libelf "${SOURCES}/elfutils/lib")
target_compile_definitions(elf PRIVATE HAVE_CONFIG_H)
target_link_libraries(elf PUBLIC z)

dependency(bpf libbpf/src
  CODE [!u]*.c
  HEADERS bpf.h bpf_helper_defs.h bpf_helpers.h libbpf.h libbpf_common.h libbpf_legacy.h libbpf_version.h
  HEADER_FOLDER bpf)
target_include_directories(bpf PRIVATE "${SOURCES}/libbpf/include" "${SOURCES}/libbpf/include/uapi")
target_link_libraries(bpf PRIVATE elf)
get_target_property(own_sources bpf SOURCES)
set_property(SOURCE ${own_sources} PROPERTY COMPILE_OPTIONS
  -include "${CMAKE_CURRENT_SOURCE_DIR}/libbpf/left_out.h")
target_sources(bpf PRIVATE libbpf/left_out.c)

dependency(iberty libiberty/libiberty
  CODE cp-demangle.c rust-demangle.c safe-ctype.c
  HEADERS ../include/ansidecl.h ../include/demangle.h ../include/libiberty.h
  HEADER_FOLDER libiberty)
target_include_directories(iberty PRIVATE "${SOURCES}/libiberty/include")
target_compile_definitions(iberty PRIVATE
  HAVE_ALLOCA_H HAVE_DECL_BASENAME HAVE_LIMITS_H HAVE_STDLIB_H HAVE_STRING_H)

# Only the fastest search, and the smallest decoders.
dependency(zstd libzstd/lib
  CODE common/e*.c common/fse*.c common/xxhash.c common/zstd_common.c compress/*_compress*.c
       compress/hist.c compress/zstd_compress.c compress/zstd_fast.c compress/zstd_ldm.c
       compress/zstd_preSplit.c decompress/*.c
  HEADERS zstd.h zstd_errors.h)
set(searches DFAST GREEDY LAZY LAZY2 BTLAZY2 BTOPT BTULTRA)
list(TRANSFORM searches REPLACE ".+" "ZSTD_EXCLUDE_\\0_BLOCK_COMPRESSOR")
target_compile_definitions(zstd PRIVATE ${searches} DYNAMIC_BMI2=0 ZSTD_NO_INLINE ZSTD_NO_TRACE
  ZSTD_STRIP_ERROR_STRINGS ZSTD_DISABLE_ASM HUF_FORCE_DECOMPRESS_X1
  ZSTD_FORCE_DECOMPRESS_SEQUENCES_SHORT ZSTD_DECODER_INTERNAL_BUFFER=16384)

dependency(mbedcrypto mbedtls/library
  CODE aes.c asn1*.c bignum.c bignum_core.c block_cipher.c chacha*.c constant_time.c ecdh.c ecdsa.c
       ecp.c ecp_curves.c gcm.c md.c oid.c pk.c pk_ecc.c pk_wrap.c pkparse.c pkwrite.c platform_util.c
       poly1305.c psa_crypto.c psa_crypto_aead.c psa_crypto_cipher.c psa_crypto_client.c
       psa_crypto_driver*.c psa_crypto_ecp.c psa_crypto_hash.c psa_crypto_mac.c psa_crypto_rsa.c
       psa_crypto_slot*.c psa_util.c rsa*.c sha256.c sha512.c)
dependency(mbedx509 mbedtls/library CODE x509.c x509_crt.c)
dependency(mbedtls mbedtls/library
  CODE ssl_ciphersuites.c ssl_client.c ssl_msg.c ssl_tls.c ssl_tls1*_client.c ssl_tls13_generic.c
       ssl_tls13_keys.c)
target_include_directories(mbedcrypto PUBLIC . "${SOURCES}/mbedtls/include")
target_link_libraries(mbedx509 PRIVATE mbedcrypto)
target_link_libraries(mbedtls PRIVATE mbedcrypto)
install(DIRECTORY "${SOURCES}/mbedtls/include/mbedtls" "${SOURCES}/mbedtls/include/psa"
  DESTINATION include PATTERN mbedtls_config.h EXCLUDE)
install(FILES mbedtls/mbedtls_config.h DESTINATION include/mbedtls)

dependency(protobuf-nanopb nanopb CODE pb_*.c HEADERS pb.h pb_common.h pb_decode.h pb_encode.h)
