package view

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const cacheFormat = 1

// cacheFile is what a gateway needs in order to start during an outage.
type cacheFile struct {
	Format   int               `json:"format"`
	Gateways int               `json:"gateways"`
	Rules    []json.RawMessage `json:"rules"`
}

func encodeCache(rules [][]byte, gateways int) []byte {
	// The rules go in byte for byte, so that they keep their version.
	return fmt.Appendf(nil, "{\"format\": %d, \"gateways\": %d, \"rules\": [\n%s\n]}\n", cacheFormat, gateways, bytes.Join(rules, []byte(",\n")))
}

func decodeCache(data []byte) (rules [][]byte, gateways int, err error) {
	var file cacheFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, 0, err
	}
	if file.Format != cacheFormat {
		return nil, 0, fmt.Errorf("it has format %d, and this release reads format %d", file.Format, cacheFormat)
	}
	if file.Rules == nil {
		return nil, 0, errors.New("it has no list of rules")
	}
	for _, r := range file.Rules {
		rules = append(rules, r)
	}
	return rules, file.Gateways, nil
}

// loadCache puts the cached rules in force. A file that cannot be used is
// reported, and replaced once a node answers.
func (p *Poller) loadCache() {
	if p.cfg.CacheFile == "" {
		return
	}
	data, err := os.ReadFile(p.cfg.CacheFile)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	var rules [][]byte
	if err == nil {
		rules, p.gateways, err = decodeCache(data)
	}
	if err != nil {
		p.cfg.Logger.Warn("penstock: cannot use the rules cache", "file", p.cfg.CacheFile, "error", err)
		return
	}
	p.cfg.SetGateways(p.gateways)
	p.adopt(rules, 0)
}

// saveCache writes the file if it is out of date. After a failure it tries again
// at the next change.
func (p *Poller) saveCache() {
	if !p.unsaved || p.rules == nil || p.cfg.CacheFile == "" {
		return
	}
	p.unsaved = false
	if err := replaceFile(p.cfg.CacheFile, encodeCache(p.rules.Encoded(), p.gateways)); err != nil {
		p.cfg.Logger.Warn("penstock: cannot write the rules cache", "file", p.cfg.CacheFile, "error", err)
	}
}

// replaceFile never leaves half a file, even if gateways share the path. Only
// the owner may read it, since overrides name client keys.
func replaceFile(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
