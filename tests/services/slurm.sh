# shellcheck shell=bash
# A Slurm cluster of one node with four slots, whose arrays may have at most four elements.

need {slurmctld,slurmd,slurmstepd}-wlm sbatch munged mungekey

# $1 is more scheduler parameters, each after a comma.
start_slurm() {
  local plugins=("$DEBIAN"/usr/lib/*/slurm-wlm)
  mkdir /run/slurm-{state,spool}
  export SLURM_CONF=/run/slurm.conf
  # sbatch --wait polls ever more slowly, up to half of MinJobAge.
  cat > "$SLURM_CONF" << END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
PluginDir=${plugins[0]}
AuthInfo=socket=/run/munge.socket
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-spool
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1${1:-}
MinJobAge=5
MaxArraySize=4
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=main Nodes=node Default=YES State=UP
PartitionName=closed Nodes=node State=DOWN
END
  mungekey --create --keyfile /run/munge.key
  serve munged munged --foreground --key-file /run/munge.key --socket /run/munge.socket \
    --pid-file /run/munge.pid --seed-file /run/munge.seed
  await munge --no-input --socket /run/munge.socket
  serve slurmctld slurmctld-wlm -D
  await listens 6817
  serve slurmd slurmd-wlm -D -N node -d "$(type -P slurmstepd-wlm)"
  await node_is_idle
}

node_is_idle() { [[ $(sinfo --noheader --partition main --format %t) == idle ]]; }

# Whether exactly $1 array elements are pending, running or ending.
queue_has() { [[ $(squeue --noheader --array | wc -l) == "$1" ]]; }
