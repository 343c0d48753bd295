package httpdoor

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// uploadPatience is how long a request's body may pause. It may last any time.
	uploadPatience = 30 * time.Second
	// refusalLinger lets a refused body that is on its way arrive, since closing on
	// unread data resets the connection and can lose the reply.
	refusalLinger = time.Second
)

// upload is a request's body that renews the connection's deadline on each read.
type upload struct {
	io.ReadCloser
	patience time.Duration

	mu sync.Mutex
	// conn is nil once the deadline is no longer this body's to set. The transport
	// may still read after the handler has returned.
	conn *http.ResponseController
}

func (u *upload) Read(p []byte) (int, error) {
	u.setDeadline(time.Now().Add(u.patience))
	n, err := u.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) || errors.Is(err, http.ErrBodyReadAfterClose) {
		// The server now reads to notice a hang-up, and a timeout would end the reply.
		u.setDeadline(time.Time{})
		u.release()
	}
	return n, err
}

func (u *upload) setDeadline(t time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.conn != nil {
		_ = u.conn.SetReadDeadline(t) // A writer without deadlines has its server's own.
	}
}

func (u *upload) release() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.conn = nil
}
