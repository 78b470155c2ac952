// Package atomicfile writes a file whole or not at all.
package atomicfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// partial is what follows a file's name, before some random letters, while it is written.
const partial = ".partial-"

// Replace makes the pieces, in order, the content of the file at path. On Unix, even after a crash
// and with other writers at work, the path always holds the old content or a whole new one.
func Replace(path string, pieces ...[]byte) error {
	path = resolve(path)
	old, _ := os.Stat(path)
	if old != nil && !old.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	removeAbandoned(path)
	for {
		name, err := writePartial(path, pieces, old)
		if err != nil {
			return err
		}
		err = os.Rename(name, path)
		if errors.Is(err, fs.ErrNotExist) {
			continue // another writer took it for abandoned, just before it was claimed or just after
		}
		if err != nil {
			os.Remove(name)
		} else if dir, err := os.Open(filepath.Dir(path)); err == nil {
			dir.Sync() // makes the new name last, on the systems that allow it
			dir.Close()
		}
		return err
	}
}

// writePartial writes a new file beside path, with the permissions of any old one.
func writePartial(path string, pieces [][]byte, old fs.FileInfo) (name string, err error) {
	f, err := os.OpenFile(path+partial+rand.Text(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return "", err
	}
	claim(f)
	if old != nil {
		err = f.Chmod(old.Mode().Perm())
	}
	for k := 0; k < len(pieces) && err == nil; k++ {
		_, err = f.Write(pieces[k])
	}
	if err == nil && len(pieces) > 0 {
		err = f.Sync()
	}
	if err = cmp.Or(err, f.Close()); err != nil {
		os.Remove(f.Name())
	}
	return f.Name(), err
}

// Prepare checks that a file can be made beside path.
func Prepare(path string) error {
	path = resolve(path)
	removeAbandoned(path)
	probe, err := writePartial(path, nil, nil)
	if err == nil {
		os.Remove(probe)
	}
	return err
}

// removeAbandoned removes the files that killed writers left beside path.
func removeAbandoned(path string) {
	dir, prefix, letters := filepath.Dir(path), filepath.Base(path)+partial, len(rand.Text())
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if rest, ok := strings.CutPrefix(entry.Name(), prefix); !ok || len(rest) != letters || !entry.Type().IsRegular() {
			continue
		}
		if f, err := os.Open(filepath.Join(dir, entry.Name())); err == nil {
			abandoned := claim(f)
			f.Close()
			if abandoned {
				os.Remove(f.Name())
			}
		}
	}
}

// resolve returns the file that path links to, so that the link is kept.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}
