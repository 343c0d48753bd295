// Package rpc holds the Go code generated from the .proto files in rpc/proto,
// which document Penstock's gRPC services.
//
// The wire formats stay compatible, and so do the Go types of the Limiter service
// and its messages. The other Go types are for Penstock's own parts, and may change.
//
// Go programs normally use package gateway and never import this one.
package rpc
