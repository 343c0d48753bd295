package attr

import (
	"fmt"
	"path"
	"strconv"
	"strings"
)

// CleanPath returns a request's path without its query, decoded once, with a
// leading slash and with no empty, "." or ".." segments. An encoded slash stays
// within its segment, as "%2F".
func CleanPath(raw string) string { return cleanPath(raw, false) }

// CleanPathSplit is CleanPath for servers that take an encoded slash as a slash.
func CleanPathSplit(raw string) string { return cleanPath(raw, true) }

func cleanPath(p string, splitAtEncodedSlash bool) string {
	if p == "" {
		return ""
	}
	encoded := false
	for i := 0; i < len(p); i++ {
		switch p[i] {
		case '?', '#':
			p = p[:i]
		case '%':
			encoded = true
		}
	}
	if encoded {
		p = unescape(p, splitAtEncodedSlash)
	}
	if !strings.HasPrefix(p, "/") {
		p = "/" + p
	}
	return path.Clean(p)
}

// unescape leaves a malformed escape as it is, where net/url would fail.
func unescape(p string, slashes bool) string {
	out := make([]byte, 0, len(p))
	for i := 0; i < len(p); i++ {
		c := p[i]
		if c == '%' && i+2 < len(p) {
			if n, err := strconv.ParseUint(p[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
				if c == '/' && !slashes {
					out = append(out, "%2F"...)
					continue
				}
			}
		}
		out = append(out, c)
	}
	return string(out)
}

// AnySegment stands for {name} in a Pattern. No clean path has an empty segment.
const AnySegment = ""

// Pattern is a parsed path pattern.
type Pattern struct {
	// Segments are literal, or AnySegment.
	Segments []string
	// Open is set by a final *: the path may go on, if what follows the segments
	// starts with Stem.
	Open bool
	Stem string
}

// ParsePattern reads a path in which {name} is one segment and a final * is
// the rest.
func ParsePattern(text string) (Pattern, error) {
	var p Pattern
	bad := func(why string) (Pattern, error) { return Pattern{}, fmt.Errorf("%.70q %s", text, why) }
	if text != "*" && !strings.HasPrefix(text, "/") {
		return bad("must start with /")
	}
	if strings.ContainsAny(text, "?#") {
		return bad("has a query or a fragment, and only the path is matched")
	}
	rest, open := strings.CutSuffix(text, "*")
	if strings.Contains(rest, "*") {
		return bad("has a * before its end: write {name} for one segment")
	}
	parts := strings.Split(rest, "/")
	for i, part := range parts {
		stem := open && i == len(parts)-1
		literal := unescape(part, false)
		switch braces := strings.Count(part, "{") + strings.Count(part, "}"); {
		case braces == 2 && part[0] == '{' && part[len(part)-1] == '}' && !stem && !strings.HasSuffix(part, "...}"):
			p.Segments = append(p.Segments, AnySegment)
		case braces > 0:
			return bad("has a misplaced brace: {name} is one whole segment, and a final * is the rest")
		case stem:
			p.Open, p.Stem = true, literal
		case literal == "." || literal == "..":
			return bad("has a . or .. segment, which no cleaned path has")
		case literal != "":
			p.Segments = append(p.Segments, literal)
		}
	}
	return p, nil
}
