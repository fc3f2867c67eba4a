package files_test

import (
	"os"
	"testing"

	"livecube/ingest/files"
)

func TestScratchHoldsDataAndHasNoName(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	file, err := files.Scratch()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.WriteString("tea"); err != nil {
		t.Fatal(err)
	}
	read := make([]byte, 3)
	if _, err := file.ReadAt(read, 0); err != nil || string(read) != "tea" {
		t.Errorf("read %q, %v", read, err)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("the directory has %v, %v", left, err)
	}
}
