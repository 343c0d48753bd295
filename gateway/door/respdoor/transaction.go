package respdoor

import (
	"fmt"

	"github.com/tidwall/redcon"
)

const (
	// maxTransactionBytes and maxTransactionCommands bound what MULTI queues, and
	// so the reply of EXEC.
	maxTransactionBytes    = 256 << 10
	maxTransactionCommands = 4096
)

// transaction holds the commands between MULTI and EXEC. It exists because some
// clients wrap every pipeline in them. The commands run in order, and not at all
// if one is unknown, but other clients' checks may come between them.
type transaction struct {
	frames []byte
	count  int
	doomed bool
}

func (s *session) begin([][]byte) {
	if s.multi != nil {
		s.fail("ERR MULTI calls can not be nested")
		return
	}
	s.multi = &transaction{}
	s.ok()
}

func (s *session) enqueue(frame []byte) {
	t := s.multi
	if len(t.frames)+len(frame) > maxTransactionBytes || t.count == maxTransactionCommands {
		s.fail(fmt.Sprintf("ERR a transaction is at most %d commands and %d bytes: use a pipeline without MULTI",
			maxTransactionCommands, maxTransactionBytes))
		return
	}
	t.frames = append(t.frames, frame...)
	t.count++
	s.out = redcon.AppendString(s.reply(), "QUEUED")
}

func (s *session) exec([][]byte) {
	t := s.multi
	s.multi = nil
	switch {
	case t == nil:
		s.fail("ERR EXEC without MULTI")
	case t.doomed:
		s.fail("EXECABORT Transaction discarded because of previous errors.")
	default:
		s.out = redcon.AppendArray(s.reply(), t.count)
		var args [][]byte
		for range t.count {
			var n int
			args, n, _ = parseFrame(t.frames, args) // each was parsed before it was queued
			s.handle(args, nil)
			t.frames = t.frames[n:]
		}
	}
}

func (s *session) discard([][]byte) {
	if s.multi == nil {
		s.fail("ERR DISCARD without MULTI")
		return
	}
	s.multi = nil
	s.ok()
}
