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

# debian_sources FOLDER PACKAGE... unpacks each source package there, under its own name.
debian_sources() {
  local folder=$1 package
  for package in "${@:2}"; do
    [[ ! -d $folder/$package ]] || continue
    say "fetching the source of $package"
    rm -rf "$folder/.part" && mkdir -p "$folder/.part"
    (
      cd "$folder/.part" || exit
      if [[ $package == libiberty ]]; then # the demanglers need none of Debian's patches
        debian_apt trixie amd64 apt-get source --download-only --tar-only "$package" >/dev/null
        mkdir tree && tar -xf ./*.orig.tar.* -C tree --strip-components=1
      else
        debian_apt trixie amd64 apt-get source --download-only "$package" >/dev/null
        dpkg-source --no-check -q -x ./*.dsc tree
      fi
    )
    mv "$folder/.part/tree" "$folder/$package"
    rm -r "$folder/.part"
  done
}
