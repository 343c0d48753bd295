package gateway

import (
	"encoding/json"
	"testing"
)

func TestASourceSurvivesJSON(t *testing.T) {
	for want := SourceNone; want <= SourceUnavailable; want++ {
		data, _ := json.Marshal(want)
		var got Source
		if err := json.Unmarshal(data, &got); err != nil || got != want {
			t.Errorf("%s came back as %v, %v", data, got, err)
		}
	}
	if err := json.Unmarshal([]byte(`"elsewhere"`), new(Source)); err == nil {
		t.Error("an unknown name was accepted")
	}
}
