package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

var built = sync.OnceValues(build)

// Binary builds penstock from the checkout that holds the working directory,
// once for each process, and returns its path.
func Binary() (string, error) { return built() }

// Root returns the top directory of the checkout that holds the working directory.
func Root() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOMOD: %w", err)
	}
	mod := strings.TrimSpace(string(out))
	if filepath.Base(mod) != "go.mod" {
		return "", errors.New("the working directory is not inside a Penstock checkout")
	}
	return filepath.Dir(mod), nil
}

func build() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, ".bin", "rig")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// The tests of several packages run at once, and share the one file.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", dir, err)
	}
	binary := filepath.Join(dir, "penstock")
	cmd := exec.Command("go", "build", "-o", binary, "./node/cmd/penstock")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build penstock: %w\n%s", err, out)
	}
	return binary, visitSources(root)
}

// visitSources lists the binary's source directories. "go test" reuses a result
// until a file that the test looked at changes, and cannot see what a child read.
func visitSources(root string) error {
	var errs []error
	for _, dir := range []string{"bucket", "gateway", "node", "ring", "rpc"} {
		errs = append(errs, filepath.WalkDir(filepath.Join(root, dir), func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	return errors.Join(errs...)
}
