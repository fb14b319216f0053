package retrytopics_test

import (
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

func TestDeliverAtTakesWhatProducersWrite(t *testing.T) {
	t.Parallel()
	want := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, text := range []string{
		"2030-01-02T03:04:05Z", "2030-01-02t03:04:05.000z", "2030-01-02 05:04:05+02:00", "1893553445000", " 1893553445000\r\n",
	} {
		if got, err := retrytopics.ParseDeliverAt([]byte(text)); err != nil || !got.Equal(want) {
			t.Errorf("%q is read as %v, %v", text, got, err)
		}
	}
	for text, cure := range map[string]string{
		"1893553445": "multiply it by 1000", "2030-01-02T03:04:05": "with a zone", "tomorrow": "RFC 3339", "": "RFC 3339",
	} {
		if _, err := retrytopics.ParseDeliverAt([]byte(text)); err == nil || !strings.Contains(err.Error(), cure) {
			t.Errorf("%q: want an error that says %q, got: %v", text, cure, err)
		}
	}
}
