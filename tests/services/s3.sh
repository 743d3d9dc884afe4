# shellcheck shell=bash
# An S3 server, with a copy of in/ at s3://bucket/in.

need rclone s5cmd perl

start_s3() {
  export S3_ENDPOINT_URL=http://127.0.0.1:9000 AWS_EC2_METADATA_DISABLED=true AWS_REGION=us-east-1
  export AWS_ACCESS_KEY_ID=dummy AWS_SECRET_ACCESS_KEY=dummy-secret
  # In memory, because on disk rclone cannot have a tab or a newline in a key.
  serve rclone rclone serve s3 --config /dev/null --addr 127.0.0.1:9000 \
    --auth-key "$AWS_ACCESS_KEY_ID,$AWS_SECRET_ACCESS_KEY" :memory:
  await listens 9000
  s3 mb s3://bucket
  s3 cp in/ s3://bucket/in/
}

s3() { s5cmd --log error --numworkers 8 "$@"; }

# put KEY: makes an object of standard input.
put() { cat > /run/object && s3 cp --raw /run/object "s3://bucket/$1"; }

# Makes bucket/ a copy of the bucket.
pull() { rm -rf bucket && s3 cp 's3://bucket/*' bucket/; }
