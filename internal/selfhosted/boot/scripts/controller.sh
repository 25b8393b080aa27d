# shellcheck shell=bash
# A controller's first boot, and the loops that follow it. Every step can be repeated.

phase() { kubeadm init phase "$@" --config "$state/kubeadm.yaml"; }

# write_kubeadm_config INITIAL-CLUSTER INITIAL-CLUSTER-STATE
write_kubeadm_config() {
  local node
  node=$(registration)
  cat >"$state/kubeadm.yaml" <<EOF
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "$ADDRESS"}
$node
  - {name: register-with-taints, value: "node-role.kubernetes.io/control-plane:NoSchedule"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: "$CLUSTER"
kubernetesVersion: v$VERSION
controlPlaneEndpoint: "$ENDPOINT:6443"
encryptionAlgorithm: ECDSA-P256
networking: {podSubnet: "$POD_CIDR", serviceSubnet: "$SERVICE_CIDR"}
etcd:
  local:
    dataDir: $data
    extraArgs:
    - {name: name, value: "$member"}
    - {name: initial-cluster, value: "$1"}
    - {name: initial-cluster-state, value: "$2"}
EOF
}

fetch_authorities() {
  local bundle file
  step "reading the certificate authorities from $PARAMETERS/pki"
  bundle=$(parameter pki | jq -er .Parameter.Value)
  mkdir -p $pki/etcd
  for file in {ca,front-proxy-ca,etcd/ca}.{crt,key} sa.key; do
    install -m 0600 /dev/null "$pki/$file"
    jq -ej --arg file "$file" '.[$file]' <<<"$bundle" >"$pki/$file"
  done
  openssl pkey -in $pki/sa.key -pubout -out $pki/sa.pub
}

boot() {
  install_node
  mount_volume
  if [[ ! -e $state/certified ]]; then
    fetch_authorities
    step "issuing certificates"
    write_kubeadm_config "$member=$peer_url" existing
    phase certs all
    phase kubeconfig all
    step "pulling images"
    kubeadm config images pull --config "$state/kubeadm.yaml"
    phase kubelet-start
    touch "$state/certified"
  fi
  start_etcd
  await_vote
  step "waiting for the API server"
  phase control-plane all
  for _ in {1..240}; do
    if api_at "$ADDRESS" readyz >/dev/null 2>&1; then break; fi
    sleep 1
  done
  step "registering the node through $ENDPOINT"
  phase mark-control-plane
  phase kubelet-finalize all
  touch "$state/booted"
}

# A task runs in a process of its own, where its first failure ends it. One that
# hung, as etcdctl's snapshot can, would hold up the join token and the renewals.
attempt() {
  if timeout 45m "$0" "$1"; then rm -f "/run/berth/$1.failed"; else touch "/run/berth/$1.failed"; fi
}

run() {
  local pause=${BERTH_PAUSE:-20} leader chore
  step starting
  while true; do
    "$0" report || true
    sleep "$pause"
  done &
  until [[ -e $state/booted ]] || "$0" boot; do sleep 2; done
  while true; do
    attempt renew_if_due
    # etcd has one leader, so what it alone does is done once.
    if leads_etcd; then leader=true; else leader=false; fi
    for chore in addons join_token remove_dead_nodes hourly_snapshot; do
      if $leader; then attempt $chore; else rm -f /run/berth/$chore.failed; fi
    done
    sleep "$pause"
  done
}

"$@"
