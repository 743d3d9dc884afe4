//! `--slurm`.

use crate::with;

#[test]
fn arrays_give_the_local_records_with_more_tasks_than_an_array_may_have() {
    with(
        &["slurm"],
        r#"start_slurm
        all_as_local --slurm --tasks 7
        equal "$(awk '/^keys/ { print $1 }' /run/ran | sort -u | wc -l)" 7
        equal "$(cut -d ' ' -f 2 /run/ran | sort -u | xargs)" '0 1 2 3'"#,
    );
}

#[test]
fn a_crawl_gives_the_local_store_within_the_schedulers_own_limit() {
    with(
        &["slurm"],
        r#"start_slurm ,max_array_tasks=2
        crawls_as_local in --slurm --storage-dir 'back\slash'
        equal "$(sort /run/ran | xargs)" 'dedupe.0 0 dedupe.1 1 dedupe.2 0 split 0'"#,
    );
}

#[test]
fn only_a_killed_or_cancelled_task_is_redone() {
    with(
        &["slurm"],
        r#"start_slurm
        job=(dedupipe fuzzy in -o out --slurm --tasks 3 --edge-tasks 1)
        hold keys.1; launch "${job[@]}"; await_held keys.1
        kill -KILL "$(< /run/held/keys.1)"; failed 'task keys.1 did not finish'
        release; : > /run/ran

        hold write.2; launch "${job[@]}"; await_held write.2; await is_done write.{0,1}
        scancel --user root; failed 'task write.2 did not finish' CANCELLED
        equal "$(tasks_run)" 'clusters keys.1 write.0 write.1 write.2'
        await queue_has 0; release

        "${job[@]}"; equal "$(tasks_run)" write.2; as_local out fuzzy"#,
    );
}

#[test]
fn options_reach_sbatch_and_an_array_cancelled_while_pending_fails_the_run() {
    with(
        &["slurm"],
        r#"start_slurm
        launch dedupipe bloom in -o out --slurm --sbatch-option=--partition=none; failed 'invalid partition'
        job=(dedupipe bloom in -o out --slurm --sbatch-option=--partition=closed --sbatch-option "--comment=it's a *")
        launch "${job[@]}"; await queue_has 1
        equal "$(squeue --noheader --format '%T %P %k')" "PENDING closed it's a *"
        scancel --user root; failed 'never began' 'task write.0 did not finish'
        equal "$(tasks_run)" ''
        scontrol update PartitionName=closed State=UP
        "${job[@]}"; as_local out bloom"#,
    );
}

#[test]
fn an_interrupt_cancels_its_own_array_and_no_other() {
    with(
        &["slurm"],
        r#"start_slurm
        sbatch --quiet --partition closed --job-name other --wrap true
        for signal in INT TERM; do
            hold keys.{0,1}; launch dedupipe fuzzy in -o out --slurm --tasks 2; await_held keys.0 keys.1
            kill -$signal $JOB; wait $JOB || equal "$(kill -l $?)" $signal
            await queue_has 1; await none_held; release
            equal "$(squeue --noheader --format %j)" other
        done"#,
    );
}
