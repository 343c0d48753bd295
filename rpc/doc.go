// Package rpc holds the Go code generated from the .proto files in rpc/proto,
// which document Penstock's gRPC services.
//
// Go programs normally use package gateway and never import this one.
package rpc
