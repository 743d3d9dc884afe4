# shellcheck shell=bash
# What every service test has. Sourcing this, or a service's file, only checks that its programs exist.

DEBIAN=$PROJECT/target/services/debian
PATH=$DEBIAN/usr/bin:$DEBIAN/usr/sbin:$PATH:/usr/sbin:$PROJECT/target/services/conda/bin
LD_LIBRARY_PATH=
for folder in "$DEBIAN"/{,usr/}lib/*-linux-gnu*{,/slurm-wlm}; do
  [[ ! -d $folder ]] || LD_LIBRARY_PATH+=${LD_LIBRARY_PATH:+:}$folder
done
export LD_LIBRARY_PATH
SERVERS=()

die() { echo "$*" >&2; exit 1; }

need() {
  local program
  for program; do
    type -P "$program" > /dev/null || die "$program is missing; scripts/test.sh installs it"
  done
}

((EUID == 0)) || die "it needs root, for its namespaces"
need ip unshare

# Sets up the new namespaces, and enters the folder $1. The servers' files go in a private /run.
begin() {
  trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
  trap end EXIT
  ip link set lo up
  # With only 127.0.0.1, getaddrinfo takes the machine to have no IPv4.
  ip address add 127.0.0.2/8 dev lo
  hostname localhost
  mount -t tmpfs -o mode=755 none /run
  mkdir -p /run/{home/.parallel,bin,hold,held} '/run/my tools'
  cp "$(type -P dedupipe)" '/run/my tools'
  { echo "#!$BASH"; cat "$PROJECT/tests/services/spy.sh"; } > /run/bin/bash
  chmod +x /run/bin/bash
  : > /run/ran
  unset S3_ENDPOINT_URL "${!AWS_@}" "${!SLURM_@}" "${!SBATCH_@}" "${!PARALLEL@}" SSH_CONNECTION
  export HOME=/run/home PATH="/run/bin:/run/my tools:$PATH"
  cd "$1" || exit
}

end() {
  local status=$?
  ((status == 0)) || tail -n 8 /run/ran /run/*.log >&2 || true
  stop "${SERVERS[@]}"
  exit "$status"
}

# serve NAME COMMAND...: starts a server, whose process id is then in $!.
serve() {
  "${@:2}" &>> "/run/$1.log" &
  SERVERS+=($!)
}

stop() {
  { kill -KILL "$@"; wait "$@"; } 2> /dev/null || true
}

# Waits until a command succeeds. The limit only turns a hang into a message.
await() {
  local limit=$((SECONDS + 180))
  until "$@" &> /dev/null; do
    ((SECONDS < limit)) || die "this never came true: $*"
    sleep 0.05
  done
}

listens() { [[ $(ss -Hltn "sport = $1") ]]; }

equal() { [[ $1 == "$2" ]] || die "line ${BASH_LINENO[0]}: got '$1', and expected '$2'"; }

# Runs a command in the background, as $JOB, for `failed` to judge.
launch() {
  "$@" 2> /run/job.log &
  JOB=$!
}

# The launched command must end with status 1, and say each of the arguments.
failed() {
  local status=0 cause
  wait "$JOB" || status=$?
  equal "$status" 1
  for cause; do
    grep -qF -- "$cause" /run/job.log || die "the error does not say: $cause"
  done
}

# hold TASK...: these tasks will wait before they do anything, until `release`. See spy.sh.
hold() { (cd /run/hold && touch "$@"); }
release() { rm -f /run/hold/* /run/held/*; }

# Waits until the launched command has reached these tasks.
await_held() {
  local task
  for task; do
    await eval "[[ -s /run/held/$task ]] || ! kill -0 $JOB"
    [[ -s /run/held/$task ]] || die "the run ended before $task"
  done
}

# Whether no task is waiting any more, so that all that were held have been ended.
none_held() { flock --nonblock /run/holders true; }

# is_done TASK...: whether these tasks have their marks, in any work folder.
is_done() {
  local task
  for task; do
    [[ $(find . -name "$task.done") ]] || return
  done
}

# Prints the tasks that have begun since the last call.
tasks_run() {
  cut -d ' ' -f 1 /run/ran | LC_ALL=C sort | xargs
  : > /run/ran
}

# as_local FOLDER PIPELINE [OPTION]...: the folder must hold what a plain run makes of in/.
as_local() {
  rm -rf local
  UNSEEN=1 dedupipe "${@:2}" in -o local
  diff -r local "$1"
  ! diff -r in local > /dev/null || die "the run changed nothing, so the comparison proves nothing"
}

# Runs the three document pipelines with these options.
all_as_local() {
  local pipeline
  for pipeline in exact fuzzy bloom; do
    dedupipe "$pipeline" in -o "$pipeline" "$@"
    as_local "$pipeline" "$pipeline"
  done
}

# crawls_as_local INPUT [OPTION]...: INPUT, which has the lines of in/, must give a plain run's store.
crawls_as_local() {
  local crawl=(dedupipe crawl --crawl-id 1 --lang en --num-shards 3 --compress xz:0)
  "${crawl[@]}" --state store "$@"
  UNSEEN=1 "${crawl[@]}" --state local-store in
  diff -r --exclude '*manifest' store local-store
}
