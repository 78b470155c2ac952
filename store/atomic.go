package store

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// partial is what follows a file's name, before some random letters, while it is written.
const partial = ".partial-"

// replace makes b the content of the file at path. At any moment, even after a
// crash, the path holds either the old content or the new.
func replace(path string, b []byte) error {
	path = resolve(path)
	old, _ := os.Stat(path)
	if old != nil && !old.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	temporary, err := createPartial(path)
	if err != nil {
		return err
	}
	if old != nil {
		err = temporary.Chmod(old.Mode().Perm())
	}
	if err == nil {
		_, err = temporary.Write(b)
	}
	err = cmp.Or(err, temporary.Sync(), temporary.Close())
	if err == nil {
		err = os.Rename(temporary.Name(), path)
	}
	if err != nil {
		os.Remove(temporary.Name())
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		dir.Sync() // makes the new name last, on the systems that allow it
		dir.Close()
	}
	return nil
}

// prepare checks that a file can be made beside path, and removes those that
// killed writers left there.
func prepare(path string) error {
	path = resolve(path)
	probe, err := createPartial(path)
	if err != nil {
		return err
	}
	probe.Close()
	dir := filepath.Dir(path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, filepath.Base(path)+partial) && len(name) == len(filepath.Base(probe.Name())) {
			os.Remove(filepath.Join(dir, name))
		}
	}
	return nil
}

func createPartial(path string) (*os.File, error) {
	return os.OpenFile(path+partial+rand.Text(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// resolve returns the file that path links to, so that the link is kept.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}
