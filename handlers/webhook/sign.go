package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The sizes of a secret that Standard Webhooks allows.
const (
	minSecretBytes = 24
	maxSecretBytes = 64
)

// A signer is the keys that sign each request; nil if there are none.
type signer [][]byte

func newSigner(secrets []string) (s signer, _ error) {
	for i, secret := range secrets {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(secret), "whsec_"))
		if err != nil || len(key) < minSecretBytes || len(key) > maxSecretBytes {
			return nil, fmt.Errorf("the webhook's signing secret %d of %d is not whsec_ and the base64 of %d to %d bytes: make one with: echo whsec_$(openssl rand -base64 32)",
				i+1, len(secrets), minSecretBytes, maxSecretBytes)
		}
		s = append(s, key)
	}
	return s, nil
}

// messageID hashes a record's ID, which its producer may have chosen: a dot in
// it would blur the parts of what is signed. An ID is unique only in its topic.
func messageID(topic, id string) string {
	sum := sha256.Sum256([]byte(topic + ":" + id))
	return "msg_" + hex.EncodeToString(sum[:16])
}

func (s signer) sign(h http.Header, id string, now time.Time, body []byte) {
	timestamp := strconv.FormatInt(now.Unix(), 10)
	prefix := []byte(id + "." + timestamp + ".")
	signatures := make([]string, len(s))
	for i, key := range s {
		mac := hmac.New(sha256.New, key)
		mac.Write(prefix)
		mac.Write(body)
		signatures[i] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	h.Set("Webhook-Id", id)
	h.Set("Webhook-Timestamp", timestamp)
	h.Set("Webhook-Signature", strings.Join(signatures, " "))
}
