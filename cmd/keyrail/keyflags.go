package main

import (
	"encoding/base64"
	"errors"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
)

// addKeyFlags adds --key and --key-base64, which leave key nil unless one is given.
func addKeyFlags(cmd *cobra.Command, key *[]byte, usage string) {
	cmd.Flags().FuncP("key", "k", usage, func(text string) error {
		*key = append([]byte{}, text...)
		return nil
	})
	cmd.Flags().Func("key-base64", "like --key, for a binary key in `base64`", func(text string) (err error) {
		if *key, err = base64.StdEncoding.DecodeString(text); err != nil {
			return errors.New("use standard base64 with its padding, as --json prints it in key_base64")
		}
		return nil
	})
	cmd.MarkFlagsMutuallyExclusive("key", "key-base64")
}

// keyFlag returns the flag that names key, for a command that is printed.
func keyFlag(key []byte) string {
	if text := string(key); show.Text(text) == text {
		return "--key " + show.ShellWord(text)
	}
	return "--key-base64 " + base64.StdEncoding.EncodeToString(key)
}
