//go:build !synctests

package e2e

// Without the tag, franz-go waits on mutexes that stop fake time.
const synctests = false
