package atomicfile

import (
	"os"
	"path/filepath"
	"testing"
)

func TestReplaceLeavesOneFileAndNeverWritesInPlace(t *testing.T) {
	dir := t.TempDir()
	path, link := filepath.Join(dir, "file"), filepath.Join(t.TempDir(), "link")
	if err := Replace(path, []byte("old")); err != nil {
		t.Fatal(err)
	}
	if err := os.Link(path, link); err != nil {
		t.Skip(err)
	}
	if _, err := writePartial(path, [][]byte{[]byte("abandoned")}, nil); err != nil {
		t.Fatal(err)
	}
	err := Replace(path, []byte("new"))
	now, _ := os.ReadFile(path)
	before, _ := os.ReadFile(link)
	if files, _ := os.ReadDir(dir); err != nil || string(now) != "new" || string(before) != "old" || len(files) != 1 {
		t.Errorf("got %q, %q before, %d files and %v", now, before, len(files), err)
	}
}
