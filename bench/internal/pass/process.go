package pass

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"
)

func read(h *Handler) (Reading, error) {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		return Reading{}, fmt.Errorf("read the CPU time: %w", err)
	}
	r := h.counts()
	r.CPU, r.Allocs = time.Duration(usage.Utime.Nano()+usage.Stime.Nano()), memory.Mallocs
	return r, nil
}

// peakRSS does not use getrusage, whose figure a child inherits from its parent.
func peakRSS() (int64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, fmt.Errorf("read the peak memory, which needs Linux: %w", err)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, fmt.Errorf("read the peak memory: %w", err)
	}
	return kib << 10, nil
}

func startProfiles(spec Spec) (finish func() error, err error) {
	if spec.CPUProfile == "" {
		return func() error { return writeAllocations(spec.MemProfile) }, nil
	}
	f, err := os.Create(spec.CPUProfile)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(f); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return errors.Join(f.Close(), writeAllocations(spec.MemProfile))
	}, nil
}

func writeAllocations(path string) error {
	if path == "" {
		return nil
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	runtime.GC() // the profile holds only what a collection has seen
	return errors.Join(pprof.Lookup("allocs").WriteTo(f, 0), f.Close())
}
