//! `s3://` inputs and outputs.

use crate::with;

#[test]
fn every_direction_gives_the_local_records() {
    with(
        &["s3"],
        r#": > in/empty.jsonl; gzip in/star.jsonl; start_s3
        # A key that only begins like the prefix is not below it.
        put input.jsonl < in/-dash.jsonl
        for pipeline in exact fuzzy bloom; do
            dedupipe $pipeline s3://bucket/in -o "s3://bucket/o *t/$pipeline"
            dedupipe $pipeline s3://bucket/in/ -o $pipeline --tasks 3; as_local $pipeline $pipeline
            dedupipe $pipeline in -o s3://bucket/$pipeline/ --jobs 2
            dedupipe $pipeline s3://bucket/in --output s3://bucket/$pipeline.zst
            pull; as_local "bucket/o *t/$pipeline" $pipeline; as_local bucket/$pipeline $pipeline
            dedupipe $pipeline in | cmp - <(zstd -dc < bucket/$pipeline.zst)
        done
        equal "$(find . -name '.dedupipe*' -o -name 's3:' -o -name hacked)" ''"#,
    );
}

#[test]
fn operands_are_names_and_not_patterns() {
    with(
        &["s3"],
        r#"start_s3
        for name in in/* in/*/*; do
            dedupipe exact "s3://bucket/$name" | cmp - <(dedupipe exact "$name")
        done
        dedupipe exact s3://bucket | cmp - <(dedupipe exact in)
        launch dedupipe exact 's3://bucket/in/*.jsonl'; failed 'names are literal'"#,
    );
}

#[test]
fn crawls_join_a_state() {
    with(
        &["s3"],
        r#"start_s3
        crawls_as_local s3://bucket/in
        for pipeline in exact fuzzy bloom; do
            for crawl in '1 a b' '2 star.jsonl' '2 star.jsonl'; do
                read -r id name <<< "$crawl"
                dedupipe $pipeline "s3://bucket/in/$name" -o s3://bucket/$pipeline/$id --state $pipeline.s3 --crawl-id $id
                dedupipe $pipeline "in/$name" -o $pipeline/$id --state $pipeline.local --crawl-id $id
            done
            pull; diff -r $pipeline bucket/$pipeline
        done
        sed 's/a/b/' in/star.jsonl | put in/star.jsonl
        launch dedupipe exact s3://bucket/in/star.jsonl -o s3://bucket/exact/2 --state exact.s3 --crawl-id 2
        failed 'other inputs'"#,
    );
}

#[test]
fn a_listing_goes_past_a_thousand_keys() {
    with(
        &["s3"],
        r#"rm -r in; mkdir in
        for n in {1..1100}; do echo "{\"text\": \"$((n % 1050))\"}" > in/$n.jsonl; done
        start_s3; ulimit -n 1024
        dedupipe exact s3://bucket/in -o s3://bucket/out; pull; as_local bucket/out exact"#,
    );
}

