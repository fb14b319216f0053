package show

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const progressEvery = 2 * time.Second

// Progress writes status as a line at each interval, until it is stopped.
func Progress(w io.Writer, status func() string) (stop func()) {
	var writer sync.WaitGroup
	stopped := make(chan struct{})
	writer.Go(func() {
		for ticks := time.Tick(progressEvery); ; {
			select {
			case <-stopped:
				return
			case <-ticks:
				fmt.Fprintln(w, status())
			}
		}
	})
	return func() {
		close(stopped)
		writer.Wait()
	}
}

// IsTerminal reports whether w is a terminal of at least that many columns.
func IsTerminal(w io.Writer, columns int) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	width, _, err := term.GetSize(int(f.Fd()))
	return err == nil && width >= columns
}
