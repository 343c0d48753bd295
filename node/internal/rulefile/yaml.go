package rulefile

import (
	"errors"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// maxMerged bounds the members that "<<" copies in one file.
const maxMerged = 1 << 20

var (
	bareStar       = regexp.MustCompile(`(^|[:,\[-]\s|[\[{,])\s*\*([\s,\]}:/.]|$)`)
	conflictMarker = regexp.MustCompile(`^(<{7}|={7}|>{7})( |$)`)
	bracesInFlow   = regexp.MustCompile(`[\[{].*[:,\[]\s*/[^\s"',]*\{`)
)

func parseYAML(text string) (*node, error) {
	lines := strings.Split(text, "\n")
	if err := tidy(lines); err != nil {
		return nil, err
	}
	tokens := lexer.Tokenize(strings.Join(lines, "\n") + "\n")
	if err := checkNesting(tokens); err != nil {
		return nil, err
	}
	// Duplicate keys are found while building the tree, where the message can be better.
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, syntaxError(err, lines)
	}
	var root *node
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType || doc.Body.Type() == ast.CommentType {
			continue
		}
		if root != nil {
			return nil, errorAt(lineOf(doc.Body), `a second document starts here: put all rules under one "rules:"`)
		}
		b := yamlBuilder{anchors: map[string]*node{}, lines: lines}
		if root, err = b.build(doc.Body, 0); err != nil {
			return nil, err
		}
	}
	return root, nil
}

// tidy removes the white space that means nothing, and refuses lines whose
// indentation cannot be trusted.
func tidy(lines []string) error {
	for i, line := range lines {
		line = strings.TrimRight(line, " \t")
		content := strings.TrimLeftFunc(line, func(c rune) bool { return c == ' ' || c == '\t' || invisible(c) })
		switch indent := line[:len(line)-len(content)]; {
		case content == "" || content[0] == '#':
			line = ""
		case strings.Contains(indent, "\t"):
			return errorAt(i+1, "the line is indented with a tab: YAML needs spaces")
		case strings.ContainsFunc(indent, invisible):
			return errorAt(i+1, "the line is indented with a no-break space or an invisible character: use plain spaces")
		case conflictMarker.MatchString(line):
			return errorAt(i+1, "this is a merge conflict marker: resolve the conflict")
		}
		lines[i] = line
	}
	return nil
}

// checkNesting runs before the parser, whose memory grows with the square of the
// depth.
func checkNesting(tokens token.Tokens) error {
	flow, onLine, line := 0, 0, 0
	for _, t := range tokens {
		if t.Position.Line != line {
			onLine, line = 0, t.Position.Line
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			flow++
		case token.SequenceEndType, token.MappingEndType:
			flow = max(0, flow-1)
		case token.SequenceEntryType, token.MappingKeyType:
			onLine++
		}
		if flow+onLine > maxDepth {
			return tooDeep(line)
		}
	}
	return nil
}

func syntaxError(err error, lines []string) error {
	line, message := 1, err.Error()
	if fault, ok := errors.AsType[yaml.Error](err); ok && fault.GetToken() != nil {
		line, message = min(max(1, fault.GetToken().Position.Line), len(lines)), fault.GetMessage()
	}
	// The parser often notices a fault only on the line after it.
	for _, at := range []int{line, max(1, line-1)} {
		if hint := yamlHint(lines[at-1]); hint != "" {
			return errorAt(at, "%s", hint)
		}
	}
	return errorAt(line, "malformed YAML (%.200q): check the indentation, quotes and brackets here and just above", message)
}

func yamlHint(line string) string {
	switch {
	case bareStar.MatchString(line):
		return `a value that starts with * needs quotes, as in "*"`
	case bracesInFlow.MatchString(line):
		return `inside [ ] or { }, a path with braces needs quotes, as in "/users/{id}"`
	case strings.ContainsAny(line, curlyQuotes):
		return `the line has curly quotes: use straight ones (")`
	case strings.ContainsFunc(line, invisible):
		return "the line has a no-break space or an invisible character: type it again"
	case strings.HasPrefix(strings.TrimSpace(line), "@"):
		return `a key that starts with @ needs quotes, as in "@192.0.2.1"`
	case strings.HasPrefix(strings.TrimSpace(line), "–"), strings.HasPrefix(strings.TrimSpace(line), "—"):
		return "the line starts with a long dash: a list item starts with a hyphen (-)"
	}
	return ""
}

