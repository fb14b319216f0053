// Package deploytest checks what keyrail ships: the files under deploy/, the
// archives and the ways to install it. It drives the real binary, and is a
// module of its own so that Kubernetes stays out of keyrail's go.mod.
//
// Run it with make test-deploy. It needs Prometheus, promtool, Python 3 and git.
package deploytest
