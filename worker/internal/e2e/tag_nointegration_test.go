//go:build !integration

package e2e

const integration = false
