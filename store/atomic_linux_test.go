package store_test

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sgd/sgd"
	"github.com/sgd/sgd/store"
)

func TestFailedSaveLeavesTheOldFile(t *testing.T) {
	dir, old := t.TempDir(), filled[sgd.LinearModel]()
	path := filepath.Join(dir, "model")
	must(0, store.Save(path, old))

	var limit syscall.Rlimit // as good as a full disk
	must(0, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: limit.Max}))
	err := store.Save(path, &sgd.LinearModel{Intercept: make([]float64, 1<<18)})
	must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))

	if files := must(os.ReadDir(dir)); err == nil || len(files) != 1 || !bytes.Equal(must(os.ReadFile(path)), encoded(old)) {
		t.Errorf("the save gave %v, and left %v", err, files)
	}
}

func TestSaveKeepsLinksAndPermissions(t *testing.T) {
	dir, model := t.TempDir(), filled[sgd.LinearModel]()
	path, link := filepath.Join(dir, "model"), filepath.Join(dir, "latest")
	must(0, os.WriteFile(path, nil, 0o600))
	must(0, os.Symlink("model", link))
	must(0, store.Save(link, model))
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 || !bytes.Equal(must(os.ReadFile(path)), encoded(model)) {
		t.Errorf("the file that the link names has the mode %v, or was not written", mode)
	}
}
