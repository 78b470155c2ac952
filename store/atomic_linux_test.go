package store_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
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

func TestSavesRemoveWhatKilledOnesLeftButNoLiveOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run")
	killed, live, users := path+".partial-"+rand.Text(), path+".partial-"+rand.Text(), path+".partial-notes"
	writer := must(os.Create(live))
	defer writer.Close()
	must(0, syscall.Flock(int(writer.Fd()), syscall.LOCK_EX))
	must(0, os.WriteFile(users, nil, 0o666))
	for _, act := range []func() error{
		func() error { _, err := (&store.Checkpoint{Path: path}).Load(0); return err },
		func() error { return (&store.Checkpoint{Path: path}).Save(0, map[string][]byte{"t": {1}}) },
		func() error { return store.Save(path, filled[sgd.LinearModel]()) },
	} {
		must(0, os.WriteFile(killed, []byte("half"), 0o666))
		must(0, act())
		if left := must(filepath.Glob(path + ".partial-*")); !slices.Equal(left, []string{live, users}) {
			t.Errorf("the files are %v", left)
		}
	}
}

func TestWritersOnOnePathDoNotHurtEachOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run")
	var writers sync.WaitGroup
	for k := range byte(3) {
		writers.Go(func() {
			for range 40 {
				c := &store.Checkpoint{Path: path}
				_, err := c.Load(0)
				if err := errors.Join(err, c.Save(0, map[string][]byte{"theta": bytes.Repeat([]byte{k}, 1<<17)})); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if files := must(os.ReadDir(filepath.Dir(path))); len(files) != 1 {
		t.Errorf("the files are %v", files)
	}
}
