SUMMARY = "Continuous profiler for small Linux devices"

require recipes-devtools/nanobee/nanobee.inc

LICENSE = "Apache-2.0 & (BSD-2-Clause | GPL-2.0-only)"
LIC_FILES_CHKSUM = "file://LICENSE;md5=3b83ef96387f14655fc854ddc3c6bd57"

# binutils is for libiberty, which is static: a board without demangling ships none of it.
DEPENDS = "\
    binutils \
    clang-native \
    elfutils \
    libbpf \
    mbedtls \
    ${NANOPB_RECIPES} \
    protobuf-native \
    python3-protobuf-native \
    zlib \
    zstd \
"

NANOPB_RECIPES = "${@bb.utils.contains('LAYERSERIES_CORENAMES', 'kirkstone', 'nanopb nanopb-native', 'nanopb-generator-native nanopb-runtime', d)}"

# libbpf and nanopb are in meta-oe, which offers nanopb only beside meta-python; Mbed TLS is in
# meta-networking.
python () {
    if not bb.utils.contains("BBFILE_COLLECTIONS", "openembedded-layer meta-python networking-layer", True, False, d):
        raise bb.parse.SkipRecipe("it needs meta-oe, meta-python and meta-networking; add them, or use nanobee-static")
}

FILESEXTRAPATHS:prepend := "${NANOBEE_CHECKOUT}:"
SRC_URI = "\
    file://CMakeLists.txt;subdir=${BP} \
    file://LICENSE;subdir=${BP} \
    file://README.md;subdir=${BP} \
    file://bpf;subdir=${BP} \
    file://cmake;subdir=${BP} \
    file://core;subdir=${BP} \
    file://docs;subdir=${BP} \
    file://firmware/agent;subdir=${BP} \
    file://firmware/init;subdir=${BP} \
    file://proto;subdir=${BP} \
"

inherit cmake nanobee_board python3native

COMPATIBLE_HOST = "(x86_64|aarch64|arm|riscv64)-.*linux.*"

EXTRA_OECMAKE = "-DNANOBEE_BOARD=${NANOBEE_BOARD_DIR}"
do_configure[file-checksums] += "${NANOBEE_BOARD_DIR}/board.conf:True"

# The board may differ from one machine to the next.
PACKAGE_ARCH = "${MACHINE_ARCH}"

do_install:append() {
    init=${S}/firmware/init
    install -D -m 0755 $init/nanobee-service ${D}${libexecdir}/nanobee-service
    install -D -m 0644 $init/nanobee.default ${D}${sysconfdir}/default/nanobee
    install -D -m 0755 $init/S90nanobee ${D}${INIT_D_DIR}/nanobee
    install -D -m 0644 $init/nanobee.service ${D}${systemd_system_unitdir}/nanobee.service
}

FILES:${PN}-doc += "${datadir}/bash-completion"
