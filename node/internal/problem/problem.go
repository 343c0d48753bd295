// Package problem writes the error replies of a node's HTTP routes, as in RFC 9457.
package problem

import (
	"encoding/json"
	"net/http"
)

// Problem is an error with the status that it is answered with.
type Problem struct {
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Field and Reason are those of a rule.FieldError, for editors.
	Field  string `json:"field,omitempty"`
	Reason string `json:"reason,omitempty"`
}

func (p *Problem) Error() string { return p.Detail }

// Write answers a request with the problem.
func (p *Problem) Write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(struct { // It fails only if the client has gone.
		Title string `json:"title"`
		*Problem
	}{http.StatusText(p.Status), p})
}

// Write answers a request with a status and its cause.
func Write(w http.ResponseWriter, status int, detail string) {
	(&Problem{Status: status, Detail: detail}).Write(w)
}
