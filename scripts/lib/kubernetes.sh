# shellcheck shell=bash
# A whole Kubernetes on one machine. Source it after checks.sh, as root, in network, mount, host name and process
# namespaces that were made for it: it has no way out of them, and all that it starts ends with them.

node_ip=10.240.0.1
service_range=10.241.0.0/16
pod_range=10.242.0.0/24

daemon() { "$@" >"$state/logs/$1.log" 2>&1 & }

isolate_node() {
  local directory setting
  hostname node
  ip link set lo up
  ip link add uplink type bridge
  ip address add "$node_ip/24" dev uplink
  ip link set uplink up
  ip route add "$service_range" dev uplink
  for directory in /run /var/log /var/lib/cni /var/lib/kubelet; do mount --mkdir --types tmpfs none "$directory"; done
  # The kubelet sets these for the whole machine, so it gets copies.
  for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
    cat "/proc/sys/$setting" >"$state/${setting##*/}"
    mount --bind "$state/${setting##*/}" "/proc/sys/$setting"
  done
  printf '%s\n' "nameserver $node_ip" 'search default.svc.cluster.local cluster.local' 'options ndots:5' >"$state/resolv.conf"
  mount --bind "$state/resolv.conf" /etc/resolv.conf
  mount --make-rshared /
}

start_control_plane() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$state/tokens"
  quietly scripts/make-certs "$state" "api=$node_ip"
  export KUBECONFIG=$state/kubeconfig KUBECACHEDIR=$state/cache HELM_CACHE_HOME=$state/cache
  quietly kubectl config set-cluster test --server "https://$node_ip:6443" --certificate-authority "$state/ca.crt"
  quietly kubectl config set-credentials admin --token "$token"
  quietly kubectl config set-context test --cluster test --user admin
  quietly kubectl config use-context test

  daemon etcd --data-dir /run/etcd
  daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$node_ip" \
    --service-cluster-ip-range "$service_range" --token-auth-file "$state/tokens" \
    --tls-cert-file "$state/api.crt" --tls-private-key-file "$state/api.key" --service-account-issuer test \
    --service-account-key-file "$state/api.crt" --service-account-signing-key-file "$state/api.key" \
    --kubelet-preferred-address-types InternalIP
  await kubectl get --raw /readyz
  daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --flex-volume-plugin-dir "$state/plugins"
  daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
}

start_network() {
  daemon kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr "$pod_range" --oom-score-adj 0 --conntrack-max-per-core 0
  # With the cache that kubeadm sets up, so names may be late or stale for 30 s.
  cat >"$state/Corefile" <<END
cluster.local {
  kubernetes {
    kubeconfig $KUBECONFIG test
    ttl 30
  }
  cache 30
}
END
  daemon coredns -conf "$state/Corefile"
  mkdir "$state/cni"
  cat >"$state/cni/pods.conf" <<END
{"cniVersion": "0.4.0", "name": "pods", "type": "ptp",
 "ipam": {"type": "host-local", "subnet": "$pod_range", "routes": [{"dst": "0.0.0.0/0"}]}}
END
}

start_kubelet() {
  cat >"$state/containerd.toml" <<END
version = 2
root = "$state/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$(dirname "$(command -v ptp)")", conf_dir = "$state/cni"}
END
  daemon containerd --config "$state/containerd.toml"
  await ctr version
  quietly ctr --namespace k8s.io images import "$state/images.tar"
  cat >"$state/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDNS: [$node_ip]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: $state/plugins
syncFrequency: 5s
# It must leave the rest of the machine alone, however full that is.
cgroupRoot: /${state##*/}
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 0%}
imageGCHighThresholdPercent: 100
failSwapOn: false
oomScoreAdj: 0
END
  daemon kubelet --config "$state/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$node_ip"
}

# Each is used once.
add_volumes() {
  local number
  kubectl apply --filename - <<END
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/no-provisioner
END
  for number in $(seq "$1"); do
    mkdir -p "$state/volumes/$number/lost+found"
    cat <<END
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk$number}
spec:
  storageClassName: local
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  local: {path: $state/volumes/$number}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}
END
  done | kubectl apply --filename -
}

# start_kubernetes DIRECTORY SANDBOX_IMAGE. DIRECTORY has images.tar, and gets the logs.
start_kubernetes() {
  state=$1
  mkdir "$state/logs"
  isolate_node
  start_control_plane
  start_network
  start_kubelet "$2"
  quietly add_volumes 10
  await kubectl wait --for condition=Ready node/node
  await kubectl get serviceaccount default
}
