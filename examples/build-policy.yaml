# Build and test an untrusted project, and keep nothing:
#   holdfast run --policy build-policy.yaml -- make test
version: 1

filesystem:
  workdir: discard

environment:
  pass: [CC, CFLAGS]
  set:
    CI: "true"

resources:
  cpu: 4
  memory_mb: 4G
  storage_mb: 1.5G
  timeout_seconds: 20m
  processes: 1024
