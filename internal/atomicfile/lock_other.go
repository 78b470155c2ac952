//go:build !unix || aix

package atomicfile

import "os"

// claim has nothing to do, as Windows does not remove a file that is open.
func claim(*os.File) bool { return true }