func lineOf(n ast.Node) int {
	if t := n.GetToken(); t != nil && t.Position != nil {
		return max(1, t.Position.Line)
	}
	return 1
}

// yamlBuilder turns one document into a tree. An alias shares its anchor's node,
// and can only name one that is complete, so the tree has no cycles.
type yamlBuilder struct {
	anchors map[string]*node
	lines   []string
	merged  int
}

func (b *yamlBuilder) build(from ast.Node, depth int) (*node, error) {
	if from == nil {
		return &node{line: 1}, nil
	}
	n := &node{line: lineOf(from)}
	if depth > maxDepth {
		return nil, tooDeep(n.line)
	}
	switch from := from.(type) {
	case *ast.MappingNode:
		return n, b.fillMapping(n, from.Values, depth+1)
	case *ast.MappingValueNode:
		return n, b.fillMapping(n, []*ast.MappingValueNode{from}, depth+1)
	case *ast.SequenceNode:
		n.kind = sequence
		for _, value := range from.Values {
			item, err := b.build(value, depth+1)
			if err != nil {
				return nil, err
			}
			n.items = append(n.items, item)
		}
	case *ast.MappingKeyNode:
		return b.build(from.Value, depth+1)
	case *ast.AnchorNode:
		value, err := b.build(from.Value, depth+1)
		if err == nil {
			value.anchored, b.anchors[from.Name.GetToken().Value] = true, value
		}
		return value, err
	case *ast.AliasNode:
		return b.resolve(from.Value.GetToken().Value, n.line)
	case *ast.TagNode:
		if !strings.HasPrefix(from.Start.Value, "!!") || from.Start.Value == "!!binary" {
			return nil, errorAt(n.line, "the tag %.40q is not supported: a value that starts with ! needs quotes", from.Start.Value)
		}
		return b.build(from.Value, depth+1)
	case *ast.LiteralNode:
		n.text, n.quoted = strings.TrimRight(from.Value.Value, "\n"), true
	default:
		if t := from.GetToken(); t.Type != token.ImplicitNullType {
			n.text, n.quoted = t.Value, t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType
			if !n.quoted && strings.Contains(strings.TrimSpace(t.Origin), "\n") {
				return nil, errorAt(n.line, "%.70q runs over several lines: check the indentation and the colons", n.text)
			}
		}
	}
	return n, nil
}

func (b *yamlBuilder) resolve(name string, line int) (*node, error) {
	if n := b.anchors[name]; n != nil {
		return n, nil
	}
	if line <= len(b.lines) && bareStar.MatchString(b.lines[line-1]) {
		return nil, errorAt(line, "%s", yamlHint(b.lines[line-1]))
	}
	return nil, errorAt(line, "no anchor named %.70q comes before this alias: a value that starts with * needs quotes", name)
}

func (b *yamlBuilder) fillMapping(n *node, pairs []*ast.MappingValueNode, depth int) error {
	n.kind = mapping
	seen := names{}
	var bases []*node
	for _, pair := range pairs {
		key, err := b.build(pair.Key, depth)
		if err != nil {
			return err
		}
		value, err := b.build(pair.Value, depth)
		if err != nil {
			return err
		}
		if pair.Key.IsMergeKey() {
			if value.kind == sequence {
				bases = append(bases, value.items...)
			} else {
				bases = append(bases, value)
			}
			continue
		}
		m, err := newMember(key, seen)
		if err != nil {
			return err
		}
		m.value = value
		n.members = append(n.members, m)
	}
	return b.merge(n, bases, seen)
}

// merge adds the members that n does not have, the first base first.
func (b *yamlBuilder) merge(n *node, bases []*node, seen names) error {
	for _, base := range bases {
		if base.kind != mapping {
			return errorAt(n.line, `"<<" takes an alias of a mapping, or a list of them`)
		}
		if b.merged += 1 + len(base.members); b.merged > maxMerged {
			return errorAt(n.line, `"<<" copies more than %d fields in this file`, maxMerged)
		}
		for _, m := range base.members {
			if _, own := seen[m.name]; !own {
				seen[m.name], n.members = m.line, append(n.members, m)
			}
		}
	}
	return nil
}
