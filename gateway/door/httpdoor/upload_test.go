package httpdoor

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// trickle announces a body of 8 bytes, sends these slowly, and reads until the
// proxy closes the connection.
func trickle(t *testing.T, front *httptest.Server, header, body string) string {
	t.Helper()
	conn, err := net.Dial("tcp", front.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	_, _ = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 8\r\n"+header+"\r\n")
	for _, c := range []byte(body) {
		time.Sleep(200 * time.Millisecond)
		_, _ = conn.Write([]byte{c})
	}
	got, err := io.ReadAll(conn)
	if err != nil {
		t.Fatalf("%v after %q", err, got)
	}
	return string(got)
}

func TestProxyRefusesWithoutWaitingForTheBody(t *testing.T) {
	t.Parallel()
	front := startProxy(t, Config{}, http.HandlerFunc(describeRequest))
	send(t, front, "/", http.Header{})
	send(t, front, "/", http.Header{})
	if got := trickle(t, front, "", ""); !strings.HasPrefix(got, "HTTP/1.1 429") {
		t.Errorf("got %q", got)
	}
}

func TestProxyHangsUpOnAStalledUpload(t *testing.T) {
	t.Parallel()
	front := startPatientProxy(t, Config{}, time.Second, http.HandlerFunc(describeRequest))
	if got := trickle(t, front, "", "a"); strings.HasPrefix(got, "HTTP/1.1 200") {
		t.Errorf("got %q", got)
	}
}

func TestProxyLetsAnUploadAndItsReplyLast(t *testing.T) {
	t.Parallel()
	front := startPatientProxy(t, Config{}, time.Second, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_ = http.NewResponseController(w).Flush()
		time.Sleep(1500 * time.Millisecond)
		_, _ = w.Write(body)
	}))
	if got := trickle(t, front, "Connection: close\r\n", "abcdefgh"); !strings.Contains(got, "abcdefgh") {
		t.Errorf("got %q", got)
	}
}
