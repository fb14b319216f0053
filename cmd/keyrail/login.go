package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/bearer"
	"github.com/keyrail/keyrail/cmd/keyrail/internal/reread"
	"github.com/keyrail/keyrail/cmd/keyrail/internal/tlsfiles"
)

// A mechanism is a way to log in, as --sasl-mechanism names it.
type mechanism string

const (
	noSASL      mechanism = "none"
	saslPlain   mechanism = "plain"
	saslSHA256  mechanism = "scram-sha-256"
	saslSHA512  mechanism = "scram-sha-512"
	saslBearer  mechanism = "oauthbearer"
	toCleartext           = "--allow-cleartext-login"
)

// extensionSyntax is that of RFC 7628, to which Kafka holds.
var extensionSyntax = regexp.MustCompile(`^[A-Za-z]+=[ -~]+$`)

// A login is the flags for SASL.
type login struct {
	mechanism mechanism
	cleartext bool

	user     string
	password credential

	tokenFile, tokenURL, endpointCA string
	clientID                        string
	clientSecret                    credential
	scopes, params, extensions      []string
}

func (l *login) addFlags(cmd *cobra.Command) {
	var mechanisms []option[mechanism]
	for _, m := range []mechanism{noSASL, saslPlain, saslSHA256, saslSHA512, saslBearer} {
		mechanisms = append(mechanisms, option[mechanism]{string(m), m})
	}
	f := cmd.Flags()
	f.Var(newChoice(&l.mechanism, mechanisms), "sasl-mechanism", "`name` of the way to log in: plain, scram-sha-256, scram-sha-512 or oauthbearer")
	f.StringVar(&l.user, "sasl-user", "", "`name` to log in as, with plain or scram")
	l.password.addFlags(cmd, "sasl-password", "the user's password")
	f.StringVar(&l.tokenFile, "oauth-token-file", "", "`file` that holds the token for oauthbearer")
	f.StringVar(&l.tokenURL, "oauth-token-url", "", "`URL` from which to get tokens with client credentials")
	f.StringVar(&l.clientID, "oauth-client-id", "", "`id` of the client at that URL")
	l.clientSecret.addFlags(cmd, "oauth-client-secret", "the client's secret")
	f.Var(listFlag{&l.scopes, "name", func(string) error { return nil }}, "oauth-scope", "scope to ask for; repeat for several")
	f.Var(listFlag{&l.params, "NAME=VALUE", checkParam}, "oauth-param", "further field of the request for a token, such as audience=kafka")
	f.StringVar(&l.endpointCA, "oauth-ca-file", "", "PEM `file` of the CA of that URL (default the system's roots)")
	f.Var(listFlag{&l.extensions, "NAME=VALUE", checkExtension}, "oauth-extension", "SASL extension to send with the token; repeat for several")
	f.BoolVar(&l.cleartext, toCleartext[2:], false, "send a password, client secret or token without TLS")
}

func checkParam(pair string) error {
	if name, _, ok := strings.Cut(pair, "="); !ok || slices.Contains([]string{"", "grant_type", "scope", "client_id", "client_secret"}, name) {
		return errors.New("use NAME=VALUE, for a field that no other flag sets")
	}
	return nil
}

func checkExtension(pair string) error {
	if !extensionSyntax.MatchString(pair) || strings.HasPrefix(pair, "auth=") {
		return errors.New("use NAME=VALUE, with a name of letters other than auth, and a value in ASCII")
	}
	return nil
}

