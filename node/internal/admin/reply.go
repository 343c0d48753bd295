package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/penstock-rl/penstock/bucket/rule"
	"github.com/penstock-rl/penstock/node/internal/rulestore"
)

// problem is an error reply, as in RFC 9457.
type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Field and Reason are those of a rule.FieldError, for editors.
	Field  string `json:"field,omitempty"`
	Reason string `json:"reason,omitempty"`
}

func (p *problem) Error() string { return p.Detail }

func failf(status int, format string, args ...any) error {
	return &problem{Status: status, Detail: fmt.Sprintf(format, args...)}
}

func unknownRule(id string) error { return failf(http.StatusNotFound, "there is no rule %.70q", id) }

func problemFor(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	p := &problem{Status: http.StatusServiceUnavailable, Detail: err.Error()}
	if fault, ok := errors.AsType[*rule.FieldError](err); ok {
		p.Status, p.Field, p.Reason = http.StatusBadRequest, fault.Field, fault.Reason
	} else if errors.Is(err, rulestore.ErrReadOnly) || errors.Is(err, rulestore.ErrFull) {
		p.Status = http.StatusConflict
	}
	return p
}

func writeProblem(w http.ResponseWriter, err error) {
	p := problemFor(err)
	p.Title = http.StatusText(p.Status)
	w.Header().Set("Content-Type", "application/problem+json")
	if p.Status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // It fails only if the client has gone.
}

func writeJSON[T any](w http.ResponseWriter, body T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
