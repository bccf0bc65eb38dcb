# shellcheck shell=bash
# The guests' kernels and root file systems, each made once, in build/guest.

: "${build:?}" "${root:?}"

# once NAME COMMAND... runs the command in a new folder, which gets its name only when it is whole.
once() {
  local folder=$build/guest/$1
  [[ ! -d $folder ]] || return 0
  say "preparing $1 for the guests"
  rm -rf "$folder.part" && mkdir -p "$folder.part"
  (cd "$folder.part" || exit; "${@:2}")
  mv "$folder.part" "$folder"
}

# unpack SUITE ARCH PACKAGE...
unpack() {
  local package
  debian_apt "$1" "$2" apt-get download "${@:3}"
  mkdir -p usr/{bin,sbin,lib} && ln -s usr/{bin,sbin,lib} .
  for package in ./*.deb; do
    dpkg --fsys-tarfile "$package" | tar -x --keep-directory-symlink --exclude=./usr/share \
      --exclude='*/kernel/sound' --exclude='*/drivers/'{gpu,media,net/ethernet,net/wireless,scsi}
    rm "$package"
  done
}

unpack_kernel() {
  local package
  package=$(debian_apt "$1" "$2" apt-cache depends "linux-image-${2/armhf/armmp}" |
    awk '$1 == "Depends:" && $2 ~ /^linux-image-/ { print $2 }')
  unpack "$1" "$2" "$package"
  /sbin/depmod -b . "${package#linux-image-}"
}

# guest_kernel SUITE ARCH is Debian's.
guest_kernel() { once "kernel-$1-$2" unpack_kernel "$1" "$2"; }

# guest_root SUITE ARCH holds stock programs: stripped, and without frame pointers.
guest_root() {
  local readline=libreadline8 python=python3.11-minimal
  [[ $1 == bookworm ]] || readline=libreadline8t64 python=python3.13-minimal
  once "stock-$2" unpack "$1" "$2" busybox sqlite3 perl-base libc6 libcrypt1 libgcc-s1 \
    "$readline" libsqlite3-0 libtinfo6 zlib1g util-linux libcap-ng0 "$python" "lib$python" libexpat1
}

# unpack_with_dependencies ARCH PACKAGE... adds what every guest's root needs.
unpack_with_dependencies() {
  local packages
  mapfile -t packages < <(debian_apt bookworm "$1" apt-get install --simulate --no-install-recommends \
    "${@:2}" busybox sqlite3 util-linux | awk '$1 == "Inst" { print $2 }')
  unpack bookworm "$1" "${packages[@]}"
}

guest_root_with_perf() { once "perf-$1" unpack_with_dependencies "$1" linux-perf; }

# What tests/qemu/on-programs runs.
stock_packages=(age bash bc bzip2 coreutils dash duktape gawk grep gzip jq lua5.4 luajit lz4 mawk musl-dev
  openssl perl-base sed shfmt xz-utils zstd)

guest_root_with_programs() { once "programs-$1" unpack_with_dependencies "$1" "${stock_packages[@]}"; }

unpack_linux() {
  unpack trixie amd64 linux-source-6.12
  tar -xf usr/src/linux-source-*.tar.xz --strip-components=1
}

# build_kernel PRESET ARGUMENT... configures the kernel by giving the arguments to make.
build_kernel() {
  local -A arch=([aarch64]=arm64 [armv7]=arm) image=([aarch64]=Image [armv7]=zImage)
  local make=(make -C "$build/guest/linux" "O=$PWD/objects" "ARCH=${arch[$1]}"
    "CROSS_COMPILE=$(triple_of "$1")-" KCFLAGS=-g0 -j "$(nproc)")
  quietly "${make[@]}" "${@:2}"
  quietly "${make[@]}" "${image[$1]}"
  mkdir boot && cp "objects/arch/${arch[$1]}/boot/${image[$1]}" boot/vmlinuz-own
  cp objects/.config boot/config-own && rm -r objects
}

# build_least_kernel PRESET SETTING... is the least that the board's fragment gives, but for the settings.
build_least_kernel() {
  { cat "$root/boards/qemu-$1/kernel.config" && printf 'CONFIG_%s\n' "${@:2}"; } >fragment
  build_kernel "$1" "KCONFIG_ALLCONFIG=$PWD/fragment" allnoconfig
}

# guest_own_kernel NAME PRESET SETTING...
guest_own_kernel() {
  once linux unpack_linux
  once "kernel-$1" build_least_kernel "${@:2}"
}

# guest_upstream_kernel NAME PRESET DEFCONFIG is configured as upstream has it, as many vendors' are.
guest_upstream_kernel() {
  once linux unpack_linux
  once "kernel-$1" build_kernel "${@:2}"
}

usual_guests() {
  guest_kernel bookworm amd64
  guest_kernel bookworm arm64
  guest_kernel bookworm armhf
  guest_root bookworm arm64
  guest_root bookworm armhf
}

all_guests() {
  guest_kernel bullseye arm64
  guest_kernel bullseye armhf
  guest_kernel trixie arm64
  guest_kernel trixie armhf
  guest_kernel trixie riscv64
  guest_root trixie riscv64
  guest_own_kernel 64k-pages aarch64 ARM64_64K_PAGES=y BPF_JIT=n
  guest_own_kernel no-ebpf armv7 BPF_SYSCALL=n FTRACE=n
  guest_upstream_kernel multi_v7_defconfig armv7 multi_v7_defconfig
  guest_upstream_kernel defconfig aarch64 defconfig
}
