# shellcheck shell=bash
# Stands in for bash, to log each task with its sshd's port or its array index, and to hold it if asked.
if [[ ${2:-} == */run-*/*.sh && ! ${UNSEEN:-} ]]; then
  task=$(basename "$2" .sh)
  echo "$task ${SSH_CONNECTION##* }${SLURM_ARRAY_TASK_ID:-}" >> /run/ran
  if [[ -e /run/hold/$task ]]; then
    exec 9> /run/holders
    flock --shared 9
    echo $$ > "/run/held/$task"
    while [[ -e /run/hold/$task ]]; do sleep 0.05; done
    exec 9>&-
  fi
fi
exec "$BASH" "$@"
