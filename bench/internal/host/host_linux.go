package host

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Pin moves this process, and the children that it starts from now on, to one
// core, and chooses another for the servers.
func Pin() (Cores, error) {
	if _, err := exec.LookPath("taskset"); err != nil {
		return Cores{}, errors.New("taskset is not on PATH")
	}
	cores, err := chooseCores()
	if err != nil {
		return Cores{}, err
	}
	var set unix.CPUSet
	set.Set(cores.load)
	// Affinity belongs to a thread. The second pass catches any that an unpinned
	// one started during the first.
	for range 2 {
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return Cores{}, err
		}
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if err := unix.SchedSetaffinity(id, &set); err != nil && !errors.Is(err, unix.ESRCH) {
				return Cores{}, fmt.Errorf("set CPU affinity: %w", err)
			}
		}
	}
	runtime.GOMAXPROCS(1)
	return cores, nil
}

// chooseCores takes the first two allowed CPUs that are not threads of one core.
func chooseCores() (Cores, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return Cores{}, fmt.Errorf("read CPU affinity: %w", err)
	}
	var allowed []int
	for cpu := 0; len(allowed) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	if len(allowed) < 2 {
		return Cores{}, errors.New("only one CPU is available")
	}
	for _, cpu := range allowed[1:] {
		if siblings(cpu) != siblings(allowed[0]) {
			return Cores{server: allowed[0], load: cpu}, nil
		}
	}
	return Cores{server: allowed[0], load: allowed[1]}, nil
}

func siblings(cpu int) string {
	list, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
	return string(list)
}

// CPUTime returns the user and system time of all of a process's threads. It is
// the sum that /proc/PID/stat gives, without the rounding to 10 ms.
func CPUTime(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var t unix.Timespec
	// This is the clock id that clock_getcpuclockid(3) computes.
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &t); err != nil {
		return 0, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
	}
	return time.Duration(t.Nano()), nil
}

// Resident returns the bytes of memory that a process holds.
func Resident(pid int) (int64, error) {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if err != nil {
		return 0, err
	}
	var mapped, resident int64
	_, err = fmt.Sscan(string(statm), &mapped, &resident)
	return resident * int64(os.Getpagesize()), err
}

func model() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if m := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); m != nil {
		return string(m[1]) + ", "
	}
	return ""
}