#[test]
fn nothing_is_uploaded_until_all_is_written() {
    with(
        &["s3"],
        r#"start_s3
        job=(dedupipe fuzzy s3://bucket/in -o s3://bucket/out --tasks 2 --removed removed.jsonl)
        for task in write.1 removed; do
            hold $task; launch "${job[@]}"; await_held $task
            kill -KILL "$(< /run/held/$task)"; failed "task $task did not finish"; release
            pull; equal "$(ls bucket)" in
        done
        : > /run/ran; hold upload.1; launch "${job[@]}"; await_held upload.1
        kill -KILL "$(< /run/held/upload.1)"; failed 'task upload.1 did not finish'; release
        equal "$(tasks_run)" 'removed upload.0 upload.1'
        "${job[@]}"; equal "$(tasks_run)" upload.1; pull; as_local bucket/out fuzzy

        echo old | put all.jsonl; echo 'not JSON' | put in/zz.jsonl
        launch dedupipe exact s3://bucket/in --output s3://bucket/all.jsonl; failed zz.jsonl:1
        pull; equal "$(< bucket/all.jsonl)" old"#,
    );
}

#[test]
fn an_upload_that_is_cut_off_leaves_the_old_object() {
    with(
        &["s3"],
        r#"start_s3; echo old | put all.jsonl
        # Large enough to go in parts: rclone, unlike S3, shows an upload of one part while it arrives.
        seq -f '{"text": "%01000.0f"}' 55000 > in/large.jsonl
        serve flaky perl "$PROJECT/tests/services/flaky.pl" 50000; await listens 9001
        job=(dedupipe exact in --output s3://bucket/all.jsonl)
        S3_ENDPOINT_URL=http://127.0.0.1:9001 launch "${job[@]}"; await grep stalled /run/flaky.log
        pull; equal "$(< bucket/all.jsonl)" old
        kill -TERM $JOB; wait $JOB || equal $? 143
        pull; equal "$(< bucket/all.jsonl)" old
        "${job[@]}"; pull; dedupipe exact in | cmp - bucket/all.jsonl"#,
    );
}

#[test]
fn a_changed_object_is_never_taken_for_done() {
    with(
        &["s3"],
        r#"start_s3
        job=(dedupipe fuzzy s3://bucket/in -o out --storage-dir work)
        "${job[@]}"; all=$(tasks_run)
        "${job[@]}"; equal "$(tasks_run)" ''
        # The size stays the same.
        sed -i 's/a/b/g' in/star.jsonl; put in/star.jsonl < in/star.jsonl
        "${job[@]}"; equal "$(tasks_run)" "$all"; as_local out fuzzy

        # It changes after it was listed, and then changes back.
        rm -r work out; hold fetch.0; launch "${job[@]}"; await_held fetch.0
        sed 's/c/d/g' in/star.jsonl | put in/star.jsonl; release; failed 's3://bucket/in/star.jsonl: the object changed'
        put in/star.jsonl < in/star.jsonl; "${job[@]}"; as_local out fuzzy"#,
    );
}

#[test]
fn errors_name_their_cause() {
    with(
        &["s3"],
        r#"start_s3
        launch dedupipe exact s3://bucket/none -o out; failed 's3://bucket/none: no such object'
        launch dedupipe exact s3://none/in -o out; failed s3://none/in NoSuchBucket
        launch dedupipe exact in -o s3://none/out; failed s3://none/out NoSuchBucket
        launch dedupipe exact s3://bucket/in -o s3://bucket/in/out; failed 'inside an input'
        launch dedupipe exact s3://bucket/in/star.jsonl -o s3://bucket/in; failed 'on top of an input'
        for options in '-o s3://' '--output s3://bucket'{,/folder/} \
            --{storage-dir,temp-dir,report,stats,removed,'crawl-id 1 --state'}' s3://bucket/x'; do
            status=0; dedupipe fuzzy in $options > /dev/null || status=$?; equal "$options $status" "$options 2"
        done

        hold fetch.0; launch dedupipe exact s3://bucket/in -o out; await_held fetch.0
        s3 rm s3://bucket/in/star.jsonl; release; failed s3://bucket/in/star.jsonl 'task fetch.0 did not finish'

        secret=$AWS_SECRET_ACCESS_KEY; AWS_SECRET_ACCESS_KEY=wrong
        launch dedupipe exact s3://bucket/in -o out; failed s3://bucket/in SignatureDoesNotMatch
        launch dedupipe exact in -o s3://bucket/out; failed s3://bucket/out SignatureDoesNotMatch
        AWS_SECRET_ACCESS_KEY=$secret pull; equal "$(ls bucket)" in; equal "$(find . -name s3:)" ''"#,
    );
}

#[test]
fn a_dead_endpoint_is_an_error() {
    with(
        &["s3"],
        r#"start_s3; stop "${SERVERS[@]}"
        # Ten retries would take a minute.
        printf '#!/bin/sh\nexec "%s" --retry-count 1 "$@"\n' "$(type -P s5cmd)" > /run/bin/s5cmd; chmod +x /run/bin/s5cmd
        launch dedupipe exact s3://bucket/in -o out; failed s3://bucket/in 'connection refused'
        launch dedupipe exact in -o s3://bucket/out; failed s3://bucket/out 'connection refused'"#,
    );
}

#[test]
fn transient_failures_are_retried() {
    with(
        &["s3"],
        r#"start_s3; serve flaky perl "$PROJECT/tests/services/flaky.pl"; await listens 9001
        S3_ENDPOINT_URL=http://127.0.0.1:9001 dedupipe fuzzy s3://bucket/in -o s3://bucket/out
        pull; as_local bucket/out fuzzy
        for request in 'GET /bucket?' 'HEAD /bucket/in/' 'PUT /bucket/out/'; do grep -qF "$request" /run/flaky.log; done"#,
    );
}

#[test]
fn ssh_hosts_use_our_endpoint_and_their_own_keys() {
    with(
        &["s3", "ssh"],
        r#"start_s3; start_ssh; mkdir ~/.aws
        printf '[default]\naws_access_key_id=%s\naws_secret_access_key=%s\n' $AWS_ACCESS_KEY_ID $AWS_SECRET_ACCESS_KEY > ~/.aws/credentials
        job=(dedupipe bloom s3://bucket/in -o s3://bucket/out --sshlogin node1,node2 --tasks 2)
        # Checked first, because a host that is not told the endpoint would turn to Amazon's.
        "${job[@]}" --dry-run > plan
        equal "$(grep -c "S3_ENDPOINT_URL=$S3_ENDPOINT_URL " plan)" 3
        ! grep $AWS_SECRET_ACCESS_KEY plan || die 'the plan holds the secret'
        "${job[@]}"; pull; as_local bucket/out bloom"#,
    );
}
