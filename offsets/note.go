package offsets

import (
	"encoding/json"
	"strings"
)

const notePrefix = "keyrail-note/1:"

// A Note is what the owner of a partition says of its troubles, for operators.
// It is the metadata of a commit in a group of its own, so it needs no
// checkpoint. It holds only while Member owns the partition.
type Note struct {
	Member    string `json:"member"`
	Halted    string `json:"halted,omitempty"` // the cause and the cure
	Outage    bool   `json:"outage,omitempty"`
	FuseBlown bool   `json:"fuse_blown,omitempty"`
}

// Metadata returns the text to commit, with Halted cut short if it has to be.
func (n Note) Metadata() string {
	for {
		text, _ := json.Marshal(n) // strings and booleans cannot fail
		if len(notePrefix)+len(text) <= MaxMetadata || n.Halted == "" {
			return notePrefix + string(text)
		}
		n.Halted = strings.ToValidUTF8(n.Halted[:len(n.Halted)/2], "")
	}
}

// ParseNote reports false for metadata that is no note.
func ParseNote(metadata string) (n Note, ok bool) {
	text, ok := strings.CutPrefix(metadata, notePrefix)
	ok = ok && json.Unmarshal([]byte(text), &n) == nil
	return n, ok
}
