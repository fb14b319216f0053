package main

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/tlsfiles/tlstest"
)

var exportOrders = []string{"export", "--topic", "orders"}

func sendOrder(t *testing.T, value string, flags ...[]string) {
	t.Helper()
	line := saveAs(t, "file", fmt.Sprintf(`{"key": "k", "value": %q}`, value))
	startWith(t, []string{"produce", "--topic", "orders", line}, slices.Concat(flags...)).expectExit(t, 0)
}

func TestEveryCommandWithBrokersCanBeSecured(t *testing.T) {
	t.Parallel()
	eachCommand(newRootCommand(), func(cmd *cobra.Command) {
		if f := cmd.Flags(); f.Lookup("brokers") != nil && (f.Lookup("tls") == nil || f.Lookup("sasl-mechanism") == nil) {
			t.Errorf("%s has no connection", cmd.CommandPath())
		}
	})
}

func TestCommandsLogInOverMutualTLS(t *testing.T) {
	t.Parallel()
	for _, m := range []mechanism{saslPlain, saslSHA256, saslSHA512} {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			ca := tlstest.NewCA(t)
			d := startDoorway(t, kfake.TLS(ca.Issue(t, "kafka").Server(ca)), kfake.EnableSASL(), kfake.Superuser(strings.ToUpper(string(m)), "app", hushed))
			flags := slices.Concat(d.flags(), []string{"--tls-ca-file", saveAs(t, "file", ca.Cert), "--tls-server-name", "kafka"},
				identityFlags(t, ca.Issue(t, "app")), passwordFlags(t, m, "app", hushed))
			sendOrder(t, "one", flags)
			export := startWith(t, exportOrders, flags)
			export.expectExit(t, 0)
			expectText(t, export.stdout.String(), `"one"`)

			url, values := startEcho(t)
			run := startWith(t, []string{"run", "-g", "billing", "-t", "orders", "--webhook", url, "--log-level", "debug"}, flags)
			awaitValue(t, values, "one")
			run.stop()
			run.expectExit(t, 0)
			if strings.Contains(run.stderr.String(), hushed) {
				t.Error("the log has the password")
			}
		})
	}
}

func TestWorkerOutlastsARotationOfCertificates(t *testing.T) {
	t.Parallel()
	oldCA, newCA := tlstest.NewCA(t), tlstest.NewCA(t)
	var server atomic.Pointer[tls.Config]
	server.Store(oldCA.Issue(t, "127.0.0.1").Server(oldCA))
	d := startDoorway(t, kfake.TLS(&tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return server.Load(), nil }}))
	first, second := oldCA.Issue(t, "app"), newCA.Issue(t, "app")
	ca, cert, key := saveAs(t, "file", oldCA.Cert), saveAs(t, "file", first.Cert), saveAs(t, "file", first.Key)
	flags := append(d.flags(), "--tls-ca-file", ca, "--tls-cert-file", cert, "--tls-key-file", key)
	url, values := startEcho(t)
	run := startWith(t, []string{"run", "-g", "billing", "-t", "orders", "--webhook", url, "--log-format", "json"}, flags)
	sendOrder(t, "before", flags)
	awaitValue(t, values, "before")

	remount(t, cert, second.Cert)
	d.cut()
	run.stderr.await(t, `"msg":"cannot use a changed file`)
	sendOrder(t, "half-way", flags, identityFlags(t, first))
	awaitValue(t, values, "half-way")

	server.Store(newCA.Issue(t, "127.0.0.1").Server(newCA))
	d.cut()
	run.stderr.await(t, "unknown authority")
	remount(t, key, second.Key)
	remount(t, ca, newCA.Cert)
	sendOrder(t, "after", flags)
	awaitValue(t, values, "after")
}

// watchLogins lets in every login, and returns the first message of each.
func (d *doorway) watchLogins() <-chan string {
	logins := make(chan string, 10_000)
	d.ControlKey(kmsg.SASLHandshake.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		d.KeepControl()
		return req.ResponseKind(), nil, true
	})
	d.ControlKey(kmsg.SASLAuthenticate.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		d.KeepControl()
		logins <- string(req.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
		return req.ResponseKind(), nil, true
	})
	return logins
}

func TestWorkerLogsInWithTheSecretThatItsFileHasNow(t *testing.T) {
	t.Parallel()
	for message, flags := range map[string]string{
		"\x00app\x00%s": "--sasl-mechanism plain --sasl-user app --sasl-password-file",
		"n,,\x01auth=Bearer %s\x01pool=7\x01\x01": "--sasl-mechanism oauthbearer --oauth-extension pool=7 --oauth-token-file",
	} {
		d := startDoorway(t)
		logins, file := d.watchLogins(), saveAs(t, "file", "\ufeffold\r\n")
		url, _ := startEcho(t)
		run := start(t, append(runArgs(d.Addr().String(), url, strings.Fields(flags)...), file, "--allow-cleartext-login")...)
		awaitValue(t, logins, fmt.Sprintf(message, "old"))
		run.stderr.await(t, "partitions assigned")
		remount(t, file, "new")
		d.cut()
		awaitValue(t, logins, fmt.Sprintf(message, "new"))
	}
}

func TestTokenComesFromClientCredentials(t *testing.T) {
	t.Parallel()
	d := startDoorway(t)
	logins := d.watchLogins()
	endpoint := startTokenEndpoint(t, func(req *http.Request) string {
		return req.FormValue("grant_type") + "/" + req.FormValue("scope") + "/" + req.FormValue("audience")
	})
	more := strings.Fields("--allow-cleartext-login --oauth-scope a,b --oauth-param audience=kafka --oauth-extension logicalCluster=lkc-1")
	startWith(t, exportOrders, d.flags(), endpoint, more).expectExit(t, 0)
	if got := receive(t, logins, "a login"); got != "n,,\x01auth=Bearer client_credentials/a b/kafka\x01logicalCluster=lkc-1\x01\x01" {
		t.Errorf("got %q", got)
	}
}

