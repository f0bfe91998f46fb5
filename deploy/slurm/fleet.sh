#!/usr/bin/env bash
# A secured fleet as one job, with a worker for each GPU, or with no GPUs one on each node's CPUs:
#   sbatch --nodes=2 --gpus-per-node=4 fleet.sh DIR
# DIR must be on a file system that all nodes share. See docs/operations.md.
#SBATCH --job-name=binfleet
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

say() { printf 'fleet.sh: %s\n' "$*" >&2; }

fail() {
  say "$@"
  exit 1
}

# A node's one task starts all of its workers. With a task for each GPU, Slurm may hide the other
# GPUs from each, and NCCL could not use NVLink.
run_workers() {
  local dir=$1 coordinator=$2 devices=("${@:3}") i name
  trap 'stop_workers 0' TERM
  for i in "${!devices[@]}"; do
    # Numbered by rank and not by node, since a requeued job gets other nodes.
    name=worker-$((SLURM_NODEID * ${#devices[@]} + i))
    echo "fleet.sh: $name is the directory of ${devices[i]} on $(hostname)" >&2
    binfleetd worker --coordinator "$coordinator" --device "${devices[i]}" \
      --listen 0.0.0.0:0 --advertise "$(hostname):0" --credentials "$dir/keys" \
      --data-dir "$dir/$name" &
  done
  # A drained worker exits with 0, and the others go on.
  for i in "${!devices[@]}"; do wait -n || stop_workers 1; done
}

stop_workers() {
  trap '' TERM
  # shellcheck disable=SC2046 # One word for each process.
  kill $(jobs -p) 2>/dev/null
  wait
  exit "$1"
}

# The coordinator first, which hands its backlog to the workers. They then save their books.
stop_fleet() {
  trap '' USR1 TERM INT
  set +e
  [[ -z $step ]] || rm -f "$dir/client.env"
  kill "$coordinator" 2>/dev/null
  wait "$coordinator"
  if [[ -n $ready ]]; then
    scancel --signal=TERM "$SLURM_JOB_ID" # srun would turn SIGTERM into SIGKILL.
  elif [[ -n $step ]]; then
    kill "$step" 2>/dev/null
  fi
  wait
  rm -r "$output"
}

check_running() {
  kill -0 "$coordinator" 2>/dev/null || fail "the coordinator has ended"
  [[ -z $step ]] || kill -0 "$step" 2>/dev/null || fail "a worker has failed, or none is left"
}

# Waits until file $1 has $2 daemons' `ready` lines.
await_ready() {
  until (($(grep -c '^ready ' "$output/$1") >= $2)); do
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
[[ ! -e $dir/worker-$workers ]] ||
  fail "$dir has more workers than this job's $workers, and their books would not be whole"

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
  --export=ALL --kill-on-bad-exit=1 --wait=0 \
  bash -c "$(declare -f run_workers stop_workers); run_workers \"\$@\"" bash \
  "$dir" "$address" "${devices[@]}" >"$output/workers" &
step=$!
await_ready workers "$workers"
ready=yes

printf 'export %s=%q\n' BINFLEET_ADDRESS "$address" BINFLEET_TLS_CA "$dir/keys/ca.crt" \
  BINFLEET_TOKEN_FILE "$dir/keys/fill.token" >"$dir/client.env.new"
mv "$dir/client.env.new" "$dir/client.env"
say "$workers workers have joined, on ${devices[*]} of each node; source $dir/client.env"

while check_running; do sleep 1; done
