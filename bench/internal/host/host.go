// Package host pins processes to cores and reads what they use. It needs Linux
// for both; elsewhere it returns errors, and the benchmark does without.
package host

import (
	"fmt"
	"runtime"
	"strconv"
)

// Cores is where the servers and the load run.
type Cores struct{ server, load int }

// ServerPrefix returns the words that start a command on the servers' core.
func (c Cores) ServerPrefix() []string {
	return []string{"taskset", "-c", strconv.Itoa(c.server)}
}

func (c Cores) String() string {
	return fmt.Sprintf("servers on CPU %d, load on CPU %d", c.server, c.load)
}

// Describe names the hardware and the software under the benchmark.
func Describe() string {
	return fmt.Sprintf("%s%d CPUs, %s/%s, %s", model(), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
}
