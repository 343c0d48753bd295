package rig

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// Blocks lie below the range from which kernels pick ports, so that no outgoing
// connection takes the port of a node while it restarts.
const (
	firstPort  = 12000
	portBlocks = 2500
	blockSize  = 8
)

// Ports is a block of free ports. Until Close, no other rig on this machine
// picks them, even while nothing listens on them.
type Ports struct {
	claim net.Listener // on the last port of the block
	first int
}

// ReservePorts finds a block whose ports are free on loopback.
func ReservePorts() (*Ports, error) {
	for range 100 {
		p := &Ports{first: firstPort + rand.N(portBlocks)*blockSize}
		var err error
		if p.claim, err = net.Listen("tcp", p.Addr(blockSize-1)); err != nil {
			continue
		}
		if p.free() {
			return p, nil
		}
		p.Close()
	}
	return nil, errors.New("found no free ports on loopback")
}

func (p *Ports) free() bool {
	for i := range blockSize - 1 {
		l, err := net.Listen("tcp", p.Addr(i))
		if err != nil {
			return false
		}
		l.Close()
	}
	return true
}

// Addr returns the loopback HOST:PORT of port i, from 0 to 6.
func (p *Ports) Addr(i int) string { return p.on("127.0.0.1", i) }

func (p *Ports) on(host string, i int) string {
	return net.JoinHostPort(host, strconv.Itoa(p.first+i))
}

// Close gives the block up.
func (p *Ports) Close() { _ = p.claim.Close() }
