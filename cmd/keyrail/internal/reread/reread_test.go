package reread

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSecretIsTheSameHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{" é ", " é \n", " é \r\n", "\n é \n  \n", "\ufeff é \r\n\r\n", "\xff\xfe \x00\xe9\x00 \x00\r\x00\n\x00"} {
		secret, err := Secret(nil, write(t, filepath.Join(t.TempDir(), "secret"), text))
		if err != nil || secret.Get() != " é " {
			t.Errorf("%q is misread: %v", text, err)
		}
	}
}

func TestBadSecretIsRefusedAndNotShown(t *testing.T) {
	for text, want := range map[string]string{
		"\n":                                "is empty",
		"hunter2\nhunter2":                  "not one line",
		"hunter2\x00":                       "not one line",
		strings.Repeat("hunter2", maxBytes): "larger than 4 MiB",
	} {
		_, err := Secret(nil, write(t, filepath.Join(t.TempDir(), "secret"), text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}

func TestLastGoodValueOutlastsARotation(t *testing.T) {
	var log strings.Builder
	path := write(t, filepath.Join(t.TempDir(), "secret"), "old")
	secret, err := Secret(slog.New(slog.NewTextHandler(&log, nil)), path)
	if err != nil {
		t.Fatal(err)
	}
	write(t, path, "")
	got := []string{secret.Get(), secret.Get()}
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	got = append(got, secret.Get())
	write(t, path, "new")
	if got = append(got, secret.Get()); strings.Join(got, " ") != "old old old new" {
		t.Errorf("got %q", got)
	}
	if strings.Count(log.String(), "level=WARN") != 2 || strings.Count(log.String(), "level=INFO") != 1 {
		t.Errorf("want a line for each change, got:\n%s", &log)
	}
}

func TestPipeIsReadOnce(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	fmt.Fprintln(w, "piped")
	w.Close()
	var log strings.Builder
	secret, err := Secret(slog.New(slog.NewTextHandler(&log, nil)), fmt.Sprint("/dev/fd/", r.Fd()))
	if err != nil || secret.Get() != "piped" || log.Len() > 0 {
		t.Errorf("error %v, log %q", err, &log)
	}
}
