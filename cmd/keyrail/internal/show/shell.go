package show

import (
	"regexp"
	"strings"
)

var plainShellWord = regexp.MustCompile(`^[a-zA-Z0-9._:/@+-]+$`)

// ShellWord quotes text, if it has to, so that a POSIX shell reads it as one word.
func ShellWord(text string) string {
	if plainShellWord.MatchString(text) {
		return text
	}
	return ShellQuote(text)
}

// ShellQuote is [ShellWord] that always quotes.
func ShellQuote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
