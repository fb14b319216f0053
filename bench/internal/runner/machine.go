package runner

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
)

// describeMachine names the processor and the runtimes, as far as they tell.
var describeMachine = sync.OnceValue(func() string {
	parts := []string{fmt.Sprintf("%d cores", runtime.NumCPU())}
	cpuInfo, _ := os.ReadFile("/proc/cpuinfo")
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpuInfo); model != nil {
		parts[0] += " of " + string(model[1])
	}
	parts = append(parts, runtime.Version())
	if version, err := exec.Command("java", "--version").Output(); err == nil {
		firstLine, _, _ := strings.Cut(string(version), "\n")
		parts = append(parts, firstLine)
	}
	return strings.Join(parts, "; ")
})
