# docs/kubernetes.md explains how to install, restart, grow and shrink a cluster.

# Required: the image of docker/Dockerfile, where your nodes can pull it.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The pods of the first install found the cluster. Later, this only starts and stops pods, so go with
# `epochcast members add` after raising it, and with `epochcast members remove` before lowering it.
replicas: 3

tls:
  # A secret with tls.crt, tls.key and ca.crt. The certificate must have every pod's name.
  secret: ""
# In place of TLS: whatever can reach the pods may do anything.
insecure: false
# Names of client certificates that may change members, trim and back up. The pods' own certificate always may.
admins: []
# The text of a file for --access, as from `--set-file access=FILE`. Nodes follow a change without a restart.
access: ""

# More flags for `epochcast serve`, such as --retain-age=7d.
extraArgs: []
# Where pods have only IPv6 addresses, make this "[::]".
listenHost: 0.0.0.0

# Of each member. Kubernetes lets neither change once installed.
storage:
  size: 10Gi
  className: ""

# The memory limit is also the node's --memory. A CPU limit would pause the node, and pauses cost leases.
resources:
  requests: {cpu: 250m}
  limits: {memory: 512Mi}

# By default, members prefer different machines and zones.
affinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}
