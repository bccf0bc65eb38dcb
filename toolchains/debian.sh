# shellcheck shell=bash
# Packages from any Debian suite, fetched through a private apt state: the machine's own is left alone.

: "${build:?is the folder to work in}"

# debian_apt SUITE ARCH COMMAND ARGUMENT... runs apt-get or apt-cache against that suite.
debian_apt() {
  local suite=$1 arch=$2 command=$3 mirror
  local state=$build/apt/$suite-$arch
  shift 3
  local options=(-qq -o "Dir::State=$state" -o "Dir::State::lists=$state/lists"
    -o "Dir::State::status=$state/status" -o "Dir::Cache=$state/cache"
    -o "Dir::Etc::sourcelist=$state/sources.list" -o Dir::Etc::sourceparts=-
    -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o APT::Sandbox::User=root)

  # A mirror drops superseded packages, so an old index leads nowhere.
  if [[ -z $(find "$state/updated" -mtime -1 2>/dev/null) ]]; then
    mirror=$(debian_mirror)
    mkdir -p "$state/lists/partial" "$state/cache/archives/partial"
    touch "$state/status"
    printf "%s [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s $suite main\n" \
      deb "$mirror" deb-src "$mirror" >"$state/sources.list"
    apt-get "${options[@]}" update --error-on=any >&2
    touch "$state/updated"
  fi
  "$command" "${options[@]}" "$@"
}

debian_mirror() {
  local mirrors
  # shellcheck disable=SC2016 # apt expands it
  local query=(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian')
  [[ -n $("${query[@]}") ]] || as_root apt-get -qq update >&2
  mirrors=$("${query[@]}")
  [[ -n $mirrors ]] || die "apt knows no Debian mirror; use plain cmake instead (docs/building.md)"
  echo "${mirrors%%$'\n'*}"
}

# debian_sources FOLDER unpacks the static dependencies' sources there, one folder each.
debian_sources() {
  local folder=$1 package
  [[ ! -d $folder ]] || return 0
  say "fetching the dependencies' sources"
  rm -rf "$folder.part" && mkdir -p "$folder.part/libiberty"
  (
    cd "$folder.part" || exit
    for package in zlib elfutils libbpf nanopb; do
      debian_apt trixie amd64 apt-get source --download-only "$package" >/dev/null
      dpkg-source --no-check -q -x "$package"_*.dsc "$package"
    done
    debian_apt trixie amd64 apt-get source --download-only --tar-only libiberty >/dev/null
    tar -xf libiberty_*.orig.tar.* -C libiberty --strip-components=1
  )
  mv "$folder.part" "$folder"
}

# debian_kernel SUITE ARCH FOLDER unpacks that suite's kernel and its modules there.
debian_kernel() {
  local suite=$1 arch=$2 folder=$3 package
  [[ ! -d $folder ]] || return 0
  say "fetching a kernel for the guest"
  rm -rf "$folder.part" && mkdir -p "$folder.part"
  package=$(debian_apt "$suite" "$arch" apt-cache depends "linux-image-$arch" |
    awk '$1 == "Depends:" && $2 ~ /^linux-image-/ { print $2 }')
  (cd "$folder.part" && debian_apt "$suite" "$arch" apt-get download "$package")
  dpkg -x "$folder.part"/*.deb "$folder.part"
  rm "$folder.part"/*.deb
  /sbin/depmod -b "$folder.part" "${package#linux-image-}"
  mv "$folder.part" "$folder"
}
