# shellcheck shell=bash
# Two ssh hosts, node1 and node2, on ports 2201 and 2202. They share all files but those in /srv.

need sshd ssh ssh-keygen parallel

start_ssh() {
  mkdir /run/sshd /run/node{1,2}
  ssh-keygen -q -t ed25519 -N '' -f /run/host
  ssh-keygen -q -t ed25519 -N '' -f /run/client
  echo "node $(< /run/host.pub)" > /run/known_hosts
  printf '%s\n' "root:*:0:0::$HOME:$BASH" 'sshd:*:999:65534::/run/sshd:/usr/sbin/nologin' > /run/passwd
  mount --bind /run/passwd /etc/passwd
  cat > /run/sshd_config << END
HostKey /run/host
AuthorizedKeysFile /run/client.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
UsePAM no
SetEnv "PATH=$PATH" AWS_EC2_METADATA_DISABLED=true
END
  cat > /run/ssh_config << END
Host node1
  Port 2201
Host node2
  Port 2202
Host *
  HostName 127.0.0.1
  HostKeyAlias node
  KexAlgorithms curve25519-sha256
  IdentityFile /run/client
  IdentityAgent none
  UserKnownHostsFile /run/known_hosts
  BatchMode yes
END
  printf '#!/bin/sh\nexec "%s" -F /run/ssh_config "$@"\n' "$(type -P ssh)" > /run/bin/ssh
  chmod +x /run/bin/ssh
  boot 1
  boot 2
}

# Starts host $1, whose /srv is our /run/node$1. Killing ${NODE[$1]} ends every process on it.
boot() {
  # shellcheck disable=SC2016 # the host's shell expands these
  serve "node$1" unshare --pid --mount-proc --kill-child sh -c 'mount --bind "$0" /srv && exec "$@"' "/run/node$1" \
    "$(type -P sshd)" -De -f /run/sshd_config -o "ListenAddress=127.0.0.1:220$1"
  NODE[$1]=$!
  await listens "220$1"
}

crash() {
  stop "${NODE[$1]}"
  await eval "! listens 220$1"
}
