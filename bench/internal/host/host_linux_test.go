package host

import (
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"
)

func TestCPUTimeAgreesWithRusage(t *testing.T) {
	rusage := func() time.Duration {
		var u syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
			t.Fatal(err)
		}
		return time.Duration(u.Utime.Nano() + u.Stime.Nano())
	}
	const slack = 20 * time.Millisecond
	before := rusage()
	for before < 3*slack {
		before = rusage()
	}
	got, err := CPUTime(os.Getpid())
	if after := rusage(); err != nil || got < before-slack || got > after+slack {
		t.Errorf("CPUTime = %v, %v; want between %v and %v", got, err, before, after)
	}
}

func TestResidentCountsTouchedMemory(t *testing.T) {
	const size = 32 << 20
	before, _ := Resident(os.Getpid())
	block := make([]byte, size)
	for i := 0; i < size; i += 1024 {
		block[i] = 1
	}
	after, err := Resident(os.Getpid())
	runtime.KeepAlive(block)
	if err != nil || after-before < size/2 {
		t.Errorf("resident memory went from %d to %d bytes, error %v", before, after, err)
	}
}
