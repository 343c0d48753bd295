package sight

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"unicode/utf8"
)

const (
	defaultTopLimit = 10
	maxTopLimit     = 500
)

// Handler serves GET /admin/cluster and GET /admin/top. It checks no credential.
func (s *Sight) Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		switch path := r.URL.Path; {
		case path != "/admin/cluster" && path != "/admin/top":
			writeProblem(w, http.StatusNotFound, "no such route")
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			writeProblem(w, http.StatusMethodNotAllowed, path+" is read with GET")
		case path == "/admin/top":
			s.serveTop(w, r)
		default:
			writeJSON(w, http.StatusOK, "application/json", s.cluster(r.Context()))
		}
	})
}

func (s *Sight) serveTop(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	limit := defaultTopLimit
	if query.Has("limit") {
		var err error
		if limit, err = strconv.Atoi(query.Get("limit")); err != nil || limit < 1 || limit > maxTopLimit {
			writeProblem(w, http.StatusBadRequest, fmt.Sprintf("limit must be a whole number from 1 to %d", maxTopLimit))
			return
		}
	}
	ruleID := query.Get("rule")
	if len(ruleID) > maxRuleIDBytes || !utf8.ValidString(ruleID) {
		writeProblem(w, http.StatusBadRequest, fmt.Sprintf("rule must be a rule id, of at most %d bytes", maxRuleIDBytes))
		return
	}
	writeJSON(w, http.StatusOK, "application/json", s.top(r.Context(), ruleID, limit))
}

type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func writeProblem(w http.ResponseWriter, code int, detail string) {
	writeJSON(w, code, "application/problem+json", problem{http.StatusText(code), code, detail})
}

func writeJSON[T Cluster | Top | problem](w http.ResponseWriter, code int, contentType string, body T) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // it fails only when the caller has gone
}