// check refuses a flag that would be passed over, since its giver expects to log in with it.
func (l *login) check(encrypted bool) error {
	endpoint := l.clientID != "" || l.clientSecret.given() || l.endpointCA != "" || len(l.scopes)+len(l.params) > 0
	byPassword := l.mechanism == saslPlain || l.mechanism == saslSHA256 || l.mechanism == saslSHA512
	switch {
	case !byPassword && (l.user != "" || l.password.given()):
		return errors.New("a user and a password need --sasl-mechanism plain, scram-sha-256 or scram-sha-512")
	case l.mechanism != saslBearer && (endpoint || l.tokenFile+l.tokenURL != "" || len(l.extensions) > 0):
		return errors.New("the --oauth flags need --sasl-mechanism oauthbearer")
	case !encrypted && !l.cleartext && (l.mechanism == saslPlain || l.mechanism == saslBearer):
		return fmt.Errorf("--sasl-mechanism %s would show its secret to the network: add --tls, or %s", l.mechanism, toCleartext)
	case byPassword && l.user == "":
		return errors.New("missing --sasl-user NAME")
	case l.mechanism == saslBearer && (l.tokenFile == "") == (l.tokenURL == ""):
		return errors.New("--sasl-mechanism oauthbearer needs one of --oauth-token-file and --oauth-token-url")
	case l.tokenFile != "" && endpoint:
		return errors.New("--oauth-token-file needs no client, scope, field or CA: remove those, or use --oauth-token-url")
	case l.tokenURL != "" && l.clientID == "":
		return errors.New("missing --oauth-client-id ID")
	}
	return nil
}

// open returns nil if there is no login. The mechanism takes the secret afresh
// for each connection, and for each time that a broker asks again.
func (l *login) open(encrypted bool, log *slog.Logger) (sasl.Mechanism, error) {
	if err := l.check(encrypted); err != nil {
		return nil, err
	}
	switch l.mechanism {
	case saslBearer:
		return l.openBearer(log)
	case saslPlain, saslSHA256, saslSHA512:
		return l.openPassword(log)
	}
	return nil, nil
}

func (l *login) openPassword(log *slog.Logger) (sasl.Mechanism, error) {
	password, err := l.password.open(log)
	if err != nil {
		return nil, err
	}
	salted := func(context.Context) (scram.Auth, error) { return scram.Auth{User: l.user, Pass: password()}, nil }
	switch l.mechanism {
	case saslSHA256:
		return scram.Sha256(salted), nil
	case saslSHA512:
		return scram.Sha512(salted), nil
	}
	return plain.Plain(func(context.Context) (plain.Auth, error) { return plain.Auth{User: l.user, Pass: password()}, nil }), nil
}

func (l *login) openBearer(log *slog.Logger) (sasl.Mechanism, error) {
	token, err := l.openTokens(log)
	if err != nil {
		return nil, err
	}
	extensions := splitPairs(l.extensions)
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		text, err := token(ctx)
		return oauth.Auth{Token: text, Extensions: extensions}, err
	}), nil
}

func (l *login) openTokens(log *slog.Logger) (func(context.Context) (string, error), error) {
	if l.tokenFile != "" {
		file, err := reread.Secret(log, l.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("--oauth-token-file: %w", err)
		}
		return func(context.Context) (string, error) { return strings.TrimSpace(file.Get()), nil }, nil
	}
	endpoint, err := url.Parse(l.tokenURL)
	switch { // The URL is not shown, because it may hold a secret.
	case err != nil || endpoint.Hostname() == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" || strings.Contains(l.tokenURL, "@"):
		return nil, errors.New("--oauth-token-url is not https://HOST/PATH: give the client's id and secret in their own flags")
	case endpoint.Scheme == "http" && !l.cleartext:
		return nil, errors.New("--oauth-token-url would show the client's secret to the network: use https, or add " + toCleartext)
	}
	secret, err := l.clientSecret.open(log)
	if err != nil {
		return nil, err
	}
	trust, err := tlsfiles.Files{CA: l.endpointCA}.Open(log)
	if err != nil {
		return nil, fmt.Errorf("--oauth-ca-file: %w", err)
	}
	return bearer.New(bearer.Config{
		URL: endpoint, TLS: trust.Config(endpoint.Hostname()), ClientID: l.clientID, Secret: secret,
		Scopes: l.scopes, Params: splitPairs(l.params), Logger: log,
	}).Token, nil
}

func splitPairs(pairs []string) map[string]string {
	values := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return values
}
