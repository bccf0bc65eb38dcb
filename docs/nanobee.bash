# Completion for nanobee. This file is what nanobee --help=bash prints.
# shellcheck shell=bash disable=SC2207
_nanobee() {
  local word=${COMP_WORDS[COMP_CWORD]} option=${COMP_WORDS[COMP_CWORD - 1]} words='' i
  [[ $word != = ]] || word=''
  [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}
  COMPREPLY=()
  for ((i = 1; i < COMP_CWORD; i++)); do
    [[ ${COMP_WORDS[i]} == -- ]] || continue
    ((i + 1 < COMP_CWORD)) || COMPREPLY=($(compgen -c -- "$word"))
    return
  done
  case $option in
  --pid | -p) words=$(cd /proc && echo [0-9]*) ;;
  --name) compopt +o default 2>/dev/null; return 0 ;;
  --exclude) compopt +o default 2>/dev/null; return 0 ;;
  --cgroup) return ;;
  --cpu) compopt +o default 2>/dev/null; return 0 ;;
  --time | -t) compopt +o default 2>/dev/null; return 0 ;;
  --flush-interval) compopt +o default 2>/dev/null; return 0 ;;
  --frequency | -f) compopt +o default 2>/dev/null; return 0 ;;
  --memory) compopt +o default 2>/dev/null; return 0 ;;
  --cpu-budget) compopt +o default 2>/dev/null; return 0 ;;
  --python) words='mixed only off' ;;
  --min-block-time) compopt +o default 2>/dev/null; return 0 ;;
  --max-block-time) compopt +o default 2>/dev/null; return 0 ;;
  --heap-sample-bytes) compopt +o default 2>/dev/null; return 0 ;;
  --event | -e) compopt +o default 2>/dev/null; return 0 ;;
  --list-probes) compopt +o default 2>/dev/null; return 0 ;;
  --output | -o) return ;;
  --stats-file) return ;;
  --tui-refresh-ms) compopt +o default 2>/dev/null; return 0 ;;
  --update-mode) words='accumulate reset decay' ;;
  --serve-token-file) return ;;
  --serve-host) compopt +o default 2>/dev/null; return 0 ;;
  --store) return ;;
  --store-size) compopt +o default 2>/dev/null; return 0 ;;
  --store-sync) compopt +o default 2>/dev/null; return 0 ;;
  --store-frames) words='addresses functions' ;;
  --replay-rate) compopt +o default 2>/dev/null; return 0 ;;
  --trigger) compopt +o default 2>/dev/null; return 0 ;;
  --trigger-cooldown) compopt +o default 2>/dev/null; return 0 ;;
  --service) compopt +o default 2>/dev/null; return 0 ;;
  --type) words='cpu off_cpu events alloc_objects alloc_space inuse_objects inuse_space rss page_faults heap all' ;;
  --from) compopt +o default 2>/dev/null; return 0 ;;
  --to) compopt +o default 2>/dev/null; return 0 ;;
  --boot) compopt +o default 2>/dev/null; return 0 ;;
  --incident) compopt +o default 2>/dev/null; return 0 ;;
  --thread) compopt +o default 2>/dev/null; return 0 ;;
  --match) compopt +o default 2>/dev/null; return 0 ;;
  --by) words='process thread service event function time' ;;
  --step) compopt +o default 2>/dev/null; return 0 ;;
  --fail-above) compopt +o default 2>/dev/null; return 0 ;;
  --otlp-endpoint) compopt +o default 2>/dev/null; return 0 ;;
  --otlp-service-name) compopt +o default 2>/dev/null; return 0 ;;
  --service-from) words='exe unit container script' ;;
  --label) compopt +o default 2>/dev/null; return 0 ;;
  --otlp-attributes) compopt +o default 2>/dev/null; return 0 ;;
  --otlp-protocol) words='grpc http/protobuf' ;;
  --otlp-compression) words='gzip zstd none' ;;
  --otlp-version) words='1.9 1.10 1.11' ;;
  --otlp-frames) words='names addresses' ;;
  --otlp-mappings) words='segments whole' ;;
  --otlp-heap-period-type) words='memory space' ;;
  --otlp-header) compopt +o default 2>/dev/null; return 0 ;;
  --otlp-header-file) return ;;
  --tls-ca) return ;;
  --tls-cert) return ;;
  --tls-key) return ;;
  --https-proxy) compopt +o default 2>/dev/null; return 0 ;;
  --no-proxy) compopt +o default 2>/dev/null; return 0 ;;
  --otlp-timeout) compopt +o default 2>/dev/null; return 0 ;;
  --exit-timeout) compopt +o default 2>/dev/null; return 0 ;;
  --upload-budget) compopt +o default 2>/dev/null; return 0 ;;
  --symbol-server) compopt +o default 2>/dev/null; return 0 ;;
  --symbol-server-listen) compopt +o default 2>/dev/null; return 0 ;;
  --symbol-upload) words='auto symbols binary none' ;;
  --token-file) return ;;
  --debug-dir) return ;;
  --collapse | -c) return ;;
  --svg | -s) return ;;
  --html) return ;;
  --json) return ;;
  --pprof) return ;;
  --cmd) compopt +o default 2>/dev/null; return 0 ;;
  --kprobe) compopt +o default 2>/dev/null; return 0 ;;
  --uprobe) compopt +o default 2>/dev/null; return 0 ;;
  --tracepoint) compopt +o default 2>/dev/null; return 0 ;;
  --uprobe-pid) words=$(cd /proc && echo [0-9]*) ;;
  --stream-mode) compopt +o default 2>/dev/null; return 0 ;;
  --config) return ;;
  --control) return ;;
  --help | -h) words='usual all man bash' ;;
  store) words='list verify' ;;
  esac
  if [[ -z $words && ($word == -* || $COMP_CWORD == 1) ]]; then
    case ${COMP_WORDS[1]} in
    id) words=--help ;;
    query) words=' --pid --memory --output --top --tui --serve --no-tui-mouse --serve-token-file --serve-host --store --service --type --from --to --boot --incident --thread --match --by --step --json --stats --otlp-endpoint --label --otlp-attributes --otlp-protocol --otlp-compression --otlp-version --otlp-frames --otlp-mappings --otlp-heap-period-type --otlp-header --otlp-header-file --otlp-insecure --tls-ca --tls-cert --tls-key --https-proxy --no-proxy --otlp-timeout --exit-timeout --debug-dir --help' ;;
    symbolize) words=' --pid --memory --output --top --store --service --type --from --to --boot --incident --thread --match --debug-dir --help' ;;
    incidents) words=' --store --json --debug-dir --help' ;;
    store) words=' --store --help' ;;
    diff) words=' --memory --output --top --store --service --type --fail-above --absolute --debug-dir --help' ;;
    status) words=' --json --control --help' ;;
    capture) words=' --skip-idle --time --frequency --group-by-process --group-by-cpu --memory --python --off-cpu --page-faults --event --on-cpu --output --top --stats-file --debug-dir --control --help' ;;
    mark) words=' --control --help' ;;
    reload) words=' --control --help' ;;
    check) words=' --pid --help' ;;
    symbfile) words=' --output --debug-dir --help' ;;
    *) words=' --pid --name --exclude --cgroup --cpu --skip-idle --time --flush-interval --frequency --group-by-process --group-by-cpu --memory --cpu-budget --python --kernel-unwind --dwarf --off-cpu --min-block-time --max-block-time --heap --heap-sample-bytes --page-faults --event --list-probes --on-cpu --output --top --stats-file --tui --serve --no-tui-mouse --tui-refresh-ms --update-mode --serve-token-file --serve-host --store --store-size --store-sync --store-frames --replay-rate --incidents --trigger --trigger-cooldown --otlp-incidents --otlp-endpoint --otlp-service-name --service-from --label --otlp-attributes --otlp-protocol --otlp-compression --otlp-version --otlp-frames --otlp-mappings --otlp-heap-period-type --otlp-rss --otlp-header --otlp-header-file --otlp-insecure --tls-ca --tls-cert --tls-key --https-proxy --no-proxy --otlp-timeout --exit-timeout --upload-budget --symbol-server --symbol-server-listen --symbol-upload --token-file --debug-dir --collapse --svg --html --json --pprof --cmd --kprobe --uprobe --tracepoint --uprobe-pid --self-profile --stream-mode --config --control --help --version' ;;
    esac
    ((COMP_CWORD > 1)) || words+=' query symbolize incidents store diff status capture mark reload check id symbfile'
  fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}
complete -o default -F _nanobee nanobee
