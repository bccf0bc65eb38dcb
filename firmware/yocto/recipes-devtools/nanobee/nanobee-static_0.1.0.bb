SUMMARY = "Continuous profiler for small Linux devices, as a static binary that is built already"

require nanobee.inc

# The terms of the libraries in the binary; see docs/licences.md.
LICENSE = "Apache-2.0 & BSD-2-Clause & BSD-3-Clause & MIT & Zlib & GPL-2.0-or-later & LGPL-2.0-or-later"
LIC_FILES_CHKSUM = "file://usr/share/doc/nanobee/LICENSE;md5=3b83ef96387f14655fc854ddc3c6bd57"

# Where "./dev package" has left the tarballs.
NANOBEE_PACKAGES ??= "${NANOBEE_CHECKOUT}/build/packages"
NANOBEE_PRESET = "${@'armv7' if d.getVar('TARGET_ARCH') == 'arm' else d.getVar('TARGET_ARCH')}"

FILESEXTRAPATHS:prepend := "${NANOBEE_PACKAGES}:"
SRC_URI = "file://nanobee-${PV}-${NANOBEE_PRESET}.tar.gz"
S = "${@d.getVar('UNPACKDIR') or d.getVar('WORKDIR')}/nanobee-${PV}-${NANOBEE_PRESET}"

COMPATIBLE_HOST = "(x86_64|aarch64|arm|riscv64)-.*linux.*"

python () {
    preset = d.getVar("NANOBEE_PRESET")
    tunes = d.getVar("TUNE_FEATURES").split()
    if preset == "armv7" and not any(it.startswith(("armv7a", "armv7ve", "armv8", "cortexa")) for it in tunes):
        raise bb.parse.SkipRecipe("the static binary needs ARMv7-A with VFPv3-D16")
    tarball = d.expand("${NANOBEE_PACKAGES}/nanobee-${PV}-${NANOBEE_PRESET}.tar.gz")
    bb.parse.mark_dependency(d, tarball)
    if not os.path.isfile(tarball):
        raise bb.parse.SkipRecipe(f"there is no {tarball}; run ./dev package {preset}")
}

# Nothing is compiled, and the binary is stripped already and needs no C library.
INHIBIT_DEFAULT_DEPS = "1"
INHIBIT_PACKAGE_DEBUG_SPLIT = "1"
INHIBIT_PACKAGE_STRIP = "1"
INHIBIT_SYSROOT_STRIP = "1"
INSANE_SKIP:${PN} = "already-stripped ldflags"
do_configure[noexec] = "1"
do_compile[noexec] = "1"

do_install() {
    install -D -m 0755 ${S}/usr/bin/nanobee ${D}${bindir}/nanobee
    install -D -m 0755 ${S}/usr/libexec/nanobee-service ${D}${libexecdir}/nanobee-service
    install -D -m 0644 ${S}/etc/default/nanobee ${D}${sysconfdir}/default/nanobee
    install -D -m 0755 ${S}/etc/init.d/nanobee ${D}${INIT_D_DIR}/nanobee
    install -D -m 0644 ${S}/usr/lib/systemd/system/nanobee.service ${D}${systemd_system_unitdir}/nanobee.service
    install -d ${D}${docdir}
    cp -R --no-preserve=ownership ${S}/usr/share/doc/nanobee ${D}${docdir}
}

RCONFLICTS:${PN} = "nanobee"
