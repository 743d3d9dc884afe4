//! `--sshlogin`, and the manual's recipe for hosts that share nothing.

use crate::with;

#[test]
fn two_hosts_give_the_local_records() {
    with(
        &["ssh"],
        r#"start_ssh
        all_as_local --sshlogin node1,node2 --tasks 3
        equal "$(cut -d ' ' -f 2 /run/ran | sort -u | xargs)" '2201 2202'
        dedupipe fuzzy in -o jobs --jobs 2 --tasks 7; as_local jobs fuzzy"#,
    );
}

#[test]
fn a_dead_host_fails_the_run_and_only_its_task_is_redone() {
    with(
        &["ssh"],
        r#"start_ssh
        job=(dedupipe fuzzy in -o out --sshlogin node1 --sshlogin node2 --tasks 2)
        hold write.{0,1}; launch "${job[@]}"; await_held write.0 write.1
        lost=$(awk '/^write.* 2202/ { print $1 }' /run/ran)
        crash 2; find /run/hold -type f ! -name $lost -delete; failed "task $lost did not finish"
        await none_held; release
        boot 2; : > /run/ran
        "${job[@]}"; equal "$(tasks_run)" "$lost"; as_local out fuzzy"#,
    );
}

#[test]
fn hosts_that_cannot_be_reached_or_cannot_see_the_work_fail_the_run() {
    with(
        &["ssh"],
        r#"start_ssh; crash 2
        launch dedupipe fuzzy in -o out --sshlogin node2 --tasks 2; failed 'Connection refused' 'did not finish'
        mount -t tmpfs none /srv
        launch dedupipe fuzzy in -o /srv/out --sshlogin node1 --tasks 1; failed 'do all machines share this folder?'"#,
    );
}

#[test]
fn an_interrupt_ends_the_remote_tasks() {
    with(
        &["ssh"],
        r#"start_ssh
        job=(dedupipe fuzzy in -o out --sshlogin node1,node2 --tasks 2)
        hold write.1; launch "${job[@]}"; await_held write.1; await is_done write.0
        kill -INT $JOB; wait $JOB || equal $? 130
        await none_held; release; : > /run/ran
        "${job[@]}"; equal "$(tasks_run)" write.1; as_local out fuzzy"#,
    );
}

#[test]
fn the_manuals_recipe_for_hosts_that_share_nothing_gives_the_local_records() {
    let page = include_str!("../../man/dedupipe-scale.7");
    let section = page.split_once(".SH MACHINES THAT SHARE NOTHING\n").unwrap().1;
    let recipe = &crate::util::examples(section)[0];
    with(
        &["ssh"],
        &format!(
            r#"start_ssh
            # Both hosts have the same paths, with other documents in them.
            mv in whole; mkdir in; cp -r whole in/node1; cp -r whole in/node2
            find in/node1 -type f -exec sed -i 1~2d {{}} +; find in/node2 -type f -exec sed -i 2~2d {{}} +
            for node in node1 node2; do mkdir /run/$node/raid; cp -r in/$node /run/$node/raid/text; done
            for attempt in first again; do (
            {recipe}
            ); done
            mkdir out; for node in node1 node2; do cp -r /run/$node/raid/deduped out/$node; done
            as_local out fuzzy
            dedupipe fuzzy in/node2 -o alone
            ! diff -r alone out/node2 > /dev/null || die 'nothing was removed for matching the other host'"#
        ),
    );
}
