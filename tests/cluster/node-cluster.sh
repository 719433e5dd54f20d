#!/usr/bin/env bash
# A throwaway one-node Kubernetes cluster that runs real pods and needs no registry.
# It has its own network, mount, PID, UTS, IPC and cgroup namespaces and no link to
# the outside: ending its first process ends every process and mount that it has.
#
#   node-cluster.sh up DIR                      start it (no-op when healthy)
#   node-cluster.sh down DIR                    stop it and delete its data; logs stay
#   node-cluster.sh exec DIR COMMAND...         run with the cluster's network, DNS and KUBECONFIG
#   node-cluster.sh load DIR ARCHIVE            import an OCI or Docker image archive
#   node-cluster.sh image DIR NAME ROOT ENTRY   import the folder ROOT as the image NAME
#
# Needs root, cgroup v1, control-plane.sh beside it (with what that needs), and on PATH:
#   kubelet kube-scheduler kube-proxy kubectl coredns containerd ctr runc nft ip pgrep cc
# CNI_BIN is the folder with the bridge, host-local and loopback plugins.
# Name images localhost/NAME:TAG and give pods "imagePullPolicy: Never".
set -euo pipefail

die() { echo "node-cluster: $*" >&2; exit 1; }
(($# >= 2)) || die "usage: $0 up|down|exec|load|image DIR ..."
verb=$1 dir=$(realpath -m "$2") self=$(realpath "$0")
shift 2
: "${CNI_BIN:=/usr/lib/cni}"
netns=kube-$(printf %s "$dir" | sha256sum | cut -c1-8)
node_ip=10.244.0.1 pod_cidr=10.244.0.0/24 service_net=10.96
pki=$dir/control-plane/pki
socket=/run/containerd/containerd.sock
export KUBECONFIG=$dir/control-plane/kubeconfig KUBECACHEDIR=$dir/data/kubectl

# A process is known by its id and start time, so a reused id is never signalled.
started_at() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" { print $20 }'; }
running() {
    local at
    [[ -f $dir/data/init ]] && read -r init at <"$dir/data/init" && [[ -n $at && $(started_at "$init") == "$at" ]]
}
on_node() { running || die "not running"; nsenter -t "$init" -m -n -p -u -i "$@"; }
kube() { ip netns exec "$netns" kubectl --request-timeout=5s "$@"; }
node_ready() { kube wait --for=condition=Ready node/node --timeout=0 && [[ -z $(kube get node/node -o 'jsonpath={.spec.taints}') ]]; }
proxy_ready() { ip netns exec "$netns" curl -fsS -m 1 --noproxy '*' --cacert "$pki/ca.crt" "https://$service_net.0.1/readyz"; }
dns_ready() { ip netns exec "$netns" curl -fsS -m 1 --noproxy '*' http://127.0.0.1:8181/ready; }
await() {
    local deadline=$((SECONDS + 120))
    until "$@" >/dev/null 2>&1; do
        if ! running || ((SECONDS > deadline)); then
            tail -n 5 "$dir"/log/*.log >&2
            die "gave up waiting for: $*"
        fi
        sleep 0.2
    done
}

load() { on_node ctr -n k8s.io images import - <"$1" >/dev/null; }

image() {
    local name=$1 root=$2 entry=$3 tmp layer
    tmp=$(mktemp -d "$dir/data/image.XXXXXX")
    tar -C "$root" --owner=0 --group=0 --numeric-owner -cf "$tmp/layer.tar" .
    layer=$(sha256sum <"$tmp/layer.tar" | cut -d' ' -f1)
    printf '{"os":"linux","architecture":"%s","config":{"Entrypoint":["%s"]},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
        "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')" "$entry" "$layer" >"$tmp/config.json"
    printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":["layer.tar"]}]' "$name" >"$tmp/manifest.json"
    tar -C "$tmp" -cf "$tmp/image.tar" manifest.json config.json layer.tar
    load "$tmp/image.tar"
    rm -rf "$tmp"
}

configure() {
    mkdir -p "$dir"/data/{pause,cni,var-lib,sysctl} "$dir/log/node"
    # Both the pods' sandbox process and the node's first process: it only reaps children.
    cc -static -Os -s -x c -o "$dir/data/pause/pause" - <<'END'
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
static void quit(int s) { (void)s; _exit(0); }
static void reap(int s) { (void)s; while (waitpid(-1, 0, WNOHANG) > 0) {} }
int main(void) {
    signal(SIGINT, quit); signal(SIGTERM, quit); signal(SIGCHLD, reap);
    for (;;) pause();
}
END
    cat >"$dir/data/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:local"
  # Lowering a process's OOM score needs CAP_SYS_RESOURCE, which root may lack.
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "$CNI_BIN"
    conf_dir = "$dir/data/cni"
END
    cat >"$dir/data/cni/10-bridge.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$pod_cidr", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    cat >"$dir/data/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$socket
address: $node_ip
tlsCertFile: $pki/serving.crt
tlsPrivateKeyFile: $pki/serving.key
authentication: {x509: {clientCAFile: "$pki/ca.crt"}}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
clusterDomain: cluster.local
clusterDNS: [$node_ip]
resolvConf: ""
volumePluginDir: /var/lib/kubelet/flex
# Images cannot be pulled again, and a nearly full disk should not evict pods.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
# Changed Secrets and ConfigMaps reach their volumes at this pace.
syncFrequency: 5s
END
    cat >"$dir/data/Corefile" <<END
.:53 {
    bind $node_ip
    errors
    ready 127.0.0.1:8181
    kubernetes cluster.local in-addr.arpa {
        kubeconfig $KUBECONFIG local
    }
}
END
    printf 'nameserver %s\nsearch svc.cluster.local cluster.local\noptions ndots:5\n' "$node_ip" >"$dir/data/resolv.conf"
}

# The node's cgroups are children of the caller's, so the caller's limits still apply.
enter_cgroups() {
    local controllers path mount group
    while IFS=: read -r _ controllers path; do
        [[ -n $controllers ]] || continue
        mount=$(findmnt -rnf -t cgroup -O "$controllers" -o TARGET) || continue
        group=$mount${path%/}/$netns
        echo "$controllers $mount $group" >>"$dir/data/cgroups"
        mkdir -p "$group"
        if [[ $controllers == cpuset ]]; then
            cat "$group/../cpuset.cpus" >"$group/cpuset.cpus"
            cat "$group/../cpuset.mems" >"$group/cpuset.mems"
        fi
        echo "$BASHPID" >"$group/cgroup.procs"
    done <<<"$(cat /proc/self/cgroup)"
}

# Runs as process 1 of the new namespaces.
boot() {
    [[ $$ == 1 ]] || die "boot is only for the node's first process"
    local controllers mount setting
    touch "$dir/data/booting"
    hostname node
    mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
    while read -r controllers mount _; do
        mkdir -p "$mount"
        mount -t cgroup -o "$controllers" cgroup "$mount"
    done <"$dir/data/cgroups"
    # The kubelet, containerd and the CNI plugins have fixed paths under these.
    mount -t tmpfs -o mode=755 tmpfs /run
    mount --bind "$dir/data/var-lib" /var/lib
    mount --bind "$dir/log/node" /var/log
    # The kubelet sets these for the whole kernel; it gets plain files in their place.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        local key=${setting%=*}
        echo "${setting#*=}" >"$dir/data/sysctl/${key##*/}"
        mount --bind "$dir/data/sysctl/${key##*/}" "/proc/sys/$key"
    done
    # Shared inside the node only: these mounts were made private when it was unshared.
    mount --make-rshared /

    ip link set lo up
    # A bridge without an address of its own changes it as pods come and go.
    ip link add cni0 address 02:00:00:00:00:01 type bridge
    ip address add "$node_ip/24" dev cni0
    ip link set cni0 up
    ip route add "$service_net.0.0/16" dev cni0
    echo 1 >/proc/sys/net/ipv4/ip_forward
    echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables

    daemon() { "$@" >"$dir/log/$1.log" 2>&1 & }
    daemon containerd --config "$dir/data/containerd.toml"
    API_ADDRESS=$node_ip API_PORT=6443 SERVICE_NET=$service_net CONTROLLERS='*' \
        "$(dirname "$self")/control-plane.sh" up "$dir/control-plane"
    daemon kubelet --config="$dir/data/kubelet.yaml" --kubeconfig="$KUBECONFIG" --node-ip="$node_ip"
    daemon kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
    # Zero leaves the kernel-wide connection-tracking size alone.
    daemon kube-proxy --kubeconfig="$KUBECONFIG" --proxy-mode=nftables --cluster-cidr="$pod_cidr" \
        --bind-address="$node_ip" --conntrack-max-per-core=0 --oom-score-adj=0
    daemon coredns -conf "$dir/data/Corefile"
    exec "$dir/data/pause/pause"
}

down() {
    [[ -f $dir/.node-cluster ]] || return 0
    local group
    if running; then
        kill -KILL "$init" 2>/dev/null || true
        while running; do sleep 0.05; done
    fi
    if [[ -f $dir/data/cgroups ]]; then
        while read -r _ _ group; do
            for _ in {1..100}; do
                [[ -d $group ]] || break
                find "$group" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.1
            done
            [[ ! -d $group ]] || die "$group is still in use"
        done <"$dir/data/cgroups"
    fi
    [[ ! -e /run/netns/$netns ]] || ip netns delete "$netns"
    rm -rf --one-file-system "${dir:?}"/data "$dir"/control-plane/{etcd,pki,run,kubeconfig}
}

up() {
    if running && { node_ready && proxy_ready && dns_ready; } >/dev/null 2>&1; then return; fi
    local tool launcher
    ((EUID == 0)) || die "needs root"
    findmnt -t cgroup -O memory >/dev/null || die "needs cgroup v1"
    [[ ! $dir/ =~ ^/(run|var/lib|var/log)/ ]] || die "DIR must be outside /run, /var/lib and /var/log"
    [[ -f $dir/.node-cluster || -z $(ls -A "$dir" 2>/dev/null) ]] || die "$dir holds something else"
    for tool in kubelet kube-scheduler kube-proxy kubectl coredns containerd ctr runc nft ip pgrep cc "$CNI_BIN/bridge"; do
        command -v "$tool" >/dev/null || die "$tool is missing"
    done
    down
    mkdir -p "$dir"
    touch "$dir/.node-cluster"
    rm -rf "${dir:?}/log"
    trap down EXIT
    configure
    ip netns add "$netns"
    (
        enter_cgroups
        exec setsid ip netns exec "$netns" \
            unshare --mount --uts --ipc --cgroup --pid --fork --mount-proc "$self" boot "$dir"
    ) </dev/null >"$dir/log/boot.log" 2>&1 &
    launcher=$!
    until [[ -e $dir/data/booting ]]; do
        kill -0 "$launcher" 2>/dev/null || die "the node did not start: $(cat "$dir/log/boot.log")"
        sleep 0.02
    done
    init=$(pgrep -P "$launcher")
    echo "$init $(started_at "$init")" >"$dir/data/init"

    await test -S "/proc/$init/root$socket"
    image localhost/pause:local "$dir/data/pause" /pause
    await dns_ready
    await node_ready
    await proxy_ready
    trap - EXIT
}

case $verb in
    up | down | boot) "$verb" ;;
    load | image) running || die "not running"; "$verb" "$@" ;;
    exec)
        running || die "not running"
        # "ip netns exec" gives the command its own mounts, so the machine's resolv.conf is untouched.
        # shellcheck disable=SC2016 # The inner shell expands these.
        exec ip netns exec "$netns" sh -c 'mount --bind "$0" /etc/resolv.conf && exec "$@"' "$dir/data/resolv.conf" "$@"
        ;;
    *) die "unknown verb: $verb" ;;
esac
