# kirkstone's meta-oe has libbpf 0.7, which cannot leave a map out of an object. nanobee needs 1.0.
SUMMARY = "Library that loads BPF programs"
HOMEPAGE = "https://github.com/libbpf/libbpf"
LICENSE = "LGPL-2.1-only | BSD-2-Clause"
LIC_FILES_CHKSUM = "file://LICENSE.LGPL-2.1;md5=b370887980db5dd40659b50909238dbd"

DEPENDS = "elfutils zlib"

SRC_URI = "git://github.com/libbpf/libbpf.git;protocol=https;nobranch=1"
SRCREV = "ca72d0731f8c693bd98caba70d951fc0bfe20788"
S = "${WORKDIR}/git"

inherit pkgconfig

EXTRA_OEMAKE = "-C src DESTDIR=${D} PREFIX=${prefix} LIBDIR=${libdir}"

do_install() {
    oe_runmake install
}
