package view

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/penstock-rl/penstock/bucket/rule/ruleset"
)

const cacheFormat = 1

// cacheFile is what a gateway needs in order to start during an outage.
type cacheFile struct {
	Format   int               `json:"format"`
	Gateways int               `json:"gateways"`
	Rules    []json.RawMessage `json:"rules"`
}

func decodeCache(data []byte) (cacheFile, *ruleset.Set, error) {
	var file cacheFile
	if err := json.Unmarshal(data, &file); err != nil {
		return file, nil, err
	}
	if file.Format != cacheFormat {
		return file, nil, fmt.Errorf("it has format %d, and this release reads format %d", file.Format, cacheFormat)
	}
	if file.Rules == nil {
		return file, nil, errors.New("it has no list of rules")
	}
	set, err := compile(file.Rules)
	return file, set, err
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
	var file cacheFile
	var set *ruleset.Set
	if err == nil {
		file, set, err = decodeCache(data)
	}
	if err != nil {
		p.cfg.Logger.Warn("penstock: cannot use the rules cache", "file", p.cfg.CacheFile, "error", err)
		return
	}
	p.state = file
	p.cfg.SetGateways(file.Gateways)
	p.cfg.SetRules(set, set.Version())
	p.rulesVersion.Store(set.Version())
}

// saveCache writes the file if it is out of date. After a failure it tries again
// at the next change.
func (p *Poller) saveCache() {
	if !p.unsaved || p.state.Rules == nil {
		return
	}
	p.state.Format, p.unsaved = cacheFormat, false
	data, err := json.Marshal(p.state)
	if err == nil {
		err = replaceFile(p.cfg.CacheFile, data)
	}
	if err != nil {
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