func TestFailedHandshakeNamesItsCure(t *testing.T) {
	t.Parallel()
	ca := tlstest.NewCA(t)
	trust, local := []string{"--tls-ca-file", saveAs(t, "file", ca.Cert)}, ca.Issue(t, "127.0.0.1")
	secured := func(cfg *tls.Config, more ...kfake.Opt) []string {
		return startDoorway(t, append(more, kfake.TLS(cfg))...).flags()
	}
	open, mutual := secured(local.Server()), secured(local.Server(ca))
	guarded := secured(local.Server(), kfake.EnableSASL(), kfake.Superuser("PLAIN", "app", "right"))
	refusing := startDoorway(t)
	refusing.ControlKey(kmsg.SASLHandshake.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		refusing.KeepControl()
		resp := req.ResponseKind().(*kmsg.SASLHandshakeResponse)
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return resp, nil, true
	})
	endpoint := startTokenEndpoint(t, func(*http.Request) string { return hushed })

	for want, flags := range map[string][][]string{
		"that the broker is up":           {{"-b", closedAddr(t)}, trust},
		"CA with --tls-ca-file":           {open, {"--tls"}},
		"--tls-server-name":               {secured(ca.Issue(t, "other").Server()), trust},
		"have it renewed":                 {secured(ca.IssueUntil(t, "127.0.0.1", time.Now().Add(-time.Minute)).Server()), trust},
		"add --tls":                       {open},
		"give --tls-cert-file":            {mutual, trust},
		"trusts the CA of --tls-cert":     {mutual, trust, identityFlags(t, tlstest.NewCA(t).Issue(t, "app"))},
		"add --sasl-mechanism":            {guarded, trust},
		"check --sasl-user, its password": {guarded, trust, passwordFlags(t, saslPlain, "app", hushed)},
		"does not offer oauthbearer":      {guarded, trust, endpoint},
		"remove --sasl-mechanism":         {refusing.flags(), passwordFlags(t, saslSHA512, "app", hushed)},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			for _, command := range []string{"export -t orders", "run -g billing -t orders --forward copies"} {
				c := startWith(t, strings.Fields(command), slices.Concat(flags...))
				if c.expectError(t, exitFailure, "cannot reach Kafka at", want); strings.Contains(c.stderr.String(), hushed) {
					t.Error("the error has the secret")
				}
			}
		})
	}
}

func TestRefusedClientCredentialsNameTheirCure(t *testing.T) {
	t.Parallel()
	d := startDoorway(t)
	d.watchLogins()
	endpoint := startTokenEndpoint(t, func(*http.Request) string { return "token" })
	for want, flag := range map[string]string{"invalid_client: check the client's id": "--oauth-client-id=other", "give its CA": "--oauth-ca-file="} {
		c := startWith(t, exportOrders, d.flags(), endpoint, []string{"--allow-cleartext-login", flag})
		if c.expectError(t, exitFailure, "check the --oauth flags", want); strings.Contains(c.stderr.String(), hushed) {
			t.Error("the error has the secret")
		}
	}
}

func TestUnsafeOrIncompleteConnectionIsRefused(t *testing.T) {
	t.Parallel()
	addr := closedAddr(t)
	const user, bearer = " --sasl-user app --sasl-password " + hushed, "--tls --sasl-mechanism oauthbearer "
	const client = " --oauth-client-id app --oauth-client-secret " + hushed
	for line, want := range map[string]string{
		"--sasl-mechanism PLAIN" + user:                                     "add --tls, or --allow-cleartext-login",
		"--sasl-mechanism oauthbearer --oauth-token-file FILE":              "add --tls, or --allow-cleartext-login",
		bearer + "--oauth-token-url http://ADDR/" + client:                  "use https, or add --allow-cleartext-login",
		bearer + "--oauth-token-url https://a:" + hushed + "@ADDR" + client: "in their own flags",
		"--tls" + user:                                                    "need --sasl-mechanism plain",
		"--tls --oauth-token-file FILE":                                   "need --sasl-mechanism oauthbearer",
		"--sasl-mechanism scram-sha-256":                                  "missing --sasl-user",
		"--sasl-mechanism scram-sha-256 --sasl-user app":                  "missing --sasl-password-file",
		"--sasl-mechanism scram-sha-256 --sasl-password-file FILE" + user: "both set",
		bearer: "one of --oauth-token-file and --oauth-token-url",
		bearer + "--oauth-token-file FILE" + client:  "remove those",
		bearer + "--oauth-token-file FILE.none":      "no such file",
		bearer + "--oauth-token-url https://ADDR/":   "missing --oauth-client-id",
		bearer + "--oauth-extension auth=x":          "other than auth",
		bearer + "--oauth-param grant_type=password": "no other flag sets",
		"--tls-cert-file FILE":                       "give the other too",
		"--tls-ca-file FILE":                         "not PEM",
	} {
		flags := strings.Fields(strings.NewReplacer("FILE", saveAs(t, "file", hushed), "ADDR", addr).Replace(line))
		c := startWith(t, exportOrders, []string{"-b", addr}, flags)
		if c.expectError(t, exitUsage, want); strings.Contains(c.stderr.String(), hushed) {
			t.Errorf("%s: the error has the secret", line)
		}
	}
}
