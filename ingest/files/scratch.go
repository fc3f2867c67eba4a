package files

import (
	"crypto/rand"
	"errors"
	"os"
)

// Scratch returns a temporary file that has no name, so that not even a crash leaves it behind.
func Scratch() (*os.File, error) {
	// Windows lets an open file be removed if a Root opened it, but not if os.CreateTemp did.
	dir, err := os.OpenRoot(os.TempDir())
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	name := "livecube-" + rand.Text()
	file, err := dir.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := dir.Remove(name); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
