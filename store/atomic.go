package store

import (
	"cmp"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
)

// partial is what follows a file's name, before some random letters, while it is written.
const partial = ".partial-"

// replace makes b the content of the file at path. At any moment, even after a
// crash, the path holds either the old content or the new.
func replace(path string, b []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, _ := os.Stat(path)
	if old != nil && !old.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	temporary, err := os.OpenFile(path+partial+rand.Text(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if old != nil {
		err = temporary.Chmod(old.Mode().Perm())
	}
	if err == nil {
		_, err = temporary.Write(b)
	}
	if err = cmp.Or(err, temporary.Sync(), temporary.Close()); err == nil {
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
