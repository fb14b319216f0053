//go:build synctests

package e2e

const synctests = true
