version: v2
inputs:
  - directory: rpc/proto
  - directory: node/internal/proto
plugins:
  - local: .bin/protoc-gen-go
    out: .
    opt: module=github.com/penstock-rl/penstock
  - local: .bin/protoc-gen-go-grpc
    out: .
    opt: module=github.com/penstock-rl/penstock
