package cli

import (
	"strings"
	"testing"
)

func TestPutReadsYAMLAsARulesFileIsRead(t *testing.T) {
	for text, want := range map[string]string{
		"rate: 1/s\nkey_by: ip\nmatch: {phone: +15551234567}": `"+15551234567"`,
		"rate: 1/s\noverrides:\n  0123: {capacity: 5}":        `"0123"`,
		"{capacity: 5, rate: 1/s}":                            `"id":"sms"`,
		"rate: 1/s\ncapacity: 0100":                           "line 2",
		"rate: 1/s\nid: other":                                "line 2: id",
		"":                                                    "one rule",
	} {
		body, err := (&putCommand{ID: "sms", File: "-"}).body(&process{stdin: strings.NewReader(text)})
		got := string(body)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}
