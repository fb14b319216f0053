package main

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/reread"
)

// A credential is a pair of flags: a secret, or the file that holds it.
type credential struct{ flag, text, file string }

func (c *credential) addFlags(cmd *cobra.Command, flag, what string) {
	c.flag = "--" + flag
	cmd.Flags().StringVar(&c.file, flag+"-file", "", "`file` that holds "+what)
	cmd.Flags().StringVar(&c.text, flag, "", "the `secret` itself; set its variable instead, since ps shows flags")
}

func (c *credential) given() bool { return c.text != "" || c.file != "" }

func (c *credential) open(log *slog.Logger) (func() string, error) {
	switch {
	case !c.given():
		return nil, fmt.Errorf("missing %[1]s-file FILE, or %[1]s", c.flag)
	case c.text != "" && c.file != "":
		return nil, fmt.Errorf("%[1]s and %[1]s-file are both set: use one", c.flag)
	case c.file == "":
		// A variable that is filled from a secret has the line break of the secret's file.
		return func() string { return strings.Trim(c.text, "\r\n") }, nil
	}
	file, err := reread.Secret(log, c.file)
	if err != nil {
		return nil, fmt.Errorf("%s-file: %w", c.flag, err)
	}
	return file.Get, nil
}
