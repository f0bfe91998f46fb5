#!/usr/bin/env bash
# A secured fleet as one job, with a worker for each GPU, or with no GPUs one on each node's CPUs:
#   sbatch --nodes=2 --gpus-per-node=4 fleet.sh DIR
# DIR must be on a file system that all nodes share. See docs/deploying.md.
#SBATCH --job-name=binfleet
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

say() { printf 'fleet.sh: %s\n' "$*" >&2; }

fail() {
  say "$@"
  exit 1
}

# Starts a worker again when it fails, unless it keeps failing at once. A drained one exits with 0.
keep_worker() {
  local failures=0 began
  trap stop_children TERM
  while ((failures < 3)); do
    began=$SECONDS
    binfleetd worker "$@" &
    wait $! && return
    failures=$((SECONDS - began < 60 ? failures + 1 : 1))
    echo "fleet.sh: a worker has failed on $(hostname)" >&2
  done
}

# A node's one task starts all of its workers. With a task for each GPU, Slurm may hide the other
# GPUs from each, and NCCL could not use NVLink.
run_workers() {
  local dir=$1 coordinator=$2 devices=("${@:3}") i old import
  trap stop_children TERM
  for i in "${!devices[@]}"; do
    old=$dir/worker-$((SLURM_NODEID * ${#devices[@]} + i)) import=()
    [[ ! -e $old/identity ]] || import=(--data-dir "$old") # Release 0.1.0 kept cells there.
    keep_worker --coordinator "$coordinator" --device "${devices[i]}" \
      --listen 0.0.0.0:0 --advertise "$(hostname):0" --credentials "$dir/keys" \
      --store "${BINFLEET_STORE:-$dir/coordinator/store}" "${import[@]}" &
  done
  wait
}

stop_children() {
  trap '' TERM
  # shellcheck disable=SC2046 # One word for each process.
  kill $(jobs -p) 2>/dev/null
  wait
  exit 0
}

# The workers first, which need the coordinator to save their shards. That only speeds up the next
# start, so the job asks for no warning of its time limit, which would end a short job at once.
stop_fleet() {
  trap '' USR1 TERM INT
  set +e
  if [[ -n $step ]]; then
    rm -f "$dir/client.env"
    # srun would turn SIGTERM into SIGKILL.
    if [[ -z $ready ]] || ! scancel --signal=TERM "$SLURM_JOB_ID"; then kill "$step"; fi 2>/dev/null
    wait "$step"
  fi
  kill "$coordinator" 2>/dev/null
  wait
  rm -r "$output"
}

check_running() {
  kill -0 "$coordinator" 2>/dev/null || fail "the coordinator has ended"
  [[ -z $step ]] || kill -0 "$step" 2>/dev/null || fail "no worker is left"
}

count_ready() { grep -c '^ready ' "$output/$1" || true; }

# Waits until file $1 has $2 daemons' `ready` lines. After a minute, one is enough.
await_ready() {
  local patience=$((SECONDS + 60))
  until (($(count_ready "$1") >= (SECONDS < patience ? $2 : 1))); do
    check_running
    sleep 0.2
  done
}

[[ $# == 1 && -n ${SLURM_JOB_ID:-} ]] || fail "usage: sbatch [OPTION...] fleet.sh DIR"
hash binfleet binfleetd || fail "binfleet's programs must be on the PATH"
dir=$(realpath -m -- "$1")

devices=()
for ((gpu = 0; gpu < ${SLURM_GPUS_ON_NODE:-0}; ++gpu)); do devices+=("cuda:$gpu"); done
if ((${#devices[@]} == 0)); then
  devices=(cpu)
  # The first node's worker shares the job's memory with the coordinator. Many sites set no cgroup
  # from which it could learn how much that is.
  export BINFLEET_STAGING_LIMIT=${BINFLEET_STAGING_LIMIT:-4GiB}
  if [[ -z ${BINFLEET_MEMORY_SHARE:-} ]] && ((${SLURM_MEM_PER_NODE:-0} > 0)); then
    export BINFLEET_MEMORY=${BINFLEET_MEMORY:-$((SLURM_MEM_PER_NODE / 2))MiB}
  fi
  export BINFLEET_MEMORY_SHARE=${BINFLEET_MEMORY_SHARE:-0.5}
fi
workers=$((SLURM_JOB_NUM_NODES * ${#devices[@]}))
for identity in "$dir"/worker-*/identity; do
  old=${identity%/identity}
  [[ ! -e $identity ]] || ((${old##*-} < workers)) ||
    fail "$old has cells of release 0.1.0, and importing them takes $((${old##*-} + 1)) workers"
done

mkdir -p "$dir"
[[ -e $dir/keys ]] || binfleet secure "$dir/keys" --host localhost --host 127.0.0.1 >/dev/null

output=$(mktemp -d) coordinator='' step='' ready=''
touch "$output/coordinator" "$output/workers"
trap stop_fleet EXIT
trap 'exit 0' USR1 TERM INT

# Free ports, since another fleet may share the node.
binfleetd coordinator --listen "${BINFLEET_LISTEN:-0.0.0.0:0}" \
  --http-listen "${BINFLEET_HTTP_LISTEN:-127.0.0.1:0}" \
  --credentials "$dir/keys" --data-dir "$dir/coordinator" >"$output/coordinator" &
coordinator=$!
await_ready coordinator 1
address=$(hostname):$(sed -n 's/^ready .*://p' "$output/coordinator")
rm -f "$dir/client.env" # A job that was killed has left its own.

# Only this node has a copy of this script, so the functions travel as text.
srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  --export=ALL --kill-on-bad-exit=0 --no-kill --wait=0 \
  bash -c "$(declare -f run_workers keep_worker stop_children); run_workers \"\$@\"" bash \
  "$dir" "$address" "${devices[@]}" >"$output/workers" &
step=$!
await_ready workers "$workers"
ready=yes

printf 'export %s=%q\n' BINFLEET_ADDRESS "$address" BINFLEET_TLS_CA "$dir/keys/ca.crt" \
  BINFLEET_TOKEN_FILE "$dir/keys/fill.token" >"$dir/client.env.new"
mv "$dir/client.env.new" "$dir/client.env"
say "$(count_ready workers) of $workers workers have joined; source $dir/client.env"

while check_running; do sleep 1; done
