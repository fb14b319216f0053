package settings

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"
)

// pasted has what comes along with copied text, of which the parser's errors say little.
var pasted = []struct{ text, cure string }{
	{"```", "remove the ``` of the code fence"},
	{"\u00a0", "replace the no-break space with a plain one"},
	{"\t", "replace the tab with spaces"},
}

// syntaxError gives the parser's error a line and a cure. It quotes nothing of data.
func (r *reader) syntaxError(err error, data []byte) error {
	bad, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fmt.Errorf("%s: %w", r.path, err)
	}
	lines := strings.Split(string(data), "\n")
	for _, number := range []int{bad.Mark.Line, bad.ContextMark.Line} {
		for _, p := range pasted {
			if number >= 1 && number <= len(lines) && strings.Contains(lines[number-1], p.text) {
				return fmt.Errorf("%s: not valid YAML: %s", r.at(number), p.cure)
			}
		}
	}
	cause, cure := bad.Message, `check the indent, and put single quotes around a value that has any of { } [ ] : # * & ! % @ \`
	switch {
	case bad.Stage == yaml.ReaderStage:
		cure = "save the file as UTF-8 text"
	case strings.Contains(cause, "anchor"): // whose name may be a password that starts with *
		cause = "an alias without its anchor"
	case bad.ContextMark.Line > 1 && bad.ContextMark.Line != bad.Mark.Line:
		cause += fmt.Sprintf(", in what starts on line %d", bad.ContextMark.Line)
	}
	return fmt.Errorf("%s: not valid YAML (%s): %s", r.at(bad.Mark.Line), cause, cure)
}
